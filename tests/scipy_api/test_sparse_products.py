"""A sparse matrix stays on the device between products, and no change to it goes unseen."""

import copy
import pickle
import weakref

import numpy
import pytest

import duarray
from conftest import accelerator_in_use
from oracle import check

pytest.importorskip("scipy")

from duarray.scipy import sparse

N = 300


def tridiagonal(form="csr"):
    return sparse.diags_array([1.0, -2.0, 1.5], offsets=[-1, 0, 1], shape=(N, N)).asformat(form)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia"])
def test_a_loop_uploads_the_matrix_once(form, device):
    matrix, u = tridiagonal(form), duarray.linspace(0, 1, N)
    u = matrix @ u
    with duarray.profile() as p:
        for _ in range(5):
            u = u + 0.1 * matrix.dot(u) / matrix.shape[0]
        duarray.synchronize()
    assert p.bytes_to_device == p.bytes_to_host == 0


def test_a_loop_moves_to_the_device_by_itself(offloading, monkeypatch):
    monkeypatch.setattr(accelerator_in_use().backend, "compile_cost", 0)
    matrix, u = tridiagonal(), duarray.linspace(0, 1, N)
    for turns in (40, 5):
        with duarray.profile() as p:
            for _ in range(turns):
                u = u + 0.1 * (matrix @ u)
            duarray.synchronize()
    assert p.kernels == 10 and p.bytes_to_device == p.bytes_to_host == 0


def scaled_in_place(matrix):
    matrix *= 3


def through_a_copy(matrix):
    copy.copy(matrix).data[0] = 9


CHANGES = {
    "an element": lambda m: m.__setitem__((0, 0), 9),
    "its values": lambda m: m.data.__imul__(2),
    "new values": lambda m: setattr(m, "data", numpy.ones(3 * N - 2)),
    "its dict": lambda m: vars(m)["data"].fill(2),
    "its transpose": lambda m: m.T.data.fill(2),
    "setdiag": lambda m: m.setdiag(7),
    "an operator": scaled_in_place,
    "a shallow copy": through_a_copy,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_products_is_seen(change, mode):
    def program(np):
        matrix, u, seen = tridiagonal(), np.linspace(0, 1, N), []
        for turn in range(40):
            seen.append(matrix @ u)
            if turn == 30:
                CHANGES[change](matrix)
        return seen

    check(program)


ALIASES = {
    "the array": lambda m: lambda data=m.data: data,
    "a view": lambda m: lambda data=m.data[:]: data,
    "a weak reference": lambda m: weakref.ref(m.data),
    "the dict": lambda m: lambda names=vars(m): names["data"],  # noqa: B008
}


@pytest.mark.parametrize("alias", ALIASES)
def test_a_change_through_an_earlier_alias_is_seen(alias, mode):
    def program(np):
        matrix, u, seen = tridiagonal(), np.linspace(0, 1, N), []
        values = ALIASES[alias](matrix)
        for _ in range(40):
            seen.append(matrix @ u)
            values()[1] += 1
        return seen

    check(program)


def test_its_values_may_be_one_of_our_arrays(mode):
    def program(np):
        matrix, u, seen = tridiagonal(), np.linspace(0, 1, N), []
        values = matrix.data = np.square(matrix.data)
        for _ in range(40):
            seen.append(matrix @ u)
            values += 1
        return seen

    check(program)


def test_the_matrix_remains_scipys_own(device):
    matrix = tridiagonal()
    for use in (pickle.dumps, copy.deepcopy, repr, lambda m: m + m):
        matrix @ duarray.ones(N)
        assert isinstance(matrix, sparse.csr_array) and matrix.__class__ is sparse.csr_array
        use(matrix)
        assert type(matrix) is sparse.csr_array
    matrix @ duarray.ones(N)
    assert b"duarray" not in pickle.dumps(matrix)


def test_the_device_copy_dies_with_the_matrix(device):
    matrix, u = tridiagonal(), duarray.ones(N)
    duarray.synchronize()
    place = u.device.accelerator
    before = place.used
    matrix @ u
    assert place.used > before
    del matrix
    assert place.used == before
