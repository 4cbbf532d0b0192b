"""Each public function of three image libraries gives for our arrays what it gives for NumPy's.

The arguments are guessed from their names. A guess counts if it works with NumPy's arrays.
"""

import functools
import importlib
import inspect
import itertools
import re
import warnings

import numpy
import pytest

import duarray
from conftest import running

cv2 = pytest.importorskip("cv2")

RNG = numpy.random.default_rng(0)
SIDE = 24
BLOBS = numpy.kron(RNG.integers(0, 4, (6, 6)), numpy.ones((4, 4), int))
GREY = (BLOBS * 60 + RNG.integers(0, 40, BLOBS.shape)).astype("u1")
POINTS = numpy.array([[2, 2], [20, 3], [21, 19], [3, 20], [9, 11], [12, 5]])
PICTURES = {
    "grey": GREY,
    "floats": GREY / 255,
    "singles": GREY.astype("f4"),
    "colours": numpy.stack([GREY, GREY.T, GREY[::-1]], 2),
    "mask": BLOBS > 1,
    "labels": BLOBS,
}
ARRAYS = {
    "labels label_image label_field segments markers label_img": [BLOBS, BLOBS.astype("i4")],
    "footprint structure kernel weights templ template psf": [numpy.ones((3, 3), "u1")],
    "mask inpaintMask": [BLOBS > 1, (BLOBS > 1).astype("u1")],
    "points contour contour1 contour2 curve coords verts polygon corners keypoints p1 p2 array": [
        POINTS.astype("f4"),
        POINTS,
    ],
    "coordinates": [POINTS.T * 1.0],
    "matrix M": [numpy.eye(2, 3), numpy.eye(3)],
    "kernelX kernelY r c": [POINTS[:3, 0] * 1.0],
    "map1 map2": [GREY.astype("f4") % SIDE],
}
OTHERS = {
    "size ksize sigma sigmaX sigmaColor sigmaSpace d blockSize rank shift zoom scale angle radius "
    "threshold1 thresh threshold percentile maxCorners minDistance minDist sp sr epsilon "
    "min_size max_size distance h pts_per_side order output_axes factors low": [3, (3, 3)],
    "threshold2 maxval maxValue high": [200],
    "dx dy rho theta dp C method op type colormap thresholdType adaptiveMethod mode iterations "
    "interpolation closed measureDist newVal new_value frequency": [1],
    "ddepth": [-1],
    "code": [cv2.COLOR_BGR2HSV],
    "dsize output_shape shape patchSize image_shape block_shape window_shape": [(8, 8)],
    "pt pt1 org center position seedPoint seed_point axes src_point": [(5, 6)],
    "pt2 dst_point": [(15, 19)],
    "color": [(9, 9, 9)],
    "qualityLevel k": [0.1],
    "distanceType maskSize": [3],
    "function func": [numpy.max],
}
NAMED = {name: values for names, values in (ARRAYS | OTHERS).items() for name in names.split()}
SKIMAGE = """
    color draw exposure feature filters filters.rank graph measure metrics morphology registration
    restoration segmentation transform util
""".split()
# These need a screen or take minutes, and `unwrap_phase` does not repeat its own results.
LEFT_OUT = re.compile("imshow|select|try_all|active_contour|hough_ellipse|unwrap_phase")


def opencv_functions():
    """Those that take an image or points first, which are its image processing and arithmetic."""
    for name, function in vars(cv2).items():
        found = re.match(rf"{name}\(([\w, ]+)", str(function.__doc__))
        names = found[1].split(", ") if found else [""]
        if re.fullmatch(r"(src|image|img|points|contour|curve|array|mask)1?", names[0]):
            yield name, function, names


def python_functions(path):
    module = importlib.import_module(path)
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)):
            parameters = inspect.signature(function).parameters
            needed = [n for n, p in parameters.items() if p.default is p.empty and p.kind < 2]
            sized = [n for n in ("size", "rng") if n in parameters and n not in needed]
            yield name, functools.partial(function, **dict.fromkeys(sized, 3)), needed


def guesses(name, names):
    for picture in PICTURES.values():
        if name == "sqrt" and picture.dtype.kind != "f":
            continue  # OpenCV 5.0 writes past the end of its result, for NumPy's arrays too
        yield from itertools.islice(
            itertools.product(*[NAMED.get(name, [picture]) for name in names]), 4
        )


def plain(value):
    """Arrays and numbers, however they are held."""
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    is_data = isinstance(value, (numpy.ndarray, numpy.generic, int, float, str))
    return numpy.array(value) if is_data else type(value)


def outcome(function, arguments, convert):
    """The result, and the arguments afterwards."""
    given = [convert(a) if isinstance(a, numpy.ndarray) else a for a in arguments]
    cv2.setRNGSeed(0)
    return plain([function(*given), given])


def pending(real):
    return duarray.array(real).copy()


@functools.cache
def working_calls(library):
    calls = []
    found = opencv_functions() if library == "cv2" else python_functions(library)
    for name, function, names in found:
        working = {}
        for arguments in [] if LEFT_OUT.match(name) or not names else guesses(name, names):
            kinds = tuple(a.dtype for a in arguments if isinstance(a, numpy.ndarray))
            if kinds and kinds not in working and len(working) < 3:
                try:
                    working[kinds] = arguments, outcome(function, arguments, numpy.copy)
                except Exception:
                    continue
        calls += [(name, function, *call) for call in working.values()]
    return calls


LEAST_FUNCTIONS = {"cv2": 110, "scipy.ndimage": 65} | {f"skimage.{n}": 2 for n in SKIMAGE}


@pytest.mark.parametrize("library", LEAST_FUNCTIONS)
def test_public_functions(library):
    wrong = []
    with warnings.catch_warnings(action="ignore"):
        calls = working_calls(library)
        for mode, (name, function, arguments, want) in itertools.product(("host", "sim"), calls):
            try:
                with running(mode):
                    numpy.testing.assert_equal(outcome(function, arguments, pending), want)
            except Exception as error:
                wrong.append(f"{name} on {mode}: {error!r}"[:300])
    assert not wrong, "\n".join(wrong)
    assert len({call[0] for call in calls}) >= LEAST_FUNCTIONS[library]
