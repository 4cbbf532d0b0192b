"""Matrix and vector products, and `einsum`."""

import itertools

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duarray
from conftest import running
from duarray._native.core import the_tape as tape
from matrices import LAYOUTS, operand, tolerance, values
from oracle import DTYPES, check, error_of, may_raise, refused

SHAPES = [
    ((9, 20), (20, 5)),
    ((9, 20), (20,)),
    ((20,), (20, 5)),
    ((1, 70), (70, 1)),
    ((9, 1), (1, 8)),
    ((3, 9, 6), (6, 5)),
    ((9, 6), (3, 6, 5)),
    ((3, 9, 11), (11,)),
    ((2, 1, 9, 6), (3, 6, 5)),
    ((2, 3, 9, 6), (2, 3, 6, 5)),
]


def check_pair(function, shapes, dtypes="dd", layouts="CC", **options):
    def program(np):
        return function(np, *map(operand, (np, np), shapes, dtypes, layouts, (1, 2)))

    check(program, **{"rtol": tolerance(numpy.result_type(*dtypes)), **options})


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_matmul_in_every_layout(device, shapes):
    for layouts in itertools.product(LAYOUTS, repeat=2):
        check_pair(lambda np, a, b: a @ b, shapes, layouts=layouts)


@pytest.mark.parametrize("dtype", [*DTYPES, numpy.dtype("q")], ids=lambda dtype: dtype.char)
def test_matmul_in_every_dtype(device, dtype):
    for shapes in (((19, 35), (35, 18)), ((2, 9, 7), (2, 7, 5)), ((9, 20), (20,)), ((20,), (20,))):
        check_pair(lambda np, a, b: np.matmul(a, b), shapes, [dtype] * 2, ("F", "sliced"))


@pytest.mark.parametrize("dtypes", ["fd", "?f", "bB", "lL", "dF"])
def test_mixed_dtypes(device, dtypes):
    check_pair(lambda np, a, b: (a @ b, a.dot(b)), SHAPES[0], dtypes, ("F", "reversed"))


def test_integer_products_are_exact(device):
    for layouts in ("CC", ("reversed", "F")):
        check_pair(lambda np, a, b: a @ b, ((3, 5000), (5000, 2)), "ll", layouts)
        check_pair(lambda np, a, b: a @ b, ((2, 1, 9, 6), (3, 6, 5)), "ll", layouts)
    check(lambda np: np.ones((3, 256), bool) @ np.ones((256, 3), bool))


def test_float32_keeps_all_its_bits(device):
    a = values((256, 256), "f")
    a[0] = 1e-40
    check(lambda np: np.array(a) @ np.array(numpy.eye(256, dtype="f")))
    check(lambda np: np.array(a) @ np.array(numpy.eye(256)))


def test_broadcast_and_real_operands(device):
    check(lambda np: np.broadcast_to(operand(np, (9,)), (12, 9)) @ values((9, 8)), rtol=1e-12)
    check(lambda np: values((3, 9)).tolist() @ operand(np, (9, 8)), rtol=1e-12)


def test_batches_of_tiny_matrices(device):
    for shapes in (((40, 3, 3), (40, 3, 2)), ((40, 3, 3), (3,)), ((3,), (4, 10, 3, 2))):
        for layouts in ("CC", "FF"):
            check_pair(lambda np, a, b: a @ b, shapes, layouts=layouts)


ODD_SHAPES = [
    ((), ()),
    ((), (3, 4)),
    ((3, 4), ()),
    ((12,), (12,)),
    ((0, 4), (4, 3)),
    ((3, 0), (0, 4)),
    ((3, 4), (5, 4)),
    ((3, 4), (4,)),
    ((4,), (4, 4)),
    ((2, 3, 4), (5, 4, 4)),
    ((2, 4, 4), (2, 4)),
    ((2, 3, 4), (4,)),
]


@pytest.mark.parametrize("name", "dot inner vdot matmul vecdot matvec vecmat outer kron".split())
def test_every_rank_and_mismatch(device, name):
    with may_raise(ValueError, at_most=0.85) as errors:
        for shapes in ODD_SHAPES:
            check_pair(lambda np, a, b: getattr(np, name)(a, b), shapes, "DD", raises=errors)


def into(name, shape, dtype="d", layout="C"):
    def program(np, a, b):
        out = operand(np, shape, dtype, layout)
        return getattr(np, name)(a, b, out=out) is out, out

    return program


@pytest.mark.parametrize("name", ["dot", "matmul"])
def test_out(device, name):
    check_pair(into(name, (9, 5)), SHAPES[0])
    for out in ([(9, 5), "D"], [(9, 5), "d", "F"]):
        check_pair(into(name, *out), SHAPES[0], raises=ValueError if name == "dot" else None)
    check_pair(
        into(name, (9, 5), "l"), SHAPES[0], raises=ValueError if name == "dot" else TypeError
    )
    check_pair(into(name, (5, 9)), SHAPES[0], raises=ValueError)
    check_pair(into(name, ()), ((20,), (20,)))


def test_in_place(device):
    def program(np, a, b):
        view = a[:]
        a @= b
        return view

    for shapes in (((9, 6), (6, 6)), ((9,), (9, 9))):
        check_pair(program, shapes)
    for shapes in (((9, 6), (6, 5)), ((9, 9), (9,))):
        check_pair(program, shapes, raises=ValueError)
    check_pair(lambda np, a, b: np.matmul(a, a, a), ((9, 9), ()))


CALLS = {
    "dtype": lambda np, a, b: np.matmul(a, b, dtype="D"),
    "bad-casting": refused(TypeError, lambda np, a, b: np.matmul(a, b, dtype="l")),
    "numbers": lambda np, a, b: (np.dot(2.0, a.astype("f")), np.inner(a, 3), np.vdot(a[0, :1], 2)),
    "order": lambda np, a, b: np.matmul(a, b, order="F"),
    "vecdot-axis": lambda np, a, b: np.vecdot(a, b.T, axis=0, keepdims=True),
    "vecdot-keepdims": lambda np, a, b: np.vecdot(a[0], b[:, 0], keepdims=True),
    "tensordot": lambda np, a, b: [np.tensordot(a, b, axes) for axes in (0, 1, ([0, 1], [1, 0]))],
    "cross": lambda np, a, b: np.cross(a[:, :3], b[:3], axisb=0),
    "linalg.cross": lambda np, a, b: np.linalg.cross(a[:, :3], b[0, :3]),
    "linalg.matmul": lambda np, a, b: np.linalg.matmul(a, b),
    "linalg.outer": lambda np, a, b: np.linalg.outer(a[0], b[0]),
    "linalg.tensordot": lambda np, a, b: np.linalg.tensordot(a, b, axes=1),
    "linalg.vecdot": lambda np, a, b: np.linalg.vecdot(a, b.T),
    "multi_dot": lambda np, a, b: [np.linalg.multi_dot(m) for m in ([a, b, a], [b[0], a, b, a])],
    "matrix_power": lambda np, a, b: [np.linalg.matrix_power(a @ b, n) for n in (-1, 0, 1, 5)],
    "cov": lambda np, a, b: (np.cov(a), np.cov(a, b.T, rowvar=False, ddof=0)),
    "corrcoef": lambda np, a, b: (np.corrcoef(a), np.corrcoef(a[0], b[:, 1])),
}


@pytest.mark.parametrize("name", CALLS)
def test_calls(device, name):
    check_pair(CALLS[name], ((6, 14), (14, 6)), raises=error_of(CALLS[name]))


def test_products_leave_the_data_on_the_device(device):
    a, b = operand(duarray, (40, 30)) + 0, operand(duarray, (40,)) + 0
    duarray.synchronize()
    with duarray.profile() as seen:
        results = a.T @ b, a[5:, 3:].T @ a[5:, :7], duarray.einsum("ij,ik->jk", a, a)
    assert (seen.kernels, seen.bytes_to_host, seen.bytes_to_device) == (len(results), 0, 0)


@pytest.mark.parametrize("dtype", "fd")
def test_repeated_vector_products_see_new_values(mode, dtype):
    def program(np, a, b):
        totals = []
        for _ in range(3):
            a += b
            totals += np.dot(a, b), np.dot(a, a), (a - b) @ b, np.vdot(b, a), np.linalg.norm(a - 1)
        return totals

    check_pair(program, ((40,), (40,)), dtype * 2, ("C", "reversed"))


def test_products_agree_wherever_they_run(mode):
    check_pair(lambda np, a, b: (a @ b, np.dot(a[0], b[:, 0]), np.inner(a, a)), SHAPES[0])
    check_pair(lambda np, a, b: np.einsum("ij,jk", a, b), SHAPES[0])
    check_pair(lambda np, a, b: np.einsum("i,j,j", a, b, b), ((3,), (4,)))
    check_pair(lambda np, a, b: np.einsum("ii,j->ij", a, b), ((2, 2), (7,)))


EINSUMS = [
    ("ij,jk->ik", (5, 6), (6, 7)),
    ("ij,jk->ki", (5, 6), (6, 7)),
    ("ij,ij", (5, 6), (5, 6)),
    ("ij,ij->i", (5, 6), (1, 6)),
    ("i,j", (5,), (6,)),
    ("ii", (5, 5)),
    ("iij->j", (5, 5, 3)),
    ("ij->i", (9, 1)),
    ("...ij,...jk", (2, 1, 5, 6), (3, 6, 4)),
    ("bhqd,bhkd->bhqk", (2, 3, 5, 6), (2, 3, 4, 6)),
    ("aij,jk->k", (2, 5, 6), (6, 7)),
    ("ij,jk,kl->il", (5, 6), (6, 7), (7, 3)),
    ("i,ij,j", (5,), (5, 6), (6,)),
    (",iB->Bi", (), (5, 6)),
    ("ij,jk", (5, 0), (0, 7)),
]
BAD_EINSUMS = [
    ("ij,jk", (5, 6), (5, 7)),
    ("ij->ii", (5, 5)),
    ("ii", (1, 9)),
    ("...i->i", (5, 5)),
    ("ijk", (5, 5)),
    ("i...jk", (5, 5)),
    ("i$", (5, 5)),
]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("case", EINSUMS + BAD_EINSUMS, ids=lambda case: case[0])
def test_einsum(device, case, optimize):
    def program(np):
        arrays = [operand(np, shape, seed=seed) for seed, shape in enumerate(case[1:])]
        return np.einsum(case[0], *arrays, optimize=optimize)

    is_bad = case in BAD_EINSUMS and not (optimize and case[0] == "...i->i")  # which then sums
    check(program, rtol=1e-12, raises=ValueError if is_bad else None)


@given(data=st.data())
def test_random_einsums(device, data):
    extents = dict(zip("abcd", data.draw(st.permutations([1, 2, 3, 5])), strict=True))
    terms = data.draw(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=3))
    labels = data.draw(st.permutations(sorted(set("".join(terms)))))
    output = "".join(labels[: data.draw(st.integers(0, len(labels)))])
    dtype, layout = data.draw(st.sampled_from("?bld")), data.draw(st.sampled_from(LAYOUTS))

    def program(np):
        arrays = [operand(np, [extents[c] for c in term], dtype, layout) for term in terms]
        return np.einsum(f"{','.join(terms)}->{output}", *arrays)

    check(program, rtol=tolerance(dtype))


def test_einsum_options(device):
    def in_out(np, a, b):
        out = operand(np, (9, 5), "D", "F")
        return np.einsum("ij,jk", a, b, out=out) is out, out

    for program in (
        in_out,
        lambda np, a, b: np.einsum(a, [0, 27], b, [27, ...], [..., 0]),
        lambda np, a, b: np.einsum("ij,jk", a, b, dtype="D", order="F"),
        refused(TypeError, lambda np, a, b: np.einsum("ij,jk", a, b, dtype="f")),
        lambda np, a, b: np.einsum("ij,jk", 9 * a, 9 * b, dtype="l", casting="unsafe"),
        lambda np, a, b: np.einsum_path("ij,jk,lj", a, b, a),
    ):
        check_pair(program, SHAPES[0], raises=error_of(program))


def test_einsum_gives_writeable_views(device):
    def program(np):
        a = operand(np, (4, 4, 3))
        np.einsum("iij->ji", a)[...] = 7
        return a, np.einsum("ijk->kji", a).base is a

    check(program)


def test_a_batch_of_products_in_64_dimensions(device):
    check(lambda np: (x := np.arange(256.0).reshape((2, 1, 1, 1, 1, 1, 1, 1) * 8)) @ x)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("shape", [(60_000, 9), (9, 60_000), (800, 700), (130, 4099)], ids=str)
def test_a_large_matrix_times_a_vector(mode, shape, dtype):
    rng = numpy.random.default_rng(0)
    inputs = [rng.integers(1, 4, size).astype(dtype) for size in (shape, *shape)]

    def program(np):
        a, u, v = map(np.array, inputs)
        return [
            (a @ v, u @ a, a.T.dot(u), a[::-1, 1:] @ v[1:], a.ravel() @ a.ravel()) for _ in "ab"
        ]

    check(program)


def test_a_missing_cuda_library_falls_back(monkeypatch):
    with running("cuda"):
        from duarray_cupy._routines.table import ROUTINES

        monkeypatch.setitem(ROUTINES, "matmul", lambda *args: __import__("no_such_cuda_library"))
        with duarray.profile() as profile:
            check(lambda np: np.ones((20, 20), int) @ np.ones((20, 20), int))
    assert profile.fallbacks


def test_short_products_wait_on_the_tape_for_their_operands_as_they_were(device):
    def program(np):
        w = np.array(numpy.arange(36.0).reshape(6, 6) % 4)
        h, results = np.ones((5, 6)), []
        for _ in range(4):
            h = (h @ w + 1) % 5
            results.append(w.T[1:] @ h.T)
            w[1:] += h
        assert np is numpy or len(tape.entries) > 20
        return h, results

    check(program)


def test_a_batch_of_matrices_times_a_batch_of_vectors(device):
    a = numpy.arange(7 * 30 * 20).reshape(7, 30, 20) % 5.0
    check(lambda np: ((x := np.array(a)) @ x[:, 0, :, None], x[:, None, :, 0] @ x))


@pytest.mark.parametrize("shape", [(4097, 20), (8193, 3)], ids=str)
def test_infinity_times_zero_in_the_last_term_of_a_sum(backend, shape):
    matrix, vector = numpy.ones(shape), numpy.ones((shape[0], 1))
    matrix[-1, -1], vector[-1] = numpy.inf, 0
    check(lambda np: (np.array(matrix) * np.array(vector)).sum(axis=0))


LONG_SUMS = {
    "rows backwards": lambda a, b: (a.reshape(-1, 4000)[:, ::-1] * b[0, :4000]).sum(-1),
    "rows with gaps": lambda a, b: (a.reshape(-1, 8000)[:, ::2] * b[0, :4000]).sum(-1),
    "all pairs": lambda a, b: (a[:, None] * b).sum(-1),
    "all pairs with gaps": lambda a, b: (a[:, None, ::2] * b[:, ::2]).sum(-1),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_a_sum_of_products_on_the_host_keeps_no_long_running_total(host, name):
    a, b = numpy.full((3, 2_000_000), 0.1, "f4"), numpy.full((2, 2_000_000), 1.1, "f4")
    got = duarray.asnumpy(LONG_SUMS[name](duarray.array(a), duarray.array(b)))
    exact = LONG_SUMS[name](a.astype(float), b.astype(float))
    numpy.testing.assert_allclose(got, exact, rtol=1e-5)


def test_a_middling_dot_on_the_host_is_numpys_own(host):
    def program(np):
        a, b = np.array(numpy.full((2, 400_000), 0.1, "f4"))[:, ::2], np.full(200_000, 1.1, "f4")
        duarray.synchronize()
        return np.dot(a, b), a.dot(b)

    check(program)
