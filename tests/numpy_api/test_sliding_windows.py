"""The cached forms of `sliding_window_view` and `tensordot`, the first time and the second."""

import pytest

from oracle import check

AXES = [
    *(0, 1, 2, 4, -1, True, 1.0, (), (0, 0), (0, 2), (-1, 0), (3, 0), (0, 0, 0), ((), ())),
    *([[1, 2], [1, 0]], ((2, 0), (0, 2)), ((0, 1, 2), (2, 1, 0)), ((1, -2), (1, 1))),
    *(((1,), 1), ((1, 2), (1,)), (((1,),), (1,)), (range(1, 2), [1])),
]
OPERANDS = {
    "packed": lambda x: x,
    "strided": lambda x: x.repeat(2, 1).T.copy().T[::-1, ::2],
    "empty": lambda x: x[:, :0],
}


@pytest.mark.parametrize("operand", OPERANDS)
@pytest.mark.parametrize("axes", AXES, ids=str)
def test_tensordot(backend, axes, operand):
    def program(np):
        a = OPERANDS[operand](np.arange(24.0).reshape(2, 3, 4))
        b = OPERANDS[operand](np.arange(24).reshape(4, 3, 2))
        return [np.tensordot(a, b, axes) for _ in range(2)]

    check(program)


WINDOWS = [
    (2, 1),
    ((2, 3), None),
    ([2, 2], [1, 1]),
    ((3,), -2),
    (True, 0),
    (2.0, 1),
    (9, 0),
    (2, None),
]


@pytest.mark.parametrize(("shape", "axis"), WINDOWS, ids=str)
def test_sliding_window_view(backend, shape, axis):
    def program(np):
        x, windows = np.arange(30).reshape(5, 6), np.lib.stride_tricks.sliding_window_view
        windows(x, 2, 1), windows(x, 1, 0)  # equal to arguments that are not integers
        views = [windows(each, shape, axis) for each in (x, x, x + 1, x[::-1])]
        views.append(windows(x, shape, axis, writeable=True))
        x[1] = -1
        return views, [view.flags.writeable for view in views]

    check(program)
