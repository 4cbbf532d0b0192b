"""One body runs under NumPy and under duarray, and the outcomes must agree."""

import contextlib
import functools
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import numpy

import duarray
from duarray._native import core

ROOT = Path(__file__).parents[2]
DTYPES = [numpy.dtype(char) for char in "?bBhHiIlLefdFD"]


def outcome(program, module):
    """The program's result, or the exception that it raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "A kernel failed to compile")
        try:
            result = program(module)
        except Exception as error:
            return error
        return _settled(result)


class Array:
    """A copy of an array's values, with the strides that it had."""

    def __init__(self, array):
        self.values = duarray.asnumpy(array)
        self.strides = [s for s, n in zip(array.strides, array.shape, strict=True) if n > 1]


def _settled(result):
    if isinstance(result, (tuple, list)):
        return [_settled(item) for item in result]
    return Array(result) if isinstance(result, numpy.ndarray) else result


def public_class(error):
    return next(cls for cls in type(error).__mro__ if "._" not in cls.__module__)


class _Sometimes:
    def __init__(self, errors):
        self.errors, self.raised = errors, []


@contextlib.contextmanager
def may_raise(*errors, at_most):
    """A value for `raises`, for generated arguments of which some are invalid.

    The block fails if more than the share `at_most` of its checks raise, or if it makes none.
    """
    assert 0 < at_most < 1
    sometimes = _Sometimes(errors)
    yield sometimes
    raised, count = sum(sometimes.raised), len(sometimes.raised)
    assert count and raised <= at_most * count, f"{raised} of {count} programs raised"


def refused(error, function):
    """Marks a row of a table as one that must raise. `error_of` reads the mark."""
    marked = functools.partial(function)
    marked.raises = error
    return marked


def error_of(row):
    return getattr(row, "raises", None)


def _assert_expected(want, raises):
    """Two runs that stop at the same slip in a test agree, and have compared nothing."""
    sometimes = isinstance(raises, _Sometimes)
    errors = raises.errors if sometimes else raises or ()
    assert not issubclass(NameError, errors), f"{errors} would accept a typo"
    if sometimes:
        raises.raised.append(isinstance(want, Exception))
    if not isinstance(want, Exception):
        assert sometimes or not errors, f"NumPy does not raise {errors}"
    elif not isinstance(want, errors):
        raise AssertionError(f"NumPy raises {want!r}, which the test does not expect") from want


def assert_same_outcome(got, want, *, raises=None, ulps=0, rtol=0, strides=True):
    """Bit for bit, unless `ulps` (of each element) or `rtol` (of the largest) allows a distance.

    An exception is a failure, unless `raises` is its class, a tuple with it, or from `may_raise`.
    """
    options = {"ulps": ulps, "rtol": rtol, "strides": strides}
    _assert_expected(want, raises)
    if isinstance(got, Exception):
        if not isinstance(want, Exception) or public_class(got) is not public_class(want):
            raise AssertionError(f"NumPy gives {want!r}") from got
        return
    assert type(got) is type(want), f"{got!r} is not like {want!r}"
    if isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same_outcome(*pair, **options)
    elif isinstance(want, Array):
        assert_same_values(got.values, want.values, ulps, rtol)
        assert not (strides and want.values.size) or got.strides == want.strides
    elif isinstance(want, (numpy.generic, float, complex)):
        assert_same_values(numpy.array(got), numpy.array(want), ulps, rtol)
    else:
        assert got == want


def assert_same_values(got, want, ulps=0, rtol=0):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind not in "fc":
        numpy.testing.assert_array_equal(got, want)
        return
    with numpy.errstate(all="ignore"):
        size = numpy.where(numpy.isfinite(want), numpy.abs(want), 0)
        size = numpy.minimum(size, numpy.finfo(want.dtype).max / 2)
        allowed = ulps * numpy.spacing(size).astype(float) + rtol * float(size.max(initial=0))
        for ours, theirs in ((got.real, want.real), (got.imag, want.imag)):
            same = (ours == theirs) & (numpy.signbit(ours) == numpy.signbit(theirs))
            same |= numpy.isnan(ours) & numpy.isnan(theirs)
            if ulps or rtol:
                same |= numpy.abs(ours.astype(float) - theirs) <= allowed
            assert same.all(), f"got {got[~same][:5]!r}, NumPy gives {want[~same][:5]!r}"


def check(program, **options):
    """`program(np)` must do the same with either module. Options are `assert_same_outcome`'s."""
    assert_same_outcome(outcome(program, duarray), outcome(program, numpy), **options)


def run_python(code=None, *args, check=True, **variables):
    """Run code or arguments in a new process, with no DUARRAY_ setting but the given ones."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("DUARRAY_")}
    folders = [variables.pop("PYTHONPATH", None), ROOT, ROOT / "backends"]
    folders += filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    environment["PYTHONPATH"] = os.pathsep.join(str(folder) for folder in folders if folder)
    command = [sys.executable, *(["-c", textwrap.dedent(code)] if code else []), *map(str, args)]
    done = subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, timeout=240
    )
    assert not check or done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return done


def forget_plans():
    """So that the next flush plans and prepares its kernels, with whatever has been patched."""
    for name in ("plans", "kernels", "launches", "routines"):
        if name in core.caches:
            core.caches[name].clear()
