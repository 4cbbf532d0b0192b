"""Factorizations. Vectors whose sign is open are checked by what they rebuild."""

import numpy
import pytest
from numpy.linalg import LinAlgError

import duarray
from matrices import LAYOUTS, laid_out, operand, tolerance, values
from oracle import check

SQUARES = [(1, 1), (9, 9), (5, 4, 4), (2, 3, 3, 3), (2, 40, 40)]
RECTANGLES = [*SQUARES, (12, 5), (5, 12), (3, 7, 4), (3, 4, 7), (2, 50, 34), (34, 50)]


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def well_conditioned(shape, dtype):
    """Rolled, so that elimination has to swap rows."""
    return numpy.roll(values(shape, dtype) + shape[-1] * numpy.eye(shape[-1], dtype=dtype), 1, -2)


def check_each(function, matrices, layouts=("C",), **options):
    for real in matrices:
        for layout in layouts:

            def program(np, real=real, layout=layout):
                return function(np, laid_out(np, real, layout))

            check(program, rtol=tolerance(real.dtype, "d"), **options)


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("name", ["inv", "slogdet"])
def test_elimination(device, name, dtype):
    matrices = [well_conditioned(shape, dtype) for shape in SQUARES]
    check_each(lambda np, a: getattr(np.linalg, name)(a), matrices, ("C", "F"))


@pytest.mark.parametrize("dtype", "fdD")
def test_det(device, dtype):
    matrices = [well_conditioned(shape, dtype) for shape in SQUARES[:-1]]
    check_each(lambda np, a: np.linalg.det(a), matrices, LAYOUTS)


def test_det_of_singular_and_integer_matrices(device):
    matrices = [numpy.ones((4, 4)), numpy.ones((3, 2, 2), bool), numpy.diag([2, -3, 4])]
    check_each(lambda np, a: (np.linalg.det(a), np.linalg.slogdet(a)), matrices)


MISMATCHED = [((9, 9), (8,)), ((9, 9), ()), ((2, 4, 4), (3, 4, 1))]


@pytest.mark.parametrize(
    "shapes",
    [
        ((9, 9), (9,)),
        ((9, 9), (9, 3)),
        ((9, 9), (2, 9, 3)),
        ((5, 4, 4), (4,)),
        ((2, 1, 4, 4), (3, 4, 2)),
        ((2, 260, 260), (2, 260, 2)),
        ((9, 9), (9, 0)),
        *MISMATCHED,
    ],
    ids=str,
)
def test_solve(device, shapes):
    for dtype in "dD":
        check_each(
            lambda np, a: np.linalg.solve(a, operand(np, shapes[1], "f", "reversed")),
            [well_conditioned(shapes[0], dtype)],
            raises=ValueError if shapes in MISMATCHED else None,
        )


@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle(device, dtype, upper):
    matrices = [well_conditioned(shape, dtype) for shape in SQUARES]
    triangle = numpy.triu if upper else numpy.tril
    matrices = [triangle(a @ adjoint(a)) for a in matrices]
    check_each(lambda np, a: np.linalg.cholesky(a, upper=upper), matrices, ("C", "F"))


@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize("mode_name", ["reduced", "complete", "r", "raw"])
def test_qr(device, dtype, mode_name):
    matrices = [values(shape, dtype) for shape in RECTANGLES] + [numpy.eye(4, 3, dtype=dtype)]
    check_each(lambda np, a: np.linalg.qr(a, mode_name), matrices)


@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize("triangle", "LU")
def test_eigh(device, dtype, triangle):
    def program(np, a):
        found = np.linalg.eigh(a, triangle)
        w, v = found.eigenvalues, found.eigenvectors
        return w, v.strides, v * w[..., None, :] @ adjoint(v), np.linalg.eigvalsh(a, UPLO=triangle)

    check_each(program, [values(shape, dtype) for shape in SQUARES])


@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize("full", [False, True])
def test_svd(device, dtype, full):
    def program(np, a):
        found = np.linalg.svd(a, full)
        u, s, vh, k = found.U, found.S, found.Vh, min(a.shape[-2:])
        rebuilt = u[..., :k] * s[..., None, :] @ vh[..., :k, :]
        return s, u.strides, vh.strides, rebuilt, adjoint(u) @ u, vh @ adjoint(vh)

    deficient = [numpy.ones((3, 5, 4), dtype), numpy.zeros((2, 3, 3), dtype)]
    matrices = [values(shape, dtype) for shape in RECTANGLES] + deficient
    check_each(program, matrices)
    check_each(lambda np, a: np.linalg.svdvals(a), matrices)


def test_hermitian_svd(device):
    a = values((6, 6))
    check_each(lambda np, a: np.linalg.svd(a, hermitian=True).S, [a + a.T])


@pytest.mark.parametrize("dtype", "fdD")
def test_lstsq(device, dtype):
    matrices = [values((12, 5), dtype), values((12, 20), dtype), numpy.ones((12, 3), dtype)]
    for shape in ((12,), (12, 2)):
        check_each(lambda np, a, shape=shape: np.linalg.lstsq(a, operand(np, shape, "f")), matrices)
    check_each(
        lambda np, a: np.linalg.lstsq(a, operand(np, (11,), "f")), matrices, raises=LinAlgError
    )
    check_each(lambda np, a: np.linalg.lstsq(a, a[:, 0], 0.5), matrices[:1])
    check_each(lambda np, a: np.linalg.lstsq(0 * a, a[:, 0]), matrices[:1])
    tall = [values((90, 4), dtype), numpy.ones((90, 3), dtype), numpy.zeros((90, 3), dtype)]
    for shape in ((90,), (90, 3)):
        check_each(lambda np, a, shape=shape: np.linalg.lstsq(a, operand(np, shape, "f")), tall)


def test_lstsq_keeps_a_nan_to_its_own_column(device):
    sides = values((90, 3))
    sides[3, 0] = numpy.nan
    check_each(lambda np, a: np.linalg.lstsq(a, np.array(sides))[0], [values((90, 4))])


@pytest.mark.parametrize("options", [{}, {"full": True}, {"cov": True}])
def test_polyfit_and_polyval_leave_the_data_on_the_device(offloading, options):
    points = numpy.random.default_rng(0).random((2, 30_000))

    def program(np):
        x, y = map(np.array, points)
        if np is duarray:
            np.prefetch(x), np.prefetch(y)
        x += 1
        with duarray.profile() as seen:
            fit = np.polyfit(x, y + x * x, 2, **options)
            curve = np.polyval(fit[0] if options else fit, x)
        assert not seen.fallbacks and seen.bytes_to_host < 1000
        return fit, curve

    check(program, rtol=1e-11)


CALLS = {
    "pinv": lambda np, a: (np.linalg.pinv(a), np.linalg.pinv(a[0], rtol=0.5)),
    "matrix_rank": lambda np, a: (np.linalg.matrix_rank(a), np.linalg.matrix_rank(a[0], 1.0)),
    "norm": lambda np, a: [np.linalg.norm(a, p, 1) for p in (None, 0, 1, 3, np.inf, -np.inf)],
    "norm-all": lambda np, a: (np.linalg.norm(a), np.linalg.norm(a[0], keepdims=True)),
    "vector_norm": lambda np, a: np.linalg.vector_norm(a, axis=(0, 2), keepdims=True),
    "matrix_norm": lambda np, a: [np.linalg.matrix_norm(a, ord=p) for p in ("fro", "nuc", 2, -1)],
    "trace": lambda np, a: np.linalg.trace(a, offset=1),
    "views": lambda np, a: (np.linalg.diagonal(a), np.linalg.matrix_transpose(a)),
    "tensorsolve": lambda np, a: np.linalg.tensorsolve(a, a[..., 0] + 1),
    "tensorinv": lambda np, a: np.linalg.tensorinv(a),
}


@pytest.mark.parametrize("name", CALLS)
def test_calls(device, name):
    check_each(CALLS[name], [well_conditioned((6, 6), dtype).reshape(2, 3, 6) for dtype in "dD"])


NAMES = "inv det slogdet cholesky qr eigvalsh svdvals".split()
UNFIT = {
    "singular": numpy.ones((4, 4)),
    "one-singular": numpy.array([numpy.eye(3), numpy.zeros((3, 3))]),
    "indefinite": numpy.diag([1.0, -2, 3]),
    "nearly-singular": numpy.diag([1.0, 1e-30, 3]),
    "nan": numpy.full((3, 3), numpy.nan),
    "float16": numpy.eye(3, dtype="e"),
    "vector": numpy.ones(9),
    "empty": numpy.ones((2, 0, 0)),
    "wide": numpy.eye(3, 4),
}
REFUSED_BY = {
    "singular": ["inv", "cholesky", "solve"],
    "one-singular": ["inv", "cholesky", "solve"],
    "indefinite": ["cholesky"],
    "nan": ["eigvalsh", "svdvals"],
    "float16": [*NAMES, "solve"],
    "vector": [*NAMES, "solve"],
    "wide": ["inv", "det", "slogdet", "cholesky", "eigvalsh", "solve"],
}


@pytest.mark.parametrize("kind", UNFIT)
def test_unfit_matrices(device, kind):
    errors = dict.fromkeys(
        REFUSED_BY.get(kind, ()), TypeError if kind == "float16" else LinAlgError
    )
    for name in NAMES:
        if name != "qr" or "singular" not in kind:  # whose factors are then not unique
            check_each(
                lambda np, a, name=name: getattr(np.linalg, name)(a),
                [UNFIT[kind]],
                raises=errors.get(name),
            )
    check_each(lambda np, a: np.linalg.solve(a, a), [UNFIT[kind]], raises=errors.get("solve"))


def test_factorizations_leave_the_data_on_the_device(device):
    a = duarray.array(well_conditioned((9, 9), "d"))
    a = a @ a.T
    with duarray.profile() as seen:
        results = [getattr(duarray.linalg, name)(a[None]) for name in NAMES]
    assert (seen.kernels, seen.bytes_to_host, seen.fallbacks) == (len(results), 0, {})


def test_results_agree_wherever_they_run(mode):
    def program(np, a):
        return np.linalg.solve(a, a[0]), np.linalg.det(a), np.linalg.lstsq(a[:, :4], a[:, 5])

    check_each(program, [well_conditioned((9, 9), "d")])


def test_small_auto_matrices_get_numpys_own_vectors(offloading):
    tall = operand(duarray, (40, 2))
    duarray.prefetch(tall)
    gram = tall.T @ tall
    vectors = duarray.linalg.eigh(gram).eigenvectors
    assert vectors.sync_state is duarray.SyncState.HOST
    assert vectors.tolist() == numpy.linalg.eigh(duarray.asnumpy(gram)).eigenvectors.tolist()


def test_norms_with_kept_axes_are_our_arrays(device):
    x = operand(duarray, (4, 4))
    for name in ("norm", "vector_norm", "matrix_norm"):
        result = getattr(duarray.linalg, name)(x, keepdims=True)
        assert (type(result), result.device) == (duarray.duarray, x.device)
