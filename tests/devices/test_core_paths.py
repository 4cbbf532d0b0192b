"""The core records a device's commonest waits by itself, even where shapes change at each turn."""

import ctypes
import struct
from types import SimpleNamespace

import numpy
import pytest

from duarray._general import general
from duarray.backend import DriverLaunch, Scalar
from oracle import check

WHOLE_NUMBERS = numpy.random.default_rng(0).integers(-9, 9, (40, 40))  # sum alike in any order
STATEMENTS = {
    "dot": lambda a, k: a[k, k:].dot(a[:k:-1, 0].copy()[0] * a[k:, k]),
    "matrix and vector": lambda a, k: a[k:, 1:] @ a[k, :0:-1],
    "vector and matrix": lambda a, k: a[k:, k] @ a[k:, ::2],
    "transposed": lambda a, k: a[:k].T @ a[0, :k],
    "stack of rows": lambda a, k: a[:8, None, :k] @ a.reshape(8, 20, 10)[:, :k],
    "stack of columns": lambda a, k: a.reshape(8, 10, 20)[..., :k] @ a[:8, :k, None],
    "reductions": lambda a, k: (a[k:].sum(), a[k:].max(0), a[k:].mean(1, keepdims=True)),
    "mask": lambda a, k: a[k:][a[k:] > 0],
    "masked column": lambda a, k: a[::-1, k][a[0] > k - 12].min(),
}


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("name", STATEMENTS)
def test_a_statement_needs_no_dispatch(device, name, dtype, monkeypatch):
    def program(np):
        a = np.array(WHOLE_NUMBERS + 0.0, dtype) + 10 * (name != "mask")
        with monkeypatch.context() as patch:
            for path in ("call_function", "call_method", "call_ufunc", "operate", "get_item"):
                patch.setattr(general, path, pytest.fail)
            return [STATEMENTS[name](a, k) for k in range(2, 12)]

    check(program)


SIGNATURE = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_size_t, *[ctypes.c_uint] * 7, ctypes.c_size_t, *[ctypes.c_void_p] * 2
)


class Launch(DriverLaunch):
    def __init__(self, statuses):
        def entry(function, columns, rows, depth, threads, *rest):
            places = (ctypes.c_void_p * 7).from_address(rest[-2])
            values = [
                struct.unpack(code, ctypes.string_at(place, struct.calcsize(code)))[0]
                for code, place in zip("QQQffei", places, strict=True)
            ]
            self.seen.append((function, rest[-3], columns, rows, threads, values))
            return statuses.pop(0)

        self.seen, self._entry = [], SIGNATURE(entry)
        address = ctypes.cast(self._entry, ctypes.c_void_p).value
        scalars = [Scalar(numpy.dtype("F"), 1), Scalar(numpy.dtype("e"), 0)]
        super().__init__(address, 11, 12, 256, [1, 0], [77], scalars, [3, 1, 8, -8, -5])

    def recover(self, status):
        self.seen.append(status)
        assert self.send() == 0


MEMORIES = [SimpleNamespace(ptr=1000), SimpleNamespace(ptr=2000)]


def test_a_driver_launch_packs_its_arguments():
    launch = Launch([0, 0])
    launch(MEMORIES, [0.5, 1 - 2j])
    launch(MEMORIES, [2, 3.0], [4, 2, 0, 16, 9])
    assert launch.seen == [
        (11, 12, 3, 1, 256, [2008, 992, 77, 1, -2, 0.5, -5]),
        (11, 12, 4, 2, 256, [2000, 1016, 77, 3, 0, 2, 9]),
    ]


def test_a_driver_launch_that_fails_may_be_sent_again():
    launch = Launch([201, 0])
    launch(MEMORIES, [0.5, 1j])
    assert launch.seen == [launch.seen[0], 201, launch.seen[0]]


def test_a_driver_launch_refuses_arguments_that_do_not_fit():
    launch = Launch([])
    with pytest.raises(ValueError, match="these numbers"):
        launch(MEMORIES, [0.5, 1j], [1, 1])
    with pytest.raises(IndexError):
        launch(MEMORIES[:1], [0.5, 1j])
    assert not launch.seen
