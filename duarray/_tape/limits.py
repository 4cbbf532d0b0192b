"""The figures by which the core defers and plans. Work counts cheap operations on one element."""

from duarray._native.core import the_tape as tape
from duarray._settings import settings

_LEAST = min(settings.min_size, 1 << 40)

tape.max_entries = 256 if settings.fuse else 1
tape.first_limit = min(16, tape.max_entries)  # the first length at which a device may be started
tape.max_retained_bytes = 256 << 20  # memory that only the tape keeps alive
tape.long_pass = 1 << 22  # elements that keep a device busy for as long as a flush takes
tape.start_cost = 1e9  # the work that a program does on the host before a GPU is looked for
tape.patience = 64  # small ops in a row that stay with data that is away, however little it is

# What Python costs on the host, where NumPy could have done the work instead.
tape.function_size = 8 * _LEAST  # the float64s for which our version of a function is worth calling
tape.one_pass_size = 32 * _LEAST  # the same, where NumPy's version makes no temporary
tape.kernel_cost = 32 * _LEAST  # a launch
tape.plan_cost = 8 * _LEAST  # planning one entry
tape.load_cost = 512 * _LEAST  # importing the planner or a function, which waits for so much work
