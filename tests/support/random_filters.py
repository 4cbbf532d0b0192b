"""Random calls of `ndimage`: every option that a device takes, on arrays of awkward shapes."""

import numpy

import duarray
from duarray._scipy.filters import ROUNDS_EACH_STEP
from scipy_calls import MODES, SAMPLING_MODES
from scipy_checks import compare

EXTENTS = (1, 2, 3, 5, 8, 13, 26, 31)


class Call:
    def __init__(self, seed):
        self.rng = numpy.random.default_rng(seed)
        self.rank = self.pick(1, 2, 2, 2, 3, 3, 4)
        self.shape = tuple(
            [self.pick(*EXTENTS[: 10 - self.rank - 2 * (self.rank > 3)]) for _ in self.axes()]
        )

    def axes(self):
        return range(self.rank)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def image(self, dtypes):
        dtype = numpy.dtype(self.pick(*dtypes))
        values = self.rng.normal(size=self.shape) * 4
        if dtype.kind == "b":
            return values > self.pick(-5, -2, 0, 3)
        return (abs(values) if dtype.kind == "u" else values).astype(dtype)

    def spoilt(self):
        image = self.image("dd" + "f")
        image.flat[self.rng.integers(image.size)] = self.pick(0, 0, numpy.nan, numpy.inf)
        return image

    def edge(self):
        return {"mode": self.pick(*MODES), "cval": self.pick(0, 0, 1)}

    def sizes(self):
        return [self.pick(*range(1, min(n, 5) + 1)) for n in self.shape]

    def origin(self, size):
        return int(self.rng.integers(-(size // 2), (size + 1) // 2)) * self.pick(0, 1)

    def axis(self):
        return self.pick(*range(-self.rank, self.rank))

    def footprint(self):
        footprint = self.rng.random(self.sizes()) < self.pick(0.6, 1)
        footprint[tuple([n // 2 for n in footprint.shape])] = True
        return footprint

    def window(self):
        if self.pick(False, True):
            sizes = self.pick(self.sizes(), [self.pick(1, 2, 3, 4, 9) for _ in self.axes()])
            return {"size": sizes, "origin": list(map(self.origin, sizes)), **self.edge()}
        footprint = self.footprint()
        return {
            "footprint": footprint,
            "origin": list(map(self.origin, footprint.shape)),
            **self.edge(),
        }

    def line(self):
        size = self.pick(1, 2, 3, 6, 7, 40)
        return size, {"axis": self.axis(), "origin": self.origin(size), **self.edge()}


def weighted(c):
    weights = c.rng.integers(-3, 4, c.sizes())
    image = c.pick(c.spoilt(), c.image("Bhil"))
    options = {"weights": weights, "origin": list(map(c.origin, weights.shape)), **c.edge()}
    return c.pick("convolve", "correlate"), image, options


def weighted_line(c):
    size, options = c.line()
    weights = c.rng.normal(size=size)
    options["weights"] = weights + c.pick(-1, 0, 1) * weights[::-1]
    return c.pick("convolve1d", "correlate1d"), c.pick(c.spoilt(), c.image("Bl")), options


def slope(c):
    name = c.pick("sobel", "prewitt", "laplace")
    image = c.pick(c.spoilt(), c.image("bBHi") * 7)
    return name, image, c.edge() | ({} if name == "laplace" else {"axis": c.axis()})


def gaussian(c):
    sigmas = [c.pick(0, 0.1, 0.7, 2, 6) for _ in c.axes()]
    options = c.edge() | c.pick({}, {"truncate": 1.5}, {"radius": 2})
    name = c.pick("filter", "filter1d", "laplace", "gradient_magnitude")
    options["sigma"] = sigmas[0] + 0.2 if name == "filter1d" else c.pick(sigmas, sigmas[0])
    if name == "filter1d":
        options |= {"axis": c.axis(), "order": c.pick(0, 1, 2, 3)}
    elif name == "filter":
        if c.pick(False, True):
            return "gaussian_filter", c.image("Bhl") // 9 * 50, options  # with flat regions
        options["order"] = [c.pick(0, 0, 1, 2) for _ in c.axes()]
    return f"gaussian_{name}", c.spoilt(), options


def uniform(c):
    size, options = c.line()
    if c.pick(False, True):
        return "uniform_filter1d", c.image("df") + 20, {"size": size, **options}
    del options["axis"]
    return "uniform_filter", c.image("df") + 20, {"size": size, **options}


def extreme(c):
    if c.pick(True, False, False):
        size, options = c.line()
        name = c.pick("minimum_filter1d", "maximum_filter1d")
        return name, c.image("dB?"), {"size": size, **options}
    greys = [f"grey_{name}" for name in ("erosion", "dilation", "opening", "closing")]
    return c.pick("minimum_filter", "maximum_filter", *greys), c.image("dB?"), c.window()


def ranked(c):
    name, more = c.pick(
        ("median_filter", {}),
        ("rank_filter", {"rank": c.pick(0, -1)}),
        ("percentile_filter", {"percentile": c.pick(0, 10, 37.5, -20, 100)}),
    )
    return name, c.image("dB"), c.window() | more


def binary(c):
    options = {"iterations": c.pick(1, 1, 2, 40, 0), "border_value": c.pick(0, 1)}
    options |= c.pick({}, {"structure": c.footprint()}) | c.pick({}, {"brute_force": True})
    name = c.pick("erosion", "dilation", "opening", "closing")
    return f"binary_{name}", c.image("??B"), options


def regions(c):
    structure = c.rng.random((3,) * c.rank) < 0.4
    options = c.pick({}, {"structure": structure | numpy.flip(structure)})
    return c.pick(("label", c.image("??B"), options), ("binary_fill_holes", c.image("?"), {}))


def sampled(c):
    c.rank, c.shape = min(c.rank, 3), tuple([max(n, 2) for n in c.shape[:3]])
    points = c.rng.uniform(-1.5, 2.5, (c.rank, 60)) * numpy.array(c.shape)[:, None]
    points[:, :30] = (points[:, :30] % numpy.array(c.shape)[:, None] * 2).round() / 2 - 0.5
    options = {"order": c.pick(0, 1, 1, 2, 3, 3, 4, 5), "prefilter": c.pick(True, True, False)}
    options |= {"mode": c.pick(*SAMPLING_MODES), "cval": c.pick(-1, 2.5)}
    name, more = c.pick(
        ("map_coordinates", {"coordinates": points}),
        ("shift", {"shift": c.pick(0.5, -1.3, 2, 20.2)}),
        ("zoom", {"zoom": c.pick(0.8, 2)}),
    )
    return name, c.image("d"), options | more


FAMILIES = (
    weighted,
    weighted_line,
    slope,
    gaussian,
    uniform,
    extreme,
    ranked,
    binary,
    regions,
    sampled,
)


def check_family(family, seeds):
    """Each call agrees with SciPy, and most do not fall back."""
    declined = 0
    for seed in seeds:
        name, image, options = family(Call(seed))

        def call(s, d, name=name, image=image, options=options, is_odd=seed % 2):
            given = d.np.array(image[::-1])[::-1] if is_odd else d.np.array(image)
            return getattr(s.ndimage, name)(given, **options)

        try:
            with duarray.profile() as p, numpy.errstate(all="ignore"):
                compare(call, exactly=ROUNDS_EACH_STEP and family not in (uniform, sampled))
        except AssertionError as error:
            error.add_note(f"Seed {seed}: {name} of {image.dtype}{image.shape} with {options}")
            raise
        declined += bool(p.fallbacks)
    assert declined <= len(seeds) / 2
