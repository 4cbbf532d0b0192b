"""Runs programs under NumPy and under duarray, and finds any difference that a user could see.

A program is source text, so that a report can be pasted into a shell. Its result is `r`.
"""

import functools
import re
import warnings

import numpy

import duarray
from duarray._native.core import the_tape

LETTERS = "?bBhHiIlLefdFD"
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, numpy.inf, -numpy.inf, numpy.nan, 1e-40, 3e38, 300.0]


def warm_up():
    """As after much work, when our functions have paid for their import and are used."""
    duarray.synchronize()
    the_tape.load_cost = 0
    the_tape.function_size = the_tape.one_pass_size = 65536


@functools.lru_cache(512)
def values(letter, size, seed, special):
    rng, dtype = numpy.random.default_rng([seed, size]), numpy.dtype(letter)
    if dtype.kind == "b":
        return rng.random(size) < 0.5
    if dtype.kind in "iu":
        limits = numpy.iinfo(dtype)
        plain = rng.integers(max(limits.min, -9), 10, size, dtype)
        edges = rng.choice(numpy.array([limits.min, limits.max, 0, 1], dtype), size)
        return numpy.where(rng.random(size) < 0.3 * special, edges, plain)
    parts = rng.normal(size=(size, 2)) * 3
    parts = numpy.where(
        rng.random((size, 2)) < 0.3 * special, rng.choice(SPECIAL, (size, 2)), parts
    )
    with numpy.errstate(all="ignore"):
        return (parts.view(complex) if dtype.kind == "c" else parts)[:, 0].astype(dtype)


def _make(np, letter, shape, seed=0, special=False):
    size = int(numpy.prod(shape))
    return np.array(values(letter, size, seed, special).reshape(shape))


def _bits(real):
    """With one kind of NaN, since which operand's payload survives is up to the compiler."""
    if real.dtype.kind in "OTV":
        return re.sub(" at 0x[0-9a-fA-F]+", "", repr(real.tolist()))
    if real.dtype.kind not in "fc":
        return real.tobytes()
    parts = numpy.array([real.real, real.imag])
    parts[numpy.isnan(parts)] = numpy.nan
    return parts.tobytes()


def _seen(value, names):
    if isinstance(value, (tuple, list)):
        return type(value).__name__, [_seen(item, names) for item in value]
    if isinstance(value, numpy.generic):
        return type(value), _bits(numpy.array(value))
    if not isinstance(value, numpy.ndarray):
        return type(value), repr(value)
    strides = [s for s, n in zip(value.strides, value.shape, strict=True) if n > 1 and value.size]
    return {
        "subclass": type(value) not in (numpy.ndarray, duarray.duarray) and type(value),
        "dtype": (value.dtype.str, value.dtype.char),
        "shape": value.shape,
        "strides": strides,
        "writeable": value.flags.writeable,
        "is": [name for name in "abc" if names.get(name) is value],
        "base": [name for name in "abc" if name in names and names[name] is value.base],
        "values": _bits(duarray.asnumpy(value)),
    }


def observe(code, np):
    names = {"np": np, "numpy": numpy, "make": functools.partial(_make, np)}
    names |= {"inf": numpy.inf, "nan": numpy.nan}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(code, names)
            seen = {name: _seen(names[name], names) for name in "rabc" if name in names}
        except (NameError, SyntaxError):
            raise
        except Exception as error:
            kinds = type(error).__mro__
            return {"error": next(kind for kind in kinds if "._" not in kind.__module__)}
    return seen | {"warnings": sorted({(w.category.__name__, str(w.message)) for w in caught})}


def _first_difference(got, want):
    if isinstance(got, dict) and isinstance(want, dict) and got.keys() == want.keys():
        key = next(key for key in want if got[key] != want[key])
        return f"{key}: {_first_difference(got[key], want[key])}"
    return f"{got!r:.150} where NumPy has {want!r:.150}"


def compare(programs, most_errors=0.5):
    """Fails on any difference, or if more than the share `most_errors` of the programs raise."""
    reports, count, errors = [], 0, 0
    for program in programs:
        code = compile(program, "<program>", "exec")
        want, got = observe(code, numpy), observe(code, duarray)
        count, errors = count + 1, errors + ("error" in want)
        if got != want:
            reports.append(f"{program}\n    {_first_difference(got, want)}")
    assert not reports, f"{len(reports)} of {count} differ:\n" + "\n".join(reports[:25])
    assert count and errors <= most_errors * count, f"{errors} of {count} programs raised"
