"""The cached forms of `sliding_window_view` and `tensordot`, the first time and the second."""

import pytest

from oracle import check

AXES = [
    *((axes, None) for axes in (0, 1, 2, -1, True, (0, 2), (-1, 0), ((), ()), [[1, 2], [1, 0]])),
    *((axes, None) for axes in (((2, 0), (0, 2)), ((0, 1, 2), (2, 1, 0)), ((1,), 1))),
    ((range(1, 2), [1]), None),
    *((axes, ValueError) for axes in ((), (0, 0), (0, 0, 0), ((1, -2), (1, 1)), ((1, 2), (1,)))),
    *((axes, IndexError) for axes in (4, (3, 0))),
    *((axes, TypeError) for axes in (1.0, (((1,),), (1,)))),
]
OPERANDS = {
    "packed": lambda x: x,
    "strided": lambda x: x.repeat(2, 1).T.copy().T[::-1, ::2],
    "empty": lambda x: x[:, :0],
}


@pytest.mark.parametrize("operand", OPERANDS)
@pytest.mark.parametrize(("axes", "error"), AXES, ids=str)
def test_tensordot(backend, axes, error, operand):
    def program(np):
        a = OPERANDS[operand](np.arange(24.0).reshape(2, 3, 4))
        b = OPERANDS[operand](np.arange(24).reshape(4, 3, 2))
        if axes == 2:  # the last two axes of one against the first two of the other
            b = b.swapaxes(0, 1)
        return [np.tensordot(a, b, axes) for _ in range(2)]

    for _ in range(2 if error else 1):
        check(program, raises=error)


WINDOWS = [
    (2, 1, None),
    ((2, 3), None, None),
    ([2, 2], [1, 1], None),
    ((3,), -2, None),
    (True, 0, TypeError),
    (2.0, 1, TypeError),
    (9, 0, ValueError),
    (2, None, ValueError),
]


@pytest.mark.parametrize(("shape", "axis", "error"), WINDOWS, ids=str)
def test_sliding_window_view(backend, shape, axis, error):
    def program(np):
        x, windows = np.arange(30).reshape(5, 6), np.lib.stride_tricks.sliding_window_view
        windows(x, 2, 1), windows(x, 1, 0)  # equal to arguments that are not integers
        views = [windows(each, shape, axis) for each in (x, x, x + 1, x[::-1])]
        views.append(windows(x, shape, axis, writeable=True))
        x[1] = -1
        return views, [view.flags.writeable for view in views]

    check(program, raises=error)
