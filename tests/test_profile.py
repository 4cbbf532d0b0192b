"""`profile()` shows every kernel, compile, transfer and fallback, at the line that caused it."""

import inspect
import re

import numpy
import pytest

import duarray as np

REAL = numpy.random.default_rng(0).random(100_000)


def here():
    return f"test_profile.py:{inspect.currentframe().f_back.f_lineno}"


def table(profile):
    header, *rows = (re.split(r"\s{2,}", line) for line in str(profile).splitlines())
    return {row[0]: dict(zip(header[1:], row[1:], strict=False)) for row in rows}


def test_work_is_listed_where_it_was_written(offloading):
    x = np.array(REAL)
    with np.profile() as p:
        _, upload = np.prefetch(x), here()
        y, kernel = x * 2 + 1, here()
        _, download = np.asnumpy(y), here()
    rows = table(p)
    assert list(rows) == [upload, kernel, download, "total"]
    assert rows[upload]["bytes to device"] == rows[download]["bytes to host"] == "800,000"
    assert (rows[kernel]["kernels"], rows[download]["kernels"]) == ("1", "0")
    assert (rows["total"]["kernels"], rows["total"]["fallbacks"]) == ("1", "0")
    assert p.compiles + p.cache_hits == 1


def test_a_fallback_is_counted_by_name_with_its_reason(offloading):
    x = np.array(REAL)
    with np.profile() as p:
        for _ in range(2):
            _, line = np.char.mod("%d", x), here()
    assert p.fallbacks == {"strings.mod": 2}
    assert table(p)[line]["fallbacks"] == "2 x strings.mod: it has no device implementation"


def test_only_the_blocks_own_work_counts(backend):
    x = np.array(REAL)
    before = x + 1
    with np.profile() as outer:
        during = before + 1
        with np.profile() as inner:
            within = during + 1
    numpy.testing.assert_array_equal(np.asnumpy(within + 1), REAL + 1 + 1 + 1 + 1)
    assert (outer.kernels, inner.kernels) == (2, 1)


def test_an_exception_ends_the_profile(backend):
    x = np.array(REAL)
    with pytest.raises(KeyError), np.profile() as p:
        x += 1
        raise KeyError
    x += 1
    np.synchronize()
    assert p.kernels == 1


def test_small_host_work_shows_nothing(host):
    with np.profile() as p:
        np.ones(3).cumsum() + 1
    assert (p.kernels, p.fallbacks, list(table(p))) == (0, {}, ["total"])
