"""Repeats each path of the core, and fails if memory or references pile up."""

import gc
import sys
import tracemalloc
import warnings

import numpy
from differences import warm_up

import duarray

SETUP = """
a, b, m = np.arange(1.0, 17.0), np.ones(16), np.ones((4, 4))
whole, mask, index = np.arange(16), a > 3, np.array([1, 2])
deep, large, middle = np.ones((2,) * 7), np.ones(70_000), np.ones(9000)
real, number, picked = numpy.ones(16), 2.75, [1, 300 - 298]
records, objects = np.zeros(4, "f8,i4"), np.empty(3, object)
rng = np.random.default_rng(0)
"""
STATEMENTS = """
a + b; number * a; a + whole; a + real; real + a; -a; a**2; a**number; a < b; divmod(a, b); b *= b
np.add(a, a, out=b); np.exp(a); np.sqrt(number); b[1:] = b[:-1]; middle + middle; deep + deep
a / 0; whole**-1; a + m; a + "text"; a + picked; whole + 2**70
a[1]; a[1:]; m[1]; m[1, 2]; deep[..., None]; b[1] = number; b[:] = number; b[:] = whole; a[99]
a[picked]; a[mask]; a[index]; b[picked] = number; m[index]; m[index] = number; whole[0] = 1e300
list(a); list(m); a.T; a.real; a.shape; a.dtype; a.flags.writeable; a.base; float(a[0, ...]); len(a)
np.zeros(3); np.empty((2, 3), "f"); np.zeros_like(a); np.where(mask, a, number); np.asarray(a)
np.array([number]); a.copy(); a.astype(int); a.reshape(4, 4); a.ravel(); m.transpose(1, 0)
a.sum(); m.sum(axis=0); m.mean(1); a.max(); mask.any(); m @ m; a @ a; a.dot(a); a.reshape(5)
np.concatenate([a, b]); np.stack([a, b]); np.split(a, 2); np.cumsum(a, out=b); np.linalg.eigh(m)
a.tolist(); a.view("u1"); numpy.asarray(a); np.asarray(real); memoryview(a); numpy.sum(a)
rng.random(3); records["f0"]; records[0] = (1, 2); objects[0] = a; objects[0]
np.array([a, m[0]], object); np.zeros(4).setflags(write=False)
large[5]; large[:9] + number; (large + number)[0]; large[:9].sum(); np.clip(large, 0, number)[0]
np.where(large > 0, large, number)[0]; np.full_like(large, number)[0]; large + large
"""
TURNS = 200


def repeat(code, names, turns):
    for _ in range(turns):
        try:
            exec(code, names)
        except (IndexError, OverflowError, TypeError, ValueError):
            pass
    duarray.synchronize()


def amounts(watched):
    # NumPy looks methods up by new strings, and Python's type cache keeps up to 4,096 of them.
    (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
    gc.collect()
    counts = [sys.getrefcount(each) for each in watched]
    return numpy.array(
        [tracemalloc.get_traced_memory()[0] // 16, sys.getallocatedblocks(), *counts]
    )


def main():
    warnings.simplefilter("ignore")
    warm_up()
    names = {"np": duarray, "numpy": numpy}
    exec(SETUP, names)
    watched = [*names.values(), *map(numpy.dtype, "?lfd"), numpy.float64, numpy.True_]
    watched += [each._buffer for each in names.values() if getattr(each, "_is_numeric", False)]
    statements = [each.strip() for each in STATEMENTS.strip().replace("\n", ";").split(";")]
    codes = {statement: compile(statement, "<loop>", "exec") for statement in statements}
    for code in codes.values():
        repeat(code, names, 20)
    gc.freeze()
    tracemalloc.start()
    leaks = {}
    for statement, code in codes.items():
        for _ in range(4):  # a cache stops growing, and a leak does not
            before = amounts(watched)
            repeat(code, names, TURNS)
            change = amounts(watched) - before
            if abs(change).max() < TURNS // 2:
                break
        else:
            leaks[statement] = change
    assert not leaks, leaks


if __name__ == "__main__":
    main()
