"""Calls of SciPy's functions. Each takes `scipy` or `duarray.scipy`, and a `Data`."""

import numpy

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")
SAMPLING_MODES = ("constant", "grid-constant", "nearest", "mirror", "reflect", "grid-wrap")


class Data:
    def __init__(self, np):
        self.np, rng = np, numpy.random.default_rng(0)
        self.image = np.array(rng.random((23, 30))) * 2
        self.volume = np.array(rng.normal(size=(9, 8, 10)).astype("f"))
        self.line = np.array(rng.normal(size=300))
        self.bytes = (self.image * 100).astype("u1")
        self.cells = (self.image > 1).astype(int)
        self.mask = self.image > 0.7
        self.taps = np.array(rng.normal(size=(4, 5)))
        self.waves = self.image + 1j * self.image[::-1]
        self.square = np.array(rng.normal(size=(23, 23))) + 12 * np.eye(23)
        self.definite = self.square @ self.square.T
        self.bands = np.array(rng.normal(size=(4, 23)) + [[0], [8], [0], [0]])
        self.sides = np.array(rng.normal(size=(23, 70)))
        self.points = np.array(rng.uniform(-3, 32, (2, 50)))
        self.spoilt = np.where(self.image > 1.9, np.nan, self.image)


def each(module, names, arguments):
    """The same arguments for each of several functions."""

    def call(name, label):
        def run(s, d):
            function = s
            for part in f"{module}.{name}".split("."):
                function = getattr(function, part)
            *args, options = arguments[label](d)
            return function(*args, **options)

        return run

    return {f"{module}.{n} {label}": call(n, label) for n in names.split() for label in arguments}


def by_mode(arguments, modes=MODES, key="mode"):
    return {mode: lambda d, mode=mode: (*arguments(d), {key: mode}) for mode in modes}


CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 1]]
ON_THE_DEVICE = {
    **each("ndimage", "convolve correlate", by_mode(lambda d: (d.image, d.taps))),
    **each(
        "ndimage",
        "convolve correlate",
        {
            "integers": lambda d: (d.cells, CROSS, {"mode": "wrap"}),
            "origin": lambda d: (d.image.T, d.taps, {"origin": (1, -2)}),
            "cval": lambda d: (d.image.astype("f"), d.taps, None, "constant", 1.5, {}),
        },
    ),
    **each(
        "ndimage", "convolve1d correlate1d", {"axis": lambda d: (d.volume, d.taps[:, 0], 1, {})}
    ),
    **each("ndimage", "laplace prewitt sobel uniform_filter", by_mode(lambda d: (d.image,))),
    **each(
        "ndimage", "uniform_filter1d gaussian_filter1d", {"axis": lambda d: (d.volume, 4, 0, {})}
    ),
    **each(
        "ndimage",
        "gaussian_filter gaussian_gradient_magnitude gaussian_laplace",
        {**by_mode(lambda d: (d.image, 1.5)), "sigmas": lambda d: (d.volume, (1, 3, 0.5), {})},
    ),
    "ndimage.gaussian_filter of colours": lambda s, d: s.ndimage.gaussian_filter(
        d.volume, (2, 2, 0)
    ),
    "ndimage.gaussian_filter order": lambda s, d: s.ndimage.gaussian_filter(d.image, 2, (0, 1)),
    **each(
        "ndimage",
        "maximum_filter minimum_filter median_filter grey_closing grey_dilation grey_erosion "
        "grey_opening",
        {
            "size": lambda d: (d.bytes, (3, 4), {}),
            "footprint": lambda d: (d.image, {"footprint": CROSS, "mode": "constant", "cval": 1}),
            "mask": lambda d: (d.mask[::-1], 3, {"mode": "wrap"}),
        },
    ),
    **each("ndimage", "maximum_filter1d minimum_filter1d", {"size": lambda d: (d.volume, 4, {})}),
    **each("ndimage", "rank_filter percentile_filter", {"rank": lambda d: (d.volume, -20, 3, {})}),
    **each(
        "ndimage",
        "binary_closing binary_dilation binary_erosion binary_opening",
        {
            "plain": lambda d: (d.mask, {}),
            "structure": lambda d: (d.cells, d.np.ones((2, 3)), {"border_value": 1}),
            "repeated": lambda d: (d.image.T > 0.1, CROSS, 2, {}),
        },
    ),
    "ndimage.laplace into an array": lambda s, d: [
        (out := d.sides * 0),
        s.ndimage.laplace(d.image, out[:, 9:39]),
    ],
    "ndimage.binary_fill_holes": lambda s, d: s.ndimage.binary_fill_holes(d.mask),
    "ndimage.binary_fill_holes line": lambda s, d: s.ndimage.binary_fill_holes(d.line > 0),
    "ndimage.gaussian_filter NaN": lambda s, d: s.ndimage.gaussian_filter(d.spoilt, 0.3),
    "ndimage.shift long": lambda s, d: s.ndimage.shift(d.np.tile(d.line, 140), 0.5),
    **each(
        "ndimage",
        "binary_closing binary_dilation binary_erosion binary_opening binary_fill_holes",
        {
            "origin of 0": lambda d: (d.mask, {"origin": (0, 0)}),
        },
    ),
    "ndimage.binary_fill_holes into an array": lambda s, d: [
        (out := ~d.mask),
        s.ndimage.binary_fill_holes(d.mask, output=out),
    ],
    "ndimage.gaussian_filter sigmas of other types": lambda s, d: [
        s.ndimage.gaussian_filter(d.image, sigma)
        for sigma in ([numpy.float32(2.5)] * 2, 2.5, numpy.float32(1.1), [numpy.array(3), True])
    ],
    "ndimage.sobel along True": lambda s, d: s.ndimage.sobel(d.image, True),
    "ndimage.uniform_filter range": lambda s, d: s.ndimage.uniform_filter(d.image, range(2, 4)),
    "ndimage.label": lambda s, d: s.ndimage.label(d.cells),
    "ndimage.label diagonals": lambda s, d: s.ndimage.label(d.volume > 1, d.np.ones((3, 3, 3))),
    **each("ndimage", "map_coordinates", by_mode(lambda d: (d.image, d.points), SAMPLING_MODES)),
    **each(
        "ndimage",
        "shift zoom rotate",
        {
            **by_mode(lambda d: (d.image, 1.7), SAMPLING_MODES),
            "nearest bytes": lambda d: (d.bytes, 2.5, {"order": 0}),
            "linear": lambda d: (d.image.astype("f"), 3, {"order": 1, "cval": numpy.nan}),
        },
    ),
    "ndimage.zoom grid": lambda s, d: s.ndimage.zoom(
        d.volume, (2, 1, 0.6), mode="nearest", grid_mode=1
    ),
    **each("ndimage", "rotate", {str(a): lambda d, a=a: (d.image, a, {}) for a in (30, 90, -135)}),
    **each(
        "ndimage",
        "affine_transform",
        {
            "offset": lambda d: (
                d.image,
                [[0.9, 0.1], [-0.2, 1.1]],
                (0.3, 1),
                (25, 9),
                {"order": 0},
            ),
            "homogeneous": lambda d: (d.image, [[1, 0.1, 2], [0.3, 0.7, -1], [0, 0, 1]], {}),
        },
    ),
    **each(
        "signal",
        "fftconvolve oaconvolve convolve correlate convolve2d correlate2d",
        {
            **by_mode(lambda d: (d.image, d.taps), ("full", "same", "valid")),
            "integers": lambda d: (d.cells, CROSS, "same", {}),
            "singles": lambda d: (d.volume[0], d.volume[1, :3, :2], "same", {}),
        },
    ),
    **each(
        "signal",
        "convolve2d correlate2d",
        by_mode(lambda d: (d.image, d.taps, "same"), ("wrap", "symm"), "boundary")
        | {"full symm": lambda d: (d.bytes, d.bytes[:2, :3], "full", "symm", {})},
    ),
    **each(
        "signal",
        "fftconvolve convolve correlate",
        {"complex": lambda d: (d.waves[:4, :4], d.waves, "valid", {})},
    ),
    **each(
        "signal",
        "convolve correlate",
        {
            "by fft": lambda d: (d.line[:50], d.line, "same", "fft", {}),
            "line": lambda d: (d.line, d.line[:8], "same", {}),
        },
    ),
    "signal.stft of NumPy's integers": lambda s, d: s.signal.stft(
        d.line, nperseg=numpy.int64(64), noverlap=numpy.int16(9)
    ),
    "ndimage.shift into NaN": lambda s, d: s.ndimage.shift(
        d.image, 2.5, order=numpy.uint8(3), cval=float("nan")
    ),
    "sparse repeated entries": lambda s, d: (
        s.sparse.coo_array((numpy.full(3, 200, "u1"), ([0, 0, 1], [1, 1, 0])), (2, 300)) @ d.line
    ),
    "signal.fftconvolve axes": lambda s, d: s.signal.fftconvolve(d.image, d.taps[:1], "same", 1),
    **each(
        "signal",
        "stft",
        {
            "plain": lambda d: (d.line, 8000, {"nperseg": 64}),
            "odd": lambda d: (
                d.line.astype("f"),
                2,
                ("tukey", 0.3),
                31,
                20,
                40,
                {"scaling": "psd"},
            ),
            "columns": lambda d: (d.image, {"nperseg": 8, "axis": 0, "boundary": "even"}),
            "both sides": lambda d: (
                d.waves,
                1,
                "hann",
                9,
                None,
                None,
                False,
                False,
                None,
                False,
                {},
            ),
        },
    ),
    **each(
        "fft",
        "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn dct idct dst idst "
        "dctn idctn dstn idstn",
        {
            "plain": lambda d: (d.bytes.T, {}),
            "ortho": lambda d: (d.volume, {"norm": "ortho", "workers": -1}),
        },
    ),
    **each("fft", "fft irfft", {"resized": lambda d: (d.waves, 17, 0, "forward", {})}),
    **each("fft", "rfftn dctn", {"sizes": lambda d: (d.volume, {"s": (5, 12)})}),
    "fft.dct type 3": lambda s, d: s.fft.dct(d.waves, 3, 40, 0),
    **each(
        "special",
        "softmax log_softmax logsumexp",
        {"rows": lambda d: (d.image * 400, 1, {}), "all": lambda d: (d.volume, {})},
    ),
    **each(
        "spatial.distance",
        "cdist",
        by_mode(
            lambda d: (d.image[:, :5], d.taps),
            ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"),
            "metric",
        )
        | {"bytes": lambda d: (d.bytes, d.bytes[:9], {})},
    ),
    **each(
        "interpolate",
        "interpn",
        {
            f"{method} {fill}": lambda d, method=method, fill=fill: (
                (d.np.arange(23), d.np.linspace(0, 5, 30) ** 2),
                d.image if fill else d.image.astype("f"),
                d.points.T if fill else (d.points[0, :, None], d.points[1]),
                *(method, False, fill, {}),
            )
            for method in ("linear", "nearest")
            for fill in (numpy.nan, None, 0)
        }
        | {"line": lambda d: ([d.np.arange(300)], d.line, d.image.ravel() * 99, {})},
    ),
    **each(
        "linalg",
        "solve solve_triangular",
        {
            "vector": lambda d: (d.square, d.line[:23], {}),
            "complex": lambda d: (d.square.astype("f"), d.waves, {}),
        },
    ),
    "linalg.solve definite": lambda s, d: s.linalg.solve(d.definite, d.sides, assume_a="pos"),
    **each("linalg", "inv cholesky", {"plain": lambda d: (d.definite, {})}),
    "linalg.solve_triangular lower": lambda s, d: s.linalg.solve_triangular(
        d.square / 9, d.sides, "T", True, True
    ),
    "linalg.cho_solve": lambda s, d: s.linalg.cho_solve((d.square + 1j, True), d.sides),
    "linalg.lu_solve": lambda s, d: s.linalg.lu_solve(
        (d.square, numpy.arange(23).clip(5)), d.sides
    ),
    "linalg.solve_banded": lambda s, d: s.linalg.solve_banded((2, 1), d.bands, d.sides),
    "linalg.solveh_banded": lambda s, d: s.linalg.solveh_banded(d.bands[1:], d.sides, lower=True),
    **{
        f"sparse {name}": lambda s, d, name=name: [
            getattr(s.sparse, name)(numpy.triu(numpy.arange(690.0).reshape(30, 23) % 7)) @ x
            for x in (d.line[:23], d.waves, d.bytes.T[:23])
        ]
        for name in ("csr_array", "csc_matrix", "coo_array", "dia_array")
    },
}

DECLINED = {
    **each(
        "ndimage",
        "uniform_filter median_filter zoom",
        {
            "NaN": lambda d: (d.spoilt, 3, {}),
            "output": lambda d: (d.image, 3, {"output": "f"}),
            "long integers": lambda d: (d.cells << 60, 3, {}),
        },
    ),
    "a blur of integers": lambda s, d: s.ndimage.gaussian_laplace(d.cells, 3),
    "folding at order 0": lambda s, d: s.ndimage.shift(d.line, 1.5, order=0, mode="mirror"),
    "an origin on an idle axis": lambda s, d: s.ndimage.maximum_filter(d.image, (1, 4), origin=-1),
    "a short reflection": lambda s, d: s.ndimage.shift(d.volume, 0.5, mode="reflect"),
    "a small valid part": lambda s, d: s.signal.correlate2d(d.image, d.image[1:], "valid"),
    "long integers": lambda s, d: s.signal.convolve(*[d.np.tile(d.cells.ravel(), 2)] * 2),
    "sobel of a mask": lambda s, d: s.ndimage.sobel(d.mask),
    "a wide Gaussian": lambda s, d: s.ndimage.gaussian_filter1d(d.line, 2000),
    "a long window": lambda s, d: s.ndimage.maximum_filter1d(d.line, 2000),
    "tiny weights": lambda s, d: s.ndimage.correlate(d.image, d.taps * 1e-17),
    "sums that overflow": lambda s, d: s.ndimage.convolve(d.cells << 60, CROSS),
    "a structure with heights": lambda s, d: s.ndimage.grey_erosion(d.image, structure=d.taps),
    "a fill value": lambda s, d: s.signal.convolve2d(d.image, d.taps, fillvalue=2),
    "a transposed solve": lambda s, d: s.linalg.solve(d.square, d.image, transposed=True),
    "type 1": lambda s, d: s.fft.dct(d.image, 1),
    "minkowski": lambda s, d: s.spatial.distance.cdist(d.image, d.image, "minkowski", p=3),
    "cubic": lambda s, d: s.interpolate.interpn([range(300)], d.line, d.image.ravel(), "cubic"),
    "no implementation": lambda s, d: s.signal.lfilter([1, 2], [1, 0.5], d.line),
    "a ufunc with no row": lambda s, d: s.special.j0(d.line),
    "a named tuple": lambda s, d: s.stats.describe(d.image)[2:],
}

REFUSED = {
    "mode": (RuntimeError, lambda s, d: s.ndimage.sobel(d.image, mode="odd")),
    "origin": (ValueError, lambda s, d: s.ndimage.correlate(d.image, d.taps, origin=9)),
    "no size": (RuntimeError, lambda s, d: s.ndimage.median_filter(d.image)),
    "structure": (ValueError, lambda s, d: s.ndimage.label(d.mask, d.taps)),
    "keyword": (TypeError, lambda s, d: s.ndimage.laplace(d.image, colour=1)),
    "no mode": (RuntimeError, lambda s, d: s.ndimage.sobel(d.image, mode=None)),
    "workers": (ValueError, lambda s, d: s.fft.dct(d.image, workers=0)),
    "order": (RuntimeError, lambda s, d: s.ndimage.zoom(d.image, 2, order=9)),
    "ranks": (ValueError, lambda s, d: s.signal.fftconvolve(d.image, d.line)),
    "valid": (ValueError, lambda s, d: s.signal.fftconvolve(d.image, d.sides[:2], "valid")),
    "length": (ValueError, lambda s, d: s.fft.fft(d.line, 0)),
    "complex": (TypeError, lambda s, d: s.fft.rfft(d.waves)),
    "columns": (ValueError, lambda s, d: s.spatial.distance.cdist(d.image, d.taps)),
    "bounds": (ValueError, lambda s, d: s.interpolate.interpn([range(300)], d.line, -d.image[0])),
    "singular": (numpy.linalg.LinAlgError, lambda s, d: s.linalg.solve(d.square * 0, d.sides)),
    "zero pivot": (
        numpy.linalg.LinAlgError,
        lambda s, d: s.linalg.solve_triangular(d.square * 0, d.sides),
    ),
    "not finite": (ValueError, lambda s, d: s.linalg.solve(d.square, d.spoilt)),
    "bands": (ValueError, lambda s, d: s.linalg.solve_banded((1, 1), d.bands, d.sides)),
    "sparse": (ValueError, lambda s, d: s.sparse.eye_array(9).tocsr() @ d.line),
}
