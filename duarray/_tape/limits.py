"""The figures by which the core defers and plans. Work counts cheap operations on one element."""

from duarray._native.core import the_tape as tape
from duarray._settings import settings

_LEAST = min(settings.min_size, 1 << 40)

tape.max_entries = 256 if settings.fuse else 1
tape.longest_formula = (
    1024 if settings.fuse else 1
)  # entries, while many of their values have names
tape.first_limit = min(16, tape.max_entries)  # the first length at which a device may be started
tape.max_retained_bytes = 256 << 20  # that only the tape keeps alive, or a plan adds to NumPy's
tape.long_pass = 1 << 22  # elements that keep a device busy for as long as a flush takes
tape.wake_cost = 1.5e8  # the work on the host after which a GPU's driver starts in the background
tape.start_cost = 6e8  # and after which work may go there
tape.patience = 64  # small ops in a row that stay with data that is away, however little it is
tape.threads = settings.threads
tape.thread_work = max(_LEAST, 1)  # the least share that pays for one more thread

# What Python costs on the host, where NumPy could have done the work instead.
tape.function_size = 8 * _LEAST  # the float64s for which our version of a function is worth calling
tape.one_pass_size = 32 * _LEAST  # the same, where NumPy's version makes no temporary
tape.function_cost = 32 * _LEAST  # the pending work for which it is, so that the work can fuse
tape.kernel_cost = 6 * min(settings.fused_size, _LEAST)  # a launch
tape.plan_cost = 4 * _LEAST  # planning one entry
tape.load_cost = 2048 * _LEAST  # importing the planner or a function, which waits for so much work
