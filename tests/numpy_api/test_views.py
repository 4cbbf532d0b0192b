"""Functions that only rearrange or describe an array leave its data where it is."""

import numpy
import pytest

import duarray
from oracle import check

VALUES = numpy.arange(96).reshape(4, 6, 1, 4)

CALLS = {
    "flips": lambda np, x: [np.fliplr(x), np.flipud(x), np.rot90(x), np.rot90(x, 3, (1, 3))],
    "axes": lambda np, x: [np.rollaxis(x, 3, 1), np.squeeze(x), np.squeeze(x, 2)],
    "splits": lambda np, x: [np.hsplit(x, 3), np.vsplit(x, [1]), np.dsplit(x.T, 2), np.unstack(x)],
    "facts": lambda np, x: [np.size(x), np.size(x, 1), np.isrealobj(x), np.common_type(x)],
    "casts": lambda np, x: [np.can_cast(x, "f8"), np.can_cast(x, "i1")],
}


@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_with_numpy_and_runs_nothing(device, name):
    check(lambda np: CALLS[name](np, np.array(VALUES) + 1))
    x = duarray.array(VALUES) + 1
    with duarray.profile() as profile:
        CALLS[name](duarray, x)
    assert (profile.kernels, profile.bytes_to_host) == (0, 0)


def test_printing_functions_are_no_fallback(device):
    check(lambda np: [show(np.array(VALUES) + 1) for show in (np.array_repr, np.array_str)])


def test_a_write_to_a_small_result_of_broadcast_arrays_warns(host):
    def program(np):
        spread, _ = np.broadcast_arrays(np.arange(2), np.zeros((2, 2)))
        with pytest.warns(DeprecationWarning, match="broadcast_arrays"):
            spread[0, 0] = 5
        return spread.tolist()

    check(program)
