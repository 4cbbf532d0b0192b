"""Each rule of the kernel form rejects a kernel that breaks it."""

import numpy
import pytest

import duarray
import kernel_rules
from duarray.backend import Apply, Kernel, Load, Lookup, Position, Reduce, Store, Window
from duarray.backend._ops import ARGMAX, CAST, ROWS, WHERE
from kernel_rules import BrokenKernelError, check_kernel

F4, F8, I8 = map(numpy.dtype, ["f4", "f8", "i8"])
(ADD,), (MULTIPLY,), (LESS,) = ROWS[numpy.add], ROWS[numpy.multiply], ROWS[numpy.less]
X = Load(F8, 0, 0, (6, 1))


def elementwise(*steps, shape=(4, 6), outer=(0, 1), inner=(), to=(1, 0, (6, 1))):
    return Kernel(shape, outer, inner, steps, (Store(*to, len(steps) - 1),))


def by_rows(*steps, shape=(4, 6), to=(1, 0, (1, 0))):
    return elementwise(*steps, shape=shape, outer=(0,), inner=(1,), to=to)


def in_place(*steps):
    return elementwise(*steps, to=(0, 0, (6, 1)))


def product(left=(5, 0, 1), dtype=F8, to=(6, 1, 0)):
    factors = Load(dtype, 0, 0, left), Load(dtype, 1, 0, (0, 1, 6))
    steps = *factors, Apply(dtype, MULTIPLY, (0, 1)), Reduce(dtype, ADD, (2,), (2,))
    kernel = elementwise(*steps, shape=(4, 6, 5), inner=(2,), to=(2, 0, to))
    kernel.matrix_factors = factors
    return kernel


SOUND = {
    "a sum of two": elementwise(X, Apply(F8, ADD, (0, 0))),
    "a row sum": by_rows(X, Reduce(F8, ADD, (0,), (1,))),
    "a row sum into the first column": by_rows(X, Reduce(F8, ADD, (0,), (1,)), to=(0, 0, (6, 0))),
    "in place": in_place(X, Apply(F8, ADD, (0, 0))),
    "odd elements from even ones": elementwise(Load(F8, 0, 0, (12, 2)), to=(0, 1, (12, 2))),
    "a window that reads past the stored part": in_place(
        X._replace(offset=6), X, Window(F8, ((0, 3, 4),), 0, 1)
    ),
    "a product": product(),
}
BROKEN = [
    ("earlier steps", elementwise(X, Apply(F8, ADD, (0, -1)))),
    ("kernel's rank", elementwise(Load(F8, 0, 0, (1,)))),
    ("kernel's rank", elementwise(Position(I8, 0, (1,)))),
    ("kernel's rank", elementwise(X, to=(1, 0, (1,)))),
    ("outer and inner axes", elementwise(X, inner=(1,))),
    ("outer and inner axes", elementwise(X, outer=(0, 2))),
    ("any other axis", elementwise(X, outer=(0,))),
    ("lookup is an integer", elementwise(X, Load(F8, 2, 0, (0, 0), (Lookup(0, 9, 1),)))),
    ("NumPy's loop", elementwise(X, X._replace(dtype=F4), Apply(F8, ADD, (0, 1)))),
    ("NumPy's loop", elementwise(X, Apply(F8, LESS, (0, 0)))),
    ("NumPy's loop", elementwise(X, Apply(F8, ADD, (0,)))),
    ("NumPy's loop", elementwise(X, Apply(F8, WHERE, (0, 0, 0)))),
    ("bounds distinct axes", elementwise(X, Window(F8, ((2, 0, 1),), 0, 0))),
    ("within the shape", elementwise(X, Window(F8, ((0, 1, 5),), 0, 0))),
    ("within the shape", elementwise(X, Window(F8, ((0, -1, 3),), 0, 0))),
    ("sides of a window", elementwise(X, Window(F4, ((0, 1, 3),), 0, 0))),
    ("reduced axes are distinct", by_rows(X, Reduce(F8, ADD, (0,), (1, 1)))),
    ("not empty", by_rows(X, Reduce(F8, ADD, (0,), (1,)), shape=(4, 0))),
    ("over the inner axes", by_rows(X, Reduce(F8, ADD, (0,), (0, 1)))),
    ("one argument", by_rows(X, Reduce(F8, ADD, (0, 0), (1,)))),
    ("dtype of its argument", by_rows(X, Reduce(F4, ADD, (0,), (1,)))),
    (
        "along one axis",
        elementwise(X, Reduce(I8, ARGMAX, (0,), (0, 1)), outer=(), inner=(0, 1), to=(1, 0, (0, 0))),
    ),
    ("stores something", Kernel((4, 6), (0, 1), (), (X,), ())),
    ("names a step", Kernel((4, 6), (0, 1), (), (X,), (Store(1, 0, (6, 1), 1),))),
    ("spans the outer axes", elementwise(X, to=(1, 0, (0, 1)))),
    ("all inner ones or none", elementwise(X, outer=(), inner=(0, 1), to=(1, 0, (0, 1)))),
    ("varies only", by_rows(X)),
    ("starts within", elementwise(X, to=(1, 0, (6, -1)))),
    ("position that stores it", in_place(X._replace(offset=1))),
    ("position that stores it", in_place(X._replace(strides=(0, 1)))),
    ("position that stores it", in_place(X._replace(dtype=F4), Apply(F8, CAST, (0,)))),
    ("position that stores it", in_place(X._replace(offset=6), X, Window(F8, ((0, 2, 4),), 0, 1))),
    ("one float dtype", product(dtype=I8)),
    ("the rows, the columns", product(left=(0, 5, 1))),
    ("in C order", product(to=(1, 4, 0))),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(name):
    check_kernel(SOUND[name])


@pytest.mark.parametrize(("rule", "kernel"), BROKEN, ids=[rule for rule, _ in BROKEN])
def test_a_broken_kernel_is_rejected(rule, kernel):
    with pytest.raises(BrokenKernelError) as caught:
        check_kernel(kernel)
    assert rule in str(caught.value)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_the_rules_see_what_a_backend_prepares(monkeypatch, device):
    x, shapes = duarray.array(numpy.ones(12_347), device=device), []
    duarray.synchronize()
    monkeypatch.setattr(kernel_rules, "check_kernel", lambda kernel: shapes.append(kernel.shape))
    assert duarray.asnumpy(x * 2 + x).sum() == 3 * 12_347
    assert shapes == [(12_347,)]
