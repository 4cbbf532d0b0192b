"""Each DUARRAY_* variable has its effect, and a bad value is an error that names it."""

import os
import sys

import pytest

from duarray._settings import Settings
from oracle import run_python

PROGRAM = """
    import duarray as np
    x = np.array(range({size}), float)
    with np.profile() as p:
        y = (x + 1) * 2
    print(y.device, y.sync_state.name, p.kernels, y[2])
"""


@pytest.fixture
def read(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DUARRAY_")]:
        monkeypatch.delenv(name)

    def read(name, text):
        monkeypatch.setenv(f"DUARRAY_{name}", text)
        return Settings()

    return read


@pytest.mark.parametrize(
    ("name", "text", "attribute", "value"),
    [
        ("DEVICE", " CUDA:1 ", "device", "cuda:1"),
        ("BACKEND", "NumPy", "backend", "numpy"),
        ("MIN_SIZE", "1e6", "min_size", 1_000_000),
        ("FALLBACK", "Warn", "fallback", "warn"),
        ("FUSE", "off", "fuse", False),
        ("FUSE", "\tTRUE\r", "fuse", True),
        ("NUM_THREADS", " 3 ", "threads", 3),
        ("DEBUG", "on", "debug", 1),
    ],
)
def test_values_are_read(read, name, text, attribute, value):
    assert getattr(read(name, text), attribute) == value


@pytest.mark.parametrize(
    ("text", "nbytes"),
    [
        ("1e9", 10**9),
        ("500MB", 5 * 10**8),
        ("2 GiB", 2**31),
        ("1.5k", 1536),
        ("25%", 1000),
        ("2Gi", 2**31),
        (" 0.5gib ", 2**29),
        ("0.5 %", 20),
    ],
)
def test_memory_limits_are_read(read, text, nbytes):
    assert read("MEMORY_LIMIT", text).memory_limit.of(4000) == nbytes


BAD_VALUES = {
    "DEVICE": ["cuda:-1", "cuda:", "0", "cuda 0", "cuda:0;x", "../sim"],
    "BACKEND": ["a b", "a/b", "os:abort"],
    "MIN_SIZE": ["-1", "1.5", "many", "inf", "nan"],
    "FALLBACK": ["never", "1"],
    "FUSE": ["2", "maybe"],
    "NUM_THREADS": ["0", "-2", "1e9", "all"],
    "MEMORY_LIMIT": [
        "0",
        "-1GB",
        "101%",
        "GB",
        "1 parsec",
        "1bit",
        "nan",
        "inf",
        "0.5",
        "0%",
        "1e308TB",
    ],
    "DEBUG": ["4", "-1", "loud"],
}


@pytest.mark.parametrize("name", BAD_VALUES)
@pytest.mark.parametrize("text", ["", " \t"])
def test_an_empty_value_is_unset(read, name, text):
    defaults = vars(Settings())
    assert vars(read(name, text)) == defaults


@pytest.mark.parametrize(
    ("name", "text"), [(name, text) for name, texts in BAD_VALUES.items() for text in texts]
)
def test_a_bad_value_names_the_variable_and_what_it_accepts(read, name, text):
    with pytest.raises(ValueError, match=f"DUARRAY_{name}={text!r} is not valid: it accepts"):
        read(name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("DUARRAY_DEVICE", "gpu"),
        ("DUARRAY_DEVICE", "sim:2"),
        ("DUARRAY_BACKEND", "torch"),
        ("DUARRAY_BACKEND", "os.abort"),
    ],
)
def test_what_is_not_there_fails_at_import(name, text):
    last = run_python("import duarray", check=False, **{name: text}).stderr.splitlines()[-1]
    assert name in last and text in last


@pytest.mark.parametrize(
    ("size", "variables", "output"),
    [
        (10, {}, "auto HOST 0"),
        (10**5, {}, "auto HOST 1"),
        (10, {"DUARRAY_MIN_SIZE": "0"}, "auto HOST 1"),
        (10**5, {"DUARRAY_MIN_SIZE": "1e6"}, "auto HOST 0"),
        (10**5, {"DUARRAY_FUSE": "0"}, "auto HOST 2"),
        (10**5, {"DUARRAY_DEVICE": "cpu"}, "cpu HOST 1"),
        (10, {"DUARRAY_DEVICE": "sim:1"}, "sim:1 DEVICE 1"),
    ],
    ids=str,
)
def test_where_and_how_work_runs(size, variables, output):
    assert run_python(PROGRAM.format(size=size), **variables).stdout == f"{output} 6.0\n"


@pytest.mark.parametrize("policy", ["allow", "warn", "raise"])
def test_fallback(policy):
    code = """
        import duarray as np
        np.char.mod("%d", np.ones(100_000, device="cpu"))
        print("host data may fall back")
        np.char.mod("%d", np.ones(9, device="sim"))
    """
    done = run_python(code, check=False, DUARRAY_FALLBACK=policy)
    assert done.stdout == "host data may fall back\n"
    assert done.returncode == (policy == "raise")
    assert ("mod runs on the host" in done.stderr) == (policy != "allow")
    assert done.stderr.startswith("<string>:5: FallbackWarning") == (policy == "warn")


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("threads", [1, 3])
def test_num_threads(threads):
    code = """
        import os, duarray as np
        before = len(os.listdir("/proc/self/task"))
        x = np.sin(np.ones(4_000_000))
        np.synchronize()
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert int(run_python(code, DUARRAY_NUM_THREADS=str(threads)).stdout) == threads - 1


def test_a_device_starts_after_about_a_billion_operations_on_the_host():
    code = """
        import duarray as np
        from duarray._settings import settings
        x = np.ones(1_000_000)
        settings.backend = "sim"  # DUARRAY_BACKEND would start it at once
        for turns in (100, 900):
            for _ in range(turns):
                if x.sync_state is not np.SyncState.DEVICE:
                    x += 1
                    np.synchronize()
            print(x.sync_state.name)
    """
    assert run_python(code).stdout.split() == ["HOST", "DEVICE"]


def test_memory_limit():
    code = """
        import duarray as np
        arrays = [np.full(100_000, float(i)) for i in range(6)]
        np.synchronize()
        print(sum(x.sync_state is np.SyncState.DEVICE for x in arrays))
        print([int(x.sum()) // 100_000 for x in arrays], int(np.ones(1_000_000).cumsum()[-1]))
    """
    done = run_python(code, DUARRAY_DEVICE="sim", DUARRAY_MEMORY_LIMIT="2MB")
    on_device, values = done.stdout.splitlines()
    assert int(on_device) <= 2
    assert values == "[0, 1, 2, 3, 4, 5] 1000000"


@pytest.mark.parametrize("level", [0, 1, 2])
def test_debug(level):
    log = run_python(PROGRAM.format(size=10), DUARRAY_DEVICE="sim", DUARRAY_DEBUG=str(level)).stderr
    assert ("duarray: <string>:5: to_device 80 bytes" in log) == (level >= 1)
    assert ("duarray: <string>:5: kernel" in log) == (level >= 2)
    assert bool(log) == bool(level)
