"""Random whole programs that mix views, overlapping writes, real aliases and reads in between.

A program is a list of source lines, written while NumPy runs it so that shapes always fit. It uses
only exact operations, so duarray must give the same bits.
"""

import math
import warnings

import numpy

import duarray
from compiling import AT_ONCE, PLANNED
from duarray._functions.indexing import gather
from duarray._functions.linalg import strategies
from duarray._host import ir, tiling
from duarray._native.core import the_tape
from duarray._planner import schedule
from oracle import assert_same_outcome, outcome

DTYPES = ["int64", "int64", "float64", "float64", "int32", "float32", "uint8", "float16", "bool"]
EXTENTS = [1, 2, 3, 3, 4, 5, 6, 8, 12, 17]
MAX_SIZE = 6000
FOLDS = "sum", "max"
# Small arrays then meet every tile edge, and an in-place race shows on the host too.
TINY_THRESHOLDS = [
    (tiling, "TILE_BYTES", 256),
    (tiling, "SHORT_AXIS", 4),
    (tiling, "MIN_LANES", 3),
    (tiling, "LINE", 2),
    (schedule, "TINY", 16),
    (schedule, "MIN_ROWS", 10),
    (the_tape, "long_pass", 16),
    (strategies, "MIN_FUSED_ON_HOST", 16),
    (strategies, "MIN_WORTH_MOVING", 16),
    (gather, "LONG_INDEX", 8),
]
# How the host runs a batch: as its costs say, as kernels, compiled or not, or entry by entry.
HOST_PATHS = {
    "mixed": [],
    "planned": PLANNED,
    "compiled": [*AT_ONCE, (ir, "lanes_for", lambda formula, vector_bytes: 2)],
    "direct": [(the_tape, "kernel_cost", math.inf)],
}


def data(seed, shape, dtype):
    values = numpy.random.default_rng(seed).integers(0, 90, shape)
    if dtype == "bool":
        return numpy.asarray(values % 2 == 0)
    return numpy.asarray(values / 7 - 3 if "float" in dtype else values).astype(dtype)


def alias(x):
    return numpy.asarray(x)


def window(extent, length, start, step):
    """A slice of `length` elements, whose lowest is `start` wrapped to where they fit."""
    reach = abs(step) * max(length - 1, 0)
    low = start % (extent - reach)
    if step > 0 or not length:
        return slice(low, low + reach + bool(length), abs(step))
    return slice(low + reach, low - 1 if low else None, step)


def _namespace(np):
    helpers = {"data": data, "window": window, "sync": lambda: None, "send": id}
    return {"np": np, "numpy": numpy, "alias": alias, "seen": [], **helpers}


class Writer:
    def __init__(self, random):
        self.random, self.lines, self.names = random, [], []
        self.scope = _namespace(numpy)
        self.extents = [random.choice(EXTENTS) for _ in range(2)]

    def value(self, expression):
        return eval(expression, self.scope)

    def emit(self, line):
        """Keep the line if NumPy accepts it."""
        try:
            exec(line, self.scope)
        except (TypeError, ValueError, IndexError, OverflowError):
            return False
        self.lines.append(line)
        return True

    def define(self, expression):
        try:
            value = self.value(expression)
        except (TypeError, ValueError, IndexError, OverflowError):
            return
        if not isinstance(value, numpy.ndarray) or value.size > MAX_SIZE or value.ndim > 4:
            return
        reuse = self.names and self.random.random() < 0.4
        name = self.random.choice(self.names) if reuse else f"x{len(self.lines)}"
        self.emit(f"{name} = {expression}")
        if name not in self.names:
            self.names.append(name)

    def name(self):
        return self.random.choice(self.names[-3:] if self.random.random() < 0.6 else self.names)

    def shape(self):
        pool = self.extents * 3 + EXTENTS
        return tuple(
            self.random.choice(pool) for _ in range(self.random.choice([1, 1, 2, 2, 2, 3]))
        )

    def slice_of(self, extent, length=None):
        random = self.random
        if length is None:
            length = max(extent - random.choice([0, 0, 1, 2, 2, extent // 2, extent - 1]), 0)
        step = random.choice([1, 1, 1, 1, -1, 2])
        if abs(step) * (length - 1) >= extent:
            step = 1
        reach = abs(step) * max(length - 1, 0)
        low = random.randrange(max(extent - reach, 1))
        if step > 0:
            return f"{low}:{low + reach + bool(length)}:{step}"
        return f"{low + reach}:{low - 1 if low else ''}:-1" if length else "0:0"

    def view(self, name):
        array, random = self.scope[name], self.random
        choice = random.random()
        if choice < 0.3 or not array.size or not array.ndim:
            return name
        if choice < 0.8:
            items = [
                str(random.randrange(n)) if random.random() < 0.15 else self.slice_of(n)
                for n in array.shape
            ]
            return f"{name}[{', '.join(items)}, ...]"
        options = [".T", ".swapaxes(0, -1)", "[..., None]", "[None]", ".reshape(-1)", ".ravel()"]
        options += [f".reshape({array.shape[::-1]})"]
        if array.dtype.kind == "i" and array.itemsize > 1 and array.flags.c_contiguous:
            options += [f".view('u{array.itemsize}')", ".view('int16')"]
        return name + random.choice(options)

    def fitting(self, shape):
        """An operand that broadcasts to `shape`: preferably another part of some array."""
        random = self.random
        for _ in range(6):
            name = self.name() + random.choice(["", "", "", ".T"])
            own = self.value(name).shape
            wanted = [n if random.random() < 0.9 else 1 for n in shape[-len(own) :]] if own else []
            wanted = [1] * (len(own) - len(wanted)) + wanted
            if own and all(have >= n for have, n in zip(own, wanted, strict=True)):
                items = [self.slice_of(have, n) for have, n in zip(own, wanted, strict=True)]
                items[: max(len(own) - len(shape), 0)] = "0" * max(len(own) - len(shape), 0)
                return (
                    name
                    if own == shape and random.random() < 0.5
                    else f"{name}[{', '.join(items)}]"
                )
        return self.number()

    def number(self):
        return self.random.choice(["1", "2", "3", "7", "0.5", "1.25"])

    def expression(self, first, depth):
        random, value = self.random, self.value(first)
        shape, exact_sum = value.shape, value.dtype.kind != "f"
        if not depth:
            return first
        other = self.fitting(shape) if random.random() < 0.8 else self.number()
        if random.random() < 0.25 and other[0] == "x":
            other = self.expression(other, depth - 1)
        options = [f"({first} {symbol} {other})" for symbol in "+ + - * < //".split()]
        options += [f"({other} - {first})", f"(np.maximum({first}, {other}) + 0)"]
        options += [f"np.where({first} > {self.number()}, {other}, {first})"]
        options += [f"{first}.astype('{random.choice(DTYPES) if exact_sum else 'float32'}')"]
        if shape and value.size:
            axis = random.randrange(len(shape))
            fold = random.choice(["sum", "sum", "max"] if exact_sum else ["max", "min", "argmax"])
            picks = [random.randrange(-shape[axis], shape[axis]) for _ in range(shape[axis])]
            options += [
                f"np.roll({first}, {random.randint(-2, 2)}, {axis})",
                f"({first} - ({first}.{fold}(axis={axis}, keepdims=True) + 0))",
                f"{first}[{':, ' * axis}np.array({picks})]",
            ]
        chosen = random.choice(options)
        try:
            if isinstance(self.value(chosen), numpy.ndarray):
                return self.expression(chosen, depth - 1)
        except (TypeError, ValueError, OverflowError):
            pass
        return first

    def create(self):
        shape, dtype, seed = self.shape(), self.random.choice(DTYPES), len(self.lines)
        options = [f"np.array(data({seed}, {shape}, '{dtype}'))"] * 3 + [
            f"np.asarray(data({seed}, {shape}, '{dtype}').T)",
            f"data({seed}, {shape}, '{dtype}')",
            f"np.zeros({shape}, '{dtype}')",
            f"np.full({shape}, 3, '{dtype}', order='F')",
            f"np.arange({math.prod(shape)}).reshape({shape})",
        ]
        self.define(self.random.choice(options))

    def compute(self):
        self.define(self.expression(self.view(self.name()), self.random.randint(1, 3)))

    def reduce(self):
        source = self.expression(self.view(self.name()), self.random.randint(0, 2))
        value = self.value(source)
        axes = tuple(axis for axis in range(value.ndim) if self.random.random() < 0.6)
        fold = self.random.choice(["max", "min", "any"] + ["sum"] * 4 * (value.dtype.kind != "f"))
        self.define(f"{source}.{fold}(axis={axes}, keepdims={self.random.random() < 0.5}) + 0")

    def multiply(self):
        """Float sums, of whole numbers so small that any order of adding gives the same bits."""
        random, source = self.random, self.view(self.name())
        shape, dtype = self.value(source).shape, random.choice(["float32", "float64"])
        if len(shape) != 2 or not all(shape):
            return
        self.emit(f"m = np.where({source} > {self.number()}, 2, -1).astype('{dtype}')")
        if random.random() < 0.5:
            self.emit(random.choice(["sync()", "send(m)"]))
        row, column = (f"(np.arange({n}, dtype='{dtype}') % 3)" for n in shape[::-1])
        options = [f"m @ {row}", f"{column} @ m", f"m.T @ (m @ {row} % 5 - {column})"]
        options += [f"(m * (m.{fold}(axis=1, keepdims=True) % 4)).sum(axis=0)" for fold in FOLDS]
        options += [f"(m * {row}).sum(axis=1)", "(m * m[::-1]).sum(axis=1)", "m.sum(axis=0)"]
        options += ["m @ m.T", "(m.T @ m) % 3 @ m.T", "m[1:].T @ m[:-1]", "m[::2] @ (m.T + 1)"]
        options += ["m - m.sum(axis=1, keepdims=True)", "m[0] * np.dot(m[:, 0], m[:, -1])"]
        self.define(f"({random.choice(options)}) + 0")
        if random.random() < 0.3:
            self.emit("m[1:] -= m[1:] @ (m.T @ m % 2)")
            self.define("m + 0")

    def join(self):
        first = self.view(self.name())
        parts = [first] + [self.expression(first, 1) for _ in range(self.random.randint(1, 3))]
        function = self.random.choice(["concatenate", "stack"])
        self.define(f"np.{function}([{', '.join(parts)}], axis={self.random.choice([0, -1])})")

    def store(self):
        random, target = self.random, self.view(self.name())
        place = self.value(target)
        source = self.fitting(place.shape)
        if source[0] == "x":
            source = self.expression(source, random.randint(0, 3))
        if numpy.asarray(self.value(source)).dtype.kind == "f" != place.dtype.kind:
            source = f"({source} > 1)"  # a float out of an integer's range converts to anything
        elif place.ndim == 1 and numpy.shares_memory(place, self.value(source)):
            source += " + 0"  # NumPy copies overlapping vectors of different strides in place
        options = [f"{target}[...] = {source}"] * 3
        options += [f"{target}[...] {symbol}= {source}" for symbol in "+-*"]
        options += [
            f"np.add({source}, {self.fitting(place.shape)}, out={target})",
            f"np.add({source}, 1, out={target}, where={target} > 2)",
            f"{target}[{target} > {self.number()}] = 1",
            f"alias({target})[...] = 4",
            f"{target}[{tuple(random.randrange(n or 1) for n in place.shape)}] = 5",
        ]
        self.emit(random.choice(options))

    def slide(self):
        """A loop that moves through an array, so that its flushes differ only in their offsets."""
        random, name = self.random, self.name()
        array = self.scope[name]
        if array.size < 8:
            return
        axis = random.randrange(array.ndim)
        count, width = array.shape[axis], random.choice([1, 1, 2, 3])

        def part():
            starts = ["t", "t", "t + 1", "t + 2", f"{count} - t", "t * 5", "t // 2", "0"]
            start = f"({random.choice(starts)}) % {max(count - width + 1, 1)}"
            return f"{name}[{':, ' * axis}{start}:][{':, ' * axis}:{width}]"

        options = [f"{part()} + {part()}", f"np.roll({part()}, 1)", f"{part()}[::-1] * 2"]
        options += [f"{part()} - {part()}.max(axis=-1, keepdims=True)", f"{part()} // 3"]
        body = [f"{part()}[...] {random.choice(['=', '+='])} ({random.choice(options)}) + 0"]
        body += random.choice([[], ["sync()"], [f"seen.append({part()} + 1)"]])
        body += random.choice([[], [], [f"seen.append({part()}.max() + 0)"]])
        self.emit(f"for t in range({count}): {'; '.join(body)}")

    def drift(self):
        """A loop over windows of one array, which shrink, grow and move past each other."""
        random, name = self.random, self.name()
        shape = self.scope[name].shape
        if math.prod(shape) < 8:
            return
        steps = [random.choice([[1], [1], [1, 1, -1], [1, 2, -1, -2]]) for _ in shape]
        lengths = []
        for extent, choices in zip(shape, steps, strict=True):
            most = -(-extent // max(choices))
            options = [
                f"{most} - t",
                "t",
                f"abs(t - {most // 2})",
                "t // 2",
                f"{most // 2} - t // 3",
            ]
            options += [most, most // 2, most // 3, most // 4 + 1]
            lengths.append(f"({random.choice(options)}) % {most + 1}")

        def part(thin=False):
            items = []
            for extent, length, choices in zip(shape, lengths, steps, strict=True):
                starts = ["t", "t + 1", "-t", "-1 - t", "2 * t", "t // 2", 0, 1, -1, extent // 3]
                length = 1 if thin and random.random() < 0.5 else length
                start, step = random.choice(starts), random.choice(choices)
                items.append(f"window({extent}, {length}, {start}, {step})")
            return f"{name}[{', '.join(items)}]"

        def statement():
            values = [f"{part()} + 1", f"{part()} - {part(thin=True)}", f"{part()} // 3"]
            values += [f"{part(thin=True)} * {part(thin=True)} + 0", "t", "held + 1", "held"]
            values += [f"({part()} > 5).sum(axis=-1, keepdims=True).astype({name}.dtype)"]
            options = [f"{part()} {symbol} {random.choice(values)}" for symbol in ["=", "=", "-="]]
            options += [f"{part()} += {part()}", f"seen.append({part()} + 1)"]
            return random.choice([*options, f"held = {part()} + {part(thin=True)}"])

        body = [statement() for _ in range(random.randint(1, 3))]
        if any("held" in line for line in body):
            body.insert(0, f"held = {part()} * 3")
        body += random.choice([["sync()"]] * 4 + [[], [f"seen.append({name}.max() + 0)"]])
        self.emit(f"for t in range({min(max(shape) + 2, 24)}): {'; '.join(body)}")

    def observe(self):
        view, random = self.view(self.name()), self.random
        options = [f"seen.append({view}.tolist())", f"seen.append({view}.copy())"]
        options += [f"seen.append({self.expression(view, 2)}.max() + 0)"] * 2
        options += [f"seen.append(np.sort({view}, axis=None) + 0)", "sync()", f"send({view})"]
        self.emit(random.choice(options))

    def alias(self):
        function = self.random.choice(["alias", "np.asarray"])
        self.define(f"{function}({self.view(self.name())})")

    def forget(self):
        if len(self.names) > 1:
            name = self.random.choice(self.names)
            self.names.remove(name)
            self.emit(f"del {name}")

    def repeat(self):
        body = [line for line in self.lines[-self.random.randint(1, 4) :] if "[...] " in line]
        for line in body * self.random.choice([1, 2, 2, 30]):
            if all(word in self.scope for word in _variables(line)):
                self.emit(line)


def _variables(line):
    return [name for name in compile(line, "", "exec").co_names if name[0] == "x"]


def generate(random):
    writer = Writer(random)
    actions = {
        writer.create: 2,
        writer.compute: 8,
        writer.reduce: 2,
        writer.multiply: 2,
        writer.join: 1,
        writer.store: 9,
        writer.slide: 0.7,
        writer.drift: 0.3,
        writer.observe: 1.5,
        writer.alias: 0.4,
        writer.forget: 2.5,
        writer.repeat: 0.3,
        lambda: writer.define(writer.view(writer.name())): 2,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while not writer.names:
            writer.create()
        for action in random.choices(
            list(actions), list(actions.values()), k=random.randint(4, 40)
        ):
            action()
    return writer.lines, writer.names


def generate_loops(random):
    """A program that is only loops with moving windows, over an array with room for them."""
    writer = Writer(random)
    shape = random.choice([(23,), (40,), (64,), (12, 12), (9, 17), (20, 6), (5, 6, 9)])
    dtype, turned = random.choice(["int64", "int32", "uint8", "float64"]), random.choice(["", ".T"])
    writer.define(f"np.array(data(0, {shape}, '{dtype}'){turned})")
    with warnings.catch_warnings(action="ignore"):
        while len(writer.lines) < 3:
            writer.drift()
    return writer.lines, writer.names


def check_program(lines, names):
    def program(np):
        scope = _namespace(np)
        if np is not numpy:
            scope["sync"] = np.synchronize
            scope["send"] = lambda x: type(x) is np.duarray and np.prefetch(x)
        exec("\n".join(lines), scope)
        return scope["seen"], [scope[name] for name in names]

    try:
        assert_same_outcome(outcome(program, duarray), outcome(program, numpy))
    except Exception as error:
        error.add_note("\n".join(["The program:", *lines]))
        raise
