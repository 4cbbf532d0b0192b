"""Writes a formula as LLVM IR: one loop over rows and whole vectors, with nothing left to optimize.

The function is `f(data, counts, row_steps)`. A row's last vector overlaps the one before it, so
there is no remainder, and a row must have at least as many elements as a vector.
"""

from __future__ import annotations

import ast
import struct
from string import Template
from typing import NamedTuple

from duarray._host.segments import Formula

FUNCTION = Template("""\
${declarations}
define void @${name}(i8** %data, i64* %counts, i64* %row_steps, i8* %unused) nounwind {
start:
  %length = load i64, i64* %counts
  %second = getelementptr i64, i64* %counts, i64 1
  %rows = load i64, i64* %second
  %last = sub i64 %length, ${lanes}
  br label %each_row
each_row:
  %row = phi i64 [0, %start], [%next_row, %end_of_row]
  ${row}
  br label %each_vector
each_vector:
  %i = phi i64 [0, %each_row], [%next, %each_vector]
  ${body}
  %further = add i64 %i, ${lanes}
  %is_whole = icmp slt i64 %further, %last
  %next = select i1 %is_whole, i64 %further, i64 %last
  %goes_on = icmp slt i64 %i, %last
  br i1 %goes_on, label %each_vector, label %end_of_row
end_of_row:
  %next_row = add i64 %row, 1
  %has_rows = icmp slt i64 %next_row, %rows
  br i1 %has_rows, label %each_row, label %end
end:
  ret void
}
""")

LONG_CHAIN = 8  # steps; each waits for the one before, so two vectors at once take no longer
_FLOATS = {"f2": "half", "f4": "float", "f8": "double"}
_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
}
_RELATIONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


class Value(NamedTuple):
    """A vector of real numbers. A complex value is two of these."""

    text: str
    dtype: str  # NumPy's kind and size


def lanes_for(formula: Formula, vector_bytes: int) -> int:
    dtypes = [*(dtype for dtype, _ in formula.inputs), *(step[1] for step in formula.steps)]
    widest = max([4 if dtype == "f2" else int(_part(dtype)[1:]) for dtype in dtypes])
    return vector_bytes // widest * (2 if len(formula.steps) > LONG_CHAIN else 1)


def _part(dtype: str) -> str:
    return f"f{int(dtype[1:]) // 2}" if dtype[0] == "c" else dtype


def _element(dtype: str) -> str:
    return "i1" if dtype == "b1" else _FLOATS.get(dtype) or f"i{8 * int(dtype[1:])}"


def source(formula: Formula, name: str, lanes: int) -> str:
    writer = _Writer(lanes)
    values = [writer.load(place, *given) for place, given in enumerate(formula.inputs)]
    for expression, dtype, arguments in formula.steps:
        values.append(writer.apply(expression, dtype, [values[number] for number in arguments]))
    for place, number in enumerate(formula.outputs, len(formula.inputs)):
        writer.store(place, values[number])
    return FUNCTION.substitute(
        declarations="\n".join(writer.declarations),
        name=name,
        lanes=lanes,
        row="\n  ".join(writer.row),
        body="\n  ".join(writer.body),
    )


class _Writer:
    def __init__(self, lanes: int) -> None:
        self.declarations: dict[str, None] = {}
        self.row: list[str] = []
        self.body: list[str] = []
        self._lanes, self._lines, self._count = lanes, self.body, 0
        self._arguments: dict[str, Value] = {}

    def _emit(self, text: str, dtype: str = "") -> Value:
        self._count += 1
        self._lines.append(f"%v{self._count} = {text}")
        return Value(f"%v{self._count}", dtype)

    def _type(self, dtype: str, parts: int = 1) -> str:
        return f"<{self._lanes * parts} x {_element(dtype)}>"

    def _typed(self, value: Value) -> str:
        return f"{self._type(value.dtype)} {value.text}"

    def _shuffle(self, kind: str, first: str, second: str, picks: list[int], dtype: str) -> Value:
        mask = f"<{len(picks)} x i32> <{', '.join([f'i32 {pick}' for pick in picks])}>"
        return self._emit(f"shufflevector {kind} {first}, {kind} {second}, {mask}", dtype)

    def _address(self, place: int, kind: str, itemsize: int) -> str:
        """Of the operand's vector or, with no `itemsize`, of its row."""
        self._lines = self.row
        start = self._emit(f"getelementptr i8*, i8** %data, i64 {place}").text
        start = self._emit(f"load i8*, i8** {start}").text
        step = self._emit(f"getelementptr i64, i64* %row_steps, i64 {place}").text
        step = self._emit(f"load i64, i64* {step}").text
        offset = self._emit(f"mul i64 {step}, %row").text
        address = self._emit(f"getelementptr i8, i8* {start}, i64 {offset}").text
        if itemsize:
            self._lines = self.body
            offset = self._emit(f"mul i64 %i, {itemsize}").text
            address = self._emit(f"getelementptr i8, i8* {address}, i64 {offset}").text
        return self._emit(f"bitcast i8* {address} to {kind}*").text

    def load(self, place: int, dtype: str, is_uniform: bool) -> list[Value]:
        count, part = 1 + (dtype[0] == "c"), "u1" if dtype == "b1" else _part(dtype)
        kind = f"<{count} x {_element(part)}>" if is_uniform else self._type(part, count)
        address = self._address(place, kind, 0 if is_uniform else int(dtype[1:]))
        parts = [loaded := self._emit(f"load {kind}, {kind}* {address}, align 1", part)]
        if is_uniform or count > 1:
            step = 0 if is_uniform else count
            picks = [[own + step * lane for lane in range(self._lanes)] for own in range(count)]
            parts = [self._shuffle(kind, loaded.text, "undef", each, part) for each in picks]
        parts = [self._cast(each, _part(dtype)) for each in parts]
        self._lines = self.body
        return parts

    def store(self, place: int, parts: list[Value]) -> None:
        value = self._cast(parts[0], "u1") if parts[0].dtype == "b1" else parts[0]
        if len(parts) > 1:
            picks = [lane + own for lane in range(self._lanes) for own in (0, self._lanes)]
            kind = self._type(value.dtype)
            value = self._shuffle(kind, value.text, parts[1].text, picks, value.dtype)
        kind = self._type(value.dtype, len(parts))
        address = self._address(place, kind, int(value.dtype[1:]) * len(parts))
        self.body.append(f"store {kind} {value.text}, {kind}* {address}, align 1")

    def apply(self, expression: str, dtype: str, arguments: list[list[Value]]) -> list[Value]:
        """A complex expression holds for each part. NumPy computes float16 in float32."""
        tree, parts = ast.parse(expression, mode="eval").body, []
        for own in range(1 + (dtype[0] == "c")):
            given = [each[min(own, len(each) - 1)] for each in arguments]
            if type(tree) is ast.Name and own >= len(arguments[0]):
                given = [self._constant(0, _part(dtype))]
            elif type(tree) not in (ast.Name, ast.IfExp):
                given = [self._cast(each, "f4") if each.dtype == "f2" else each for each in given]
            self._arguments = dict(zip("abc", given, strict=False))
            parts.append(self._cast(self._evaluate(tree), _part(dtype)))
        return parts

    def _constant(self, number: float, dtype: str) -> Value:
        text = str(int(number)) if dtype[0] != "f" else f"0x{struct.pack('>d', number).hex()}"
        return Value(f"<{', '.join([f'{_element(dtype)} {text}'] * self._lanes)}>", dtype)

    def _cast(self, value: Value, dtype: str) -> Value:
        own, size, wanted = value.dtype, int(value.dtype[1:]), int(dtype[1:])
        if _element(own) == _element(dtype):
            return Value(value.text, dtype)
        if dtype == "b1":
            return self._compare("ne", value, self._constant(0, own))
        if own[0] == "f" and dtype[0] != "f":
            whole = "i8" if wanted == 8 else "i4"  # as C does, and then it drops the high bits
            value = self._emit(f"fptosi {self._typed(value)} to {self._type(whole)}", whole)
            return self._cast(self._emit(f"freeze {self._typed(value)}", whole), dtype)
        if own[0] == "f":
            how = "fpext" if wanted > size else "fptrunc"
        elif dtype[0] == "f":
            how = "sitofp" if own[0] == "i" else "uitofp"
        else:
            how = "trunc" if wanted < size else "sext" if own[0] == "i" else "zext"
        return self._emit(f"{how} {self._typed(value)} to {self._type(dtype)}", dtype)

    def _compare(self, relation: str, left: Value, right: Value) -> Value:
        if left.dtype[0] == "f":
            how = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "s" if left.dtype[0] == "i" else "u"
            how = f"icmp {sign}{relation}"
        return self._emit(f"{how} {self._typed(left)}, {right.text}", "b1")

    def _intrinsic(self, name: str, *arguments: Value) -> Value:
        dtype = arguments[0].dtype
        kind, name = self._type(dtype), f"@llvm.{name}.v{self._lanes}f{8 * int(dtype[1:])}"
        self.declarations[f"declare {kind} {name}({', '.join([kind] * len(arguments))})"] = None
        return self._emit(f"call {kind} {name}({', '.join(map(self._typed, arguments))})", dtype)

    def _evaluate(self, node: ast.expr) -> Value:
        """A number has the dtype of the first argument."""
        if type(node) is ast.Name:
            return self._arguments[node.id]
        if type(node) is ast.Constant or (
            type(node) is ast.UnaryOp and type(node.operand) is ast.Constant
        ):
            return self._constant(ast.literal_eval(node), self._arguments["a"].dtype)
        if type(node) is ast.Compare:
            sides = map(self._evaluate, (node.left, *node.comparators))
            return self._compare(_RELATIONS[type(node.ops[0])], *sides)
        if type(node) is ast.IfExp:
            test, *choices = map(self._evaluate, (node.test, node.body, node.orelse))
            if choices[0].dtype in ("f4", "f8"):  # or lanes that are not chosen would raise no flag
                choices = [self._intrinsic("arithmetic.fence", each) for each in choices]
            listed = ", ".join(map(self._typed, (test, *choices)))
            return self._emit(f"select {listed}", choices[0].dtype)
        if type(node) is ast.Call:
            name, arguments = ast.unparse(node.func), list(map(self._evaluate, node.args))
            if name != "is_short":  # of a shift, which is undefined beyond the width
                return self._intrinsic(name, *arguments)
            size = arguments[0].dtype[1:]
            count = Value(arguments[0].text, f"u{size}")
            return self._compare("lt", count, self._constant(8 * int(size), count.dtype))
        if type(node) is ast.UnaryOp:
            value = self._evaluate(node.operand)
            if value.dtype[0] == "f":
                return self._emit(f"fneg {self._typed(value)}", value.dtype)
            how, other = ("sub", 0) if type(node.op) is ast.USub else ("xor", -1)
            first = self._typed(self._constant(other, value.dtype))
            return self._emit(f"{how} {first}, {value.text}", value.dtype)
        assert type(node) is ast.BinOp
        left, right = self._evaluate(node.left), self._evaluate(node.right)
        how = _ARITHMETIC.get(type(node.op)) or ("ashr" if left.dtype[0] == "i" else "lshr")
        prefix = "f" * (left.dtype[0] == "f")
        return self._emit(f"{prefix}{how} {self._typed(left)}, {right.text}", left.dtype)
