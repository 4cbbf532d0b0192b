"""`profile()` shows every kernel, compile, transfer and fallback, at the line that caused it."""

import inspect
import json
import re
import time

import numpy
import pytest

import duarray as np
from conftest import running
from duarray import _events
from duarray._profiler import timeline
from oracle import forget_plans

REAL = numpy.random.default_rng(0).random(100_000)
SUMMARY = ["total", "not seen", "elapsed"]


def here():
    return f"test_profile.py:{inspect.currentframe().f_back.f_lineno}"


def table(profile, number=0):
    text = str(profile).split("\n\n")[number]
    header, *rows = (re.split(r"\s{2,}", line) for line in text.splitlines())
    return {row[0]: dict(zip(header[1:], row[1:], strict=False)) for row in rows}


def test_work_is_listed_where_it_was_written(offloading):
    x = np.array(REAL)
    with np.profile() as p:
        _, upload = np.prefetch(x), here()
        y, kernel = x * 2 + 1, here()
        _, download = np.asnumpy(y), here()
    rows = table(p)
    assert set(rows) == {upload, kernel, download, *SUMMARY}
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
    assert (p.kernels, p.fallbacks, list(table(p))) == (0, {}, SUMMARY)


def test_the_costliest_line_comes_first_and_a_fallback_has_its_own_time(offloading):
    x = np.array(REAL)
    with np.profile() as p:
        y, kernel = x + 1, here()
        _, slow = np.apply_along_axis(slowly, 0, y), here()
    rows = table(p)
    times = [milliseconds(row["ms"]) for line, row in rows.items() if line not in SUMMARY]
    assert times == sorted(times, reverse=True)
    assert milliseconds(rows[slow]["fallback ms"]) >= 50 > milliseconds(rows[kernel]["fallback ms"])
    assert milliseconds(rows["total"]["ms"]) == pytest.approx(sum(times), abs=0.01)


def test_the_time_that_passed_is_accounted_for(host):
    x = np.array(REAL)
    with np.profile() as p:
        np.asnumpy(x + 1)
        time.sleep(0.05)
    total, unseen, elapsed = (milliseconds(table(p)[row]["ms"]) for row in SUMMARY)
    assert unseen >= 50 and total > 0
    assert elapsed == pytest.approx(total + unseen, abs=0.01) == 1000 * p.seconds


def test_another_librarys_download_is_charged_to_the_line_that_called_it(offloading):
    ndimage = pytest.importorskip("scipy.ndimage")
    x = np.array(REAL)
    np.prefetch(x)
    x += 1
    with np.profile() as p:
        _, line = ndimage.gaussian_filter(x, 2), here()
    assert list(table(p)) == [line, *SUMMARY]
    assert table(p)[line]["bytes to host"] == "800,000"
    assert table(p)[line]["fallbacks"] == "download for scipy.ndimage.gaussian_filter"


def test_cache_misses_are_those_of_the_block(device):
    x, misses = np.array(REAL), []
    forget_plans()
    for _ in range(2):
        with np.profile() as p:
            np.asnumpy(x * x - 1)
        misses.append(p.cache_misses.get("plans"))
        assert ("\nplans " in str(p)) == bool(misses[-1])
    assert misses == [1, None]


def slowly(values):
    time.sleep(0.05)
    return values


def milliseconds(text):
    return float(text.replace(",", ""))


def test_kernels_are_listed_by_name_with_their_time(device, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_UNSETTLED", 2)
    x = np.array(REAL).reshape(100, 1000)
    with np.profile() as p:
        _, line = [x @ x.T for _ in range(5)], here()
    row = table(p, 1)[line]
    assert (row["calls"], row["kernel"]) == ("5", f"matmul on {device}:0")
    assert row["ms"] == table(p)[line]["kernel ms"] and milliseconds(row["ms"]) > 0


def test_a_long_profile_reads_finished_times_as_it_goes(device, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_UNSETTLED", 2)
    add, waiting = timeline.Timeline.add, []

    def watched(self, event):
        add(self, event)
        waiting.append(len(self._unsettled))

    monkeypatch.setattr(timeline.Timeline, "add", watched)
    x = np.array(REAL)
    with np.profile():
        for _ in range(20):
            x += 1
            np.synchronize()
    assert 0 < max(waiting) <= 2


def test_a_kernels_time_is_the_devices_and_leaves_out_its_compile():
    with running("cuda"):
        a = np.ones((4096, 4096))
        a @ a
        with np.profile() as p:
            _, product = a @ a, here()  # returns at once, and takes any GPU over a millisecond
            _, new = np.arccosh(np.cbrt(a[:4] + 7) + 1) ** a[4:8] - np.sinh(a[8:12]), here()
        rows = table(p)
        assert milliseconds(rows[product]["kernel ms"]) > 1
        assert not p.compiles or milliseconds(rows[new]["compile ms"]) > 5


def test_the_trace_puts_each_event_on_its_device_in_order(offloading, tmp_path):
    x = np.array(REAL)
    with np.profile() as p:
        np.prefetch(x)
        _, line = np.asnumpy(x * 3), here()
    p.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    work = [e for e in events if e["ph"] == "X" and names[e["pid"]] != "host"]
    upload, kernel, download = sorted(work, key=lambda event: event["ts"])
    assert (upload["cat"], kernel["cat"], download["cat"]) == ("to_device", "kernel", "to_host")
    assert upload["args"]["bytes"] == REAL.nbytes and kernel["args"]["line"].endswith(line)
    assert kernel["dur"] > 0 and kernel["ts"] + kernel["dur"] <= download["ts"] + 5


def test_ranges_are_marked_and_closed_only_while_a_profile_is_on(device, monkeypatch):
    marks = []
    if device == "cuda":
        from cupy.cuda import nvtx

        owner, names = nvtx, ("RangePush", "RangePop")
    else:
        owner, names = np.Device(device).accelerator.backend, ("open_range", "close_range")
    monkeypatch.setattr(owner, names[0], marks.append)
    monkeypatch.setattr(owner, names[1], lambda: marks.append(None))
    x = np.array(REAL, int).reshape(100, 1000)
    x @ x.T
    assert marks == []
    with np.profile():
        _, line = x @ x.T, here()
    assert marks == [f"matmul at {line}", None]


def test_nothing_is_timed_or_looked_up_while_no_profile_is_on(device, monkeypatch):
    x = np.array(REAL)
    with np.profile():
        np.asnumpy(x + 1)
    monkeypatch.setattr(_events, "_Span", None)
    monkeypatch.setattr(_events, "Event", None)
    numpy.testing.assert_array_equal(np.asnumpy(np.sort(x + 1)), numpy.sort(REAL + 1))


def test_a_kernel_whose_shape_keeps_changing_has_one_row(device):
    x = np.array(REAL)
    with np.profile() as p:
        for size in (100, 200, 300):
            _, line = np.asnumpy(-x[:size]), here()
    assert table(p, 1)[line]["kernel"] == f"negative over 3 shapes on {device}:0"
