"""Random programs for each path of the core: `python small_programs.py NAME COUNT SEED [warm]`."""

import random
import sys

import numpy
from differences import LETTERS, compare, warm_up

SHAPES = [(), (1,), (3,), (7,), (40,), (600,), (0,), (1, 1), (3, 4), (5, 1), (1, 6), (0, 3)]
SHAPES += [(90, 2), (3, 40), (2, 3, 4), (4, 1, 3), (2, 2, 1, 2, 2, 3)]
NUMBERS = """
    0 1 2 -1 3 127 128 255 256 -129 70000 2**31 2**53+2**29+1 2**63-1 2**63 -2**63 2**64 True False
    0.0 -0.0 0.5 1.0 2.0 -1.0 2.5 1e-50 1e10 1e300 65519.0 inf -inf nan 1j 2+0j complex(inf,nan)
    complex(-0.0,1e300)
""".split()
OPERATORS = "+ - * / // % ** << >> & | ^".split()
COMPARISONS = "< <= == != > >=".split()
UFUNCS = sorted(
    {
        each.__name__
        for each in vars(numpy).values()
        if isinstance(each, numpy.ufunc) and not each.signature
    }
    - {"isnat"}
)


class Writer(random.Random):
    shapes, letters, symbols, names = SHAPES, LETTERS + "ddflq", OPERATORS, UFUNCS

    def letter(self):
        return self.choice(self.letters)

    def dtype(self):
        letter = self.letter()
        named = f"np.{numpy.dtype(letter).type.__name__}"
        others = ["float", "int", "bool", "complex", "None", "np.dtype('>f8')"]
        return self.choice([named, named, f"np.dtype('{letter}')", self.choice(others)])

    def number(self):
        if self.random() < 0.6:
            return f"({self.choice(NUMBERS)})"
        return f"make('{self.letter()}', 1, {self.randrange(30)}, True)[0]"

    def array(self, shape=None, letter=None):
        shape = self.choice(self.shapes) if shape is None else shape
        start = f"make('{letter or self.letter()}', "
        end = f", {self.randrange(4)}, {self.random() < 0.4})"
        way = self.randrange(8) if shape else 0
        if way < 3:
            return f"{start}{shape}{end}"
        if way == 3:
            axes = self.sample(range(len(shape)), len(shape))
            back = tuple(axes.index(axis) for axis in range(len(shape)))
            return f"{start}{tuple(shape[axis] for axis in axes)}{end}.transpose{back}"
        if way == 4:
            return f"np.broadcast_to({start}{self.narrower(shape)}{end}, {shape})"
        steps = [self.choice([1, 1, 2, -1, -2]) for _ in shape]
        whole = tuple(abs(step) * extent for step, extent in zip(steps, shape, strict=True))
        key = ", ".join(f"::{step}" for step in steps)
        return f"{start}{whole}{end}[{key}]" + (".T.copy().T" if way == 5 else "")

    def narrower(self, shape):
        return tuple(self.choice([1, n]) for n in shape[self.randint(0, len(shape)) :])

    def operand(self, shape, letter=None):
        way, letter = self.random(), letter if self.random() < 0.5 else None
        if way < 0.35:
            return self.number()
        array = self.array(shape if way < 0.8 else self.narrower(shape), letter)
        return f"numpy.asarray({array})" if self.random() < 0.1 else array

    def part(self, extent):
        if self.random() < 0.4:
            index = self.randint(-extent, extent)
            return self.choice([f"{index}", f"np.int64({index})", f"np.uint8({index % 200})"])
        ends = [self.choice(["", self.randint(-extent - 1, extent + 1)]) for _ in "ab"]
        return f"{ends[0]}:{ends[1]}:{self.choice(['', '', 2, -1, -3, 2**40])}"

    def key(self, shape):
        parts = [self.part(extent) for extent in shape[: self.randint(1, 6)]]
        for extra in ("None", "..."):
            if self.random() < 0.2:
                parts.insert(self.randint(0, len(parts)), extra)
        return ", ".join(parts) or "()"

    def window(self, extent, length):
        step = self.choice([1, 1, 1, 2, -1, -2])
        start = self.randint(0, extent - abs(step) * length)
        return f"[{start}:{start + abs(step) * length}][::{step}]"

    def operators(self):
        shape, letter = self.choice(self.shapes), self.letter()
        op = self.choice(self.symbols)
        statement = self.choice(
            [f"r = a {op} b", f"r = b {op} a", f"a {op}= b", f"r = a {self.choice(COMPARISONS)} b"]
            * 3
            + ["r = -a, +a, abs(a)", "r = ~a", "r = divmod(a, b)", "r = b in a", "r = a ** b"]
        )
        return f"a = {self.array(shape, letter)}; b = {self.operand(shape, letter)}; {statement}"

    def ufuncs(self):
        name, shape, letter = self.choice(self.names), self.choice(self.shapes), self.letter()
        setup = f"a = {self.operand(shape, letter)}; b = {self.operand(shape, letter)}"
        given = "a, b" if getattr(numpy, name).nin == 2 else "a"
        if self.random() < 0.3:
            setup += f"; c = {self.array(shape, self.choice([letter, 'd', None]))}"
            given += self.choice([", c", ", out=c"])
        return f"{setup}; r = np.{name}({given})"

    def overlaps(self):
        length = self.choice([1, 2, 5, 19])
        x, y, z = (f"a{self.window(40, length)}" for _ in "xyz")
        shape = self.choice([(40,), (40,), (40, 3), (40, length)])
        if shape[-1] == length:
            y += ".T"
        elif len(shape) == 2 and self.random() < 0.6:
            x, y, z = (f"{each}[:, {self.randrange(3)}]" for each in (x, y, z))
        y += self.choice(["", "", "", "[:1]", "[0, ...]", ".real", ".imag"])
        name = self.choice("add subtract multiply maximum less".split())
        statement = self.choice(
            [f"{x}[...] = {y}", f"{x}[:] += {y}", f"np.{name}({y}, {z}, out={x})"]
        )
        return f"a = make('{self.letter()}', {shape}); {statement}"

    def casts(self):
        shape, way = self.choice(self.shapes), self.random()
        if way < 0.5:
            return f"a = {self.array(shape)}; r = a.astype({self.dtype()})"
        return f"a = {self.array(shape)}; b = {self.operand(shape)}; a[...] = b"

    def indexing(self):
        shape = self.choice(self.shapes)
        key = self.key(shape)
        value = self.choice([self.number(), self.array(()), self.array((1,)), "[1]", "None", "'2'"])
        statement = self.choice(
            [f"r = a[{key}]", f"a[{key}] = {value}", f"a[{key}] = {self.number()}"] * 3
            + ["r = list(a), list(reversed(a))", "r = a.T, a.real, a.imag"]
            + [f"r = {kind}(a[{key}])" for kind in ("bool", "int", "float")]
        )
        return f"a = {self.array(shape)}; {statement}"

    def picks(self):
        extent, letter = self.choice([1, 5, 40, 511, 600]), self.letter()
        picked = [self.randint(-extent, extent - 1) for _ in range(self.choice([0, 1, 3, 9]))]
        picked += [extent] * (self.random() < 0.05)
        key = self.choice(
            [f"{picked}", f"np.array({picked}, int)[::-1]", f"np.array({picked}, 'i')"]
            + [self.array((extent,), "?"), f"{[bool(each % 2) for each in picked]}"]
        )
        values = [self.number(), self.array((len(picked),), letter), f"a[:{len(picked)}]"]
        statement = self.choice(["r = a[b]", f"a[b] = {self.choice(values)}", "a[b] += a[b]"])
        return f"a = {self.array((extent,), letter)}; b = {key}; {statement}"

    def reductions(self):
        name = self.choice("sum mean prod max min any all".split())
        shape = self.choice([*SHAPES, (8192,), (9000,), (130,)])
        axis = self.choice([0, -1, 1, None, (), (0, 1)])
        options = self.choice(["", "", "", f"{axis}", f"axis={axis}", "keepdims=True"])
        call = self.choice([f"a.{name}({options})", f"np.{name}(a, {options})"])
        array = self.choice([self.array(shape)] * 9 + [f"np.full({shape}, -0.0)"])
        return f"a = {array}; r = {call}"

    def products(self):
        rows, inner, columns = (self.choice([1, 2, 3, 17, 40]) for _ in "abc")
        letter = self.choice("dddfflD")
        a = self.array(self.choice([(inner,), (rows, inner)]), letter)
        b = self.choice([self.array((inner,), letter), self.array((inner, columns), letter), "a.T"])
        call = self.choice(["a @ b", "np.matmul(a, b)", "np.dot(a, b)", "a.dot(b)"])
        return f"a = {a}; b = {b}; r = {call}"

    def choices(self):
        shape, letter = self.choice(self.shapes), self.letter()
        b, c = self.operand(shape, letter), self.operand(shape, letter)
        return f"a = {self.array(shape, '?')}; b = {b}; c = {c}; r = np.where(a, b, c)"

    def functions(self):
        shape, letter, dtype = self.choice(self.shapes), self.letter(), self.dtype()
        axes = tuple(self.sample(range(len(shape)), len(shape)))
        other = self.choice([shape[::-1], (-1, *shape[1:]), (1, -1), -1, (-1, -1), (-2,), ()])
        calls = f"""
            np.zeros({shape}, {dtype}); np.zeros({shape}, dtype={dtype}); np.zeros_like(a)
            np.empty({shape}, {dtype}).strides; np.empty_like(a).dtype; np.asarray(a, {dtype})
            np.asanyarray(a); np.asarray(a, dtype={dtype}); np.array(a); np.copy(a); a.copy()
            np.array([1.5, {self.number()}]); a.reshape({other}); np.reshape(a, {other})
            a.reshape{shape[::-1]}; a.ravel(); np.ravel(a); a.transpose{axes}; np.transpose(a)
            np.transpose(a, {axes}); np.concatenate([a, {self.array((3,), letter)}])
            np.concatenate((a, a)); a.view(); a.squeeze(); np.flip(a); a.conj(); a.tolist()
        """
        call = self.choice(calls.strip().replace("\n", ";").split(";")).strip()
        return f"a = {self.array(shape, letter)}; r = {call}"

    def pieces(self):
        """Work on a large array, some of it pending, among small reads and writes."""
        size, lines = 70_000, []
        for _ in range(self.randint(3, 9)):
            x, y, z = (self.choice("abc") for _ in "xyz")
            i, j = self.randrange(6), self.randrange(6)
            statements = f"""
                {x} = {y} + {z}; {x} += {y}; {x} = {y} * 2 - {z}; {x}[1:] = {y}[:-1]
                {x} = {y}[::-1]; {x} = -{y}; {x} = {y}[:]
                {x} = {y}.copy(); {x}[{i}] = {j}; {x}[{i}] = {y}[{j}]; {x}[{i}:{i + 4}] += {y}[:4]
                r.append({x}[{i}]); r.append({x}[{i}:9] * 2); r.append({x}[:9].sum())
                r.append({x}[[{i}, {j}]]); {x}[[{i}, 7]] = {j}; {x}[:9].sort(); {x}[:5].fill({j})
                np.copyto(dst={x}[:5], src={j}); np.put(a={x}, ind=[{i}], v={j}); r.append({x}[:3])
                np.cumsum({y}[:5], 0, None, {x}[:5]); np.clip({y}[:5], 0, 1, {x}[:5])
                real = numpy.asarray({x}); real[{i}] = {j + 20}; r.append(real[{i}]); real = [0] * 9
                {x} = np.where({y} > {i}, {z}, {j}); {x} = np.clip({y}, {-i}, {j})
                {x} = np.full_like({y}, {i}); r.append(np.concatenate([{x}[:2], {y}[:3]]))
                memoryview({x}[:9])[{i}] = {j}; r.append({x}[:4].tolist()); {x} = np.asarray({y})
            """
            lines.append(self.choice(statements.strip().replace("\n", ";").split(";")).strip())
        start = (
            f"a, b, c = (make('l', {size}, seed) * 1 for seed in range(3)); r, real = [], [0] * 9"
        )
        return "; ".join([start, *lines])

    def large_casts(self):
        """Pending work with casts on its way in and out, run entry by entry."""
        a, b, c = (f"make('{self.letter()}', 70_000, {seed})" for seed in range(3))
        name = self.choice(["add", "maximum", "less"])
        statement = self.choice(
            [f"np.{name}(a, b, out=c, casting='unsafe')", "c[...] = a", "r = np.where(a, b, c)"]
        )
        return f"a, b, c = abs({a}), abs({b}), {c}; {statement}"

    def roundings(self):
        """Loops whose last bit depends on the path that NumPy picks for the strides."""
        self.shapes, self.letters = [(), (1,), (1, 1), (2,), (2, 1), (2, 2), (9,)], "FDFDfde"
        self.symbols = ["*", "*", "/", "**"]
        self.names = "multiply square absolute exp log tan cbrt arctan2 power fmax".split()
        return self.choice([self.operators, self.ufuncs, self.overlaps])()

    def large_ops(self):
        self.shapes = [(66_000,), (260, 256), (22_000, 3), (2, 130, 256)]
        return self.choice([self.operators, self.ufuncs, self.casts, self.choices])()

    def replays(self):
        """The same call twice, with other numbers."""
        letter, kinds = self.letter(), [self.randrange(5) for _ in "xy"]
        pools = ["0 1 5 -1 127 300 -300", "0.0 -0.0 2.5 -1.0 nan inf", "True False"]
        pools += ["np.int8(3) np.int8(-1)", "np.float32(2) np.float32(nan)"]
        call = self.choice(
            ["np.where(b, {}, {})", "np.where(b, a, {})", "np.where({}, a, {})"]
            + [
                "np.clip(a, {}, {})",
                "a.clip({}, {})",
                "np.clip(a, None, {})",
                "np.full_like(a, {})",
            ]
        )
        calls = [call.format(*(self.choice(pools[kind].split()) for kind in kinds)) for _ in "xyz"]
        return f"a = make('{letter}', 70_000); b = make('?', 70_000); r = {', '.join(calls)}"


if __name__ == "__main__":
    name, count, seed, *warm = sys.argv[1:]
    if warm:
        warm_up()
    write = getattr(Writer(int(seed)), name)
    compare(write() for _ in range(int(count)))
