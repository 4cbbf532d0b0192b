"""Smooth a photograph but keep its edges, with duarray and then with NumPy.

`flow`, `step` and `diffuse` are plain NumPy. The rest handles the file and compares the two runs.
"""

import argparse
import os
import sys
import time

import numpy
from PIL import Image, ImageOps

import duarray as np

EDGE = 0.12  # a difference between neighbours that counts as an edge; white is 1
RATE = 0.02


def flow(np, difference):
    """What passes between two neighbouring pixels: nothing, across an edge."""
    return difference * np.maximum(1 - (difference / EDGE) ** 2, 0) ** 2


def step(np, picture):
    centre = picture[1:-1, 1:-1]
    result = picture.copy()
    result[1:-1, 1:-1] += RATE * (
        flow(np, picture[:-2, 1:-1] - centre)
        + flow(np, picture[2:, 1:-1] - centre)
        + flow(np, picture[1:-1, :-2] - centre)
        + flow(np, picture[1:-1, 2:] - centre)
    )
    return result


def diffuse(np, picture, steps):
    for _ in steps:
        picture = step(np, picture)
    return picture


def progress(label, count):
    """Yield `count` times, drawing a bar on a terminal and printing four lines elsewhere."""
    for done in range(1, count + 1):
        yield
        if sys.stderr.isatty():
            bar = f"\r{label:8} [{'#' * (40 * done // count):40}] {done}/{count}"
            print(bar, end="\n" if done == count else "", file=sys.stderr)
        elif 4 * done // count > 4 * (done - 1) // count:
            print(f"{label}: step {done} of {count}", file=sys.stderr)


def read(path):
    """The picture's values from 0 to 1, its depth as an integer type, and its alpha if any."""
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # deep grey, which Pillow's conversions would clip
        values = numpy.nan_to_num(numpy.array(image, numpy.float64), posinf=0, neginf=0)
        if image.mode.startswith("I;16"):
            return values / 65535, numpy.uint16, None
        return (values - values.min()) / (numpy.ptp(values) or 1), numpy.uint16, None
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    image = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
    return numpy.array(image) / 255, numpy.uint8, alpha


def write(path, picture, depth, alpha):
    image = Image.fromarray((picture.clip(0, 1) * numpy.iinfo(depth).max).round().astype(depth))
    if alpha is not None:
        image.putalpha(alpha)
    image.save(path)


def sample_photograph():
    try:
        import sklearn.datasets
    except ImportError:
        sys.exit("Name a picture, or install scikit-learn for the one that it ships.")
    return os.path.join(os.path.dirname(sklearn.datasets.__file__), "images", "china.jpg")


def where_it_ran(profile):
    if not profile.bytes_to_device:
        return "the host (`python -m duarray --info` says whether there is a GPU to use)"
    named = os.environ.get("DUARRAY_DEVICE", "") + os.environ.get("DUARRAY_BACKEND", "")
    return "the simulated device" if "sim" in named.lower() else "the GPU"


def copies(nbytes, picture):
    return f"{nbytes / picture.nbytes:.3g} x the picture ({nbytes:,} bytes)"


def reason(error):
    if isinstance(error, Image.UnidentifiedImageError):
        return "it is not a picture in a format that Pillow knows"
    return getattr(error, "strerror", None) or " ".join(str(error).split())


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("picture", nargs="?", help="default: a photograph from scikit-learn")
    parser.add_argument("--output", default="diffusion.png", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=400, help="default: %(default)s")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    return options


def main():
    options = arguments()
    path = os.path.expanduser(options.picture or sample_photograph())
    try:
        original, depth, alpha = read(path)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read {path!r}: {reason(error)}.")
    if os.path.exists(options.output) and os.path.samefile(path, options.output):
        sys.exit(f"The result would overwrite {path!r}: rename it, or choose another --output.")
    height, width = original.shape[:2]
    print(f"{os.path.basename(path)!r}: {width} x {height}, {options.steps} steps", flush=True)

    start = time.perf_counter()
    with np.profile() as profile:
        result = np.asnumpy(diffuse(np, np.array(original), progress("duarray", options.steps)))
    ours = time.perf_counter() - start
    try:
        write(options.output, result, depth, alpha)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot write {options.output!r}: {reason(error)}.")
    print(f"Wrote {options.output}", flush=True)

    start = time.perf_counter()
    expected = diffuse(numpy, original, progress("NumPy", options.steps))
    theirs = time.perf_counter() - start

    print(f"Ran on:             {where_it_ran(profile)}")
    print(f"duarray:            {ours:.2f} s, with any start-up and compiling")
    print(f"NumPy:              {theirs:.2f} s ({theirs / ours:.1f} times as long)")
    print(f"Largest difference: {numpy.abs(result - expected).max():g}")
    print(f"Kernels:            {profile.kernels} ({profile.compiles} compiled)")
    print(f"Uploaded:           {copies(profile.bytes_to_device, original)}")
    print(f"Downloaded:         {copies(profile.bytes_to_host, original)}")
    print(f"Fallbacks:          {sum(profile.fallbacks.values())}")


if __name__ == "__main__":
    main()
