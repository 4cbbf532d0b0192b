"""The backend in docs/backends.md, installed as a distribution of its own, agrees with NumPy."""

import importlib.metadata
import re
import tomllib

import pytest

from oracle import ROOT, run_python

PAGE = (ROOT / "docs" / "backends.md").read_text("utf-8")
SOURCE, PROJECT = (
    re.search(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)[1]
    for language in ("python", "toml")
)


def unpack(folder, name, source, entry_points):
    """What an installer leaves behind."""
    (folder / f"{name}.py").write_text(source)
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    lines = [f"{key} = {value}" for key, value in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[duarray.backends]", *lines]))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the toy backend and another, and three that fail in different ways."""
    project, folder = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("site")
    if can_build_offline():
        (project / "duarray_toy.py").write_text(SOURCE)
        (project / "pyproject.toml").write_text(PROJECT)
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
        run_python(None, "-m", "pip", "install", *offline, "--target", folder, project)
    else:
        groups = tomllib.loads(PROJECT)["project"]["entry-points"]
        unpack(folder, "duarray_toy", SOURCE, groups["duarray.backends"])
    unpack(folder, "broken", "import no_such_driver", {"broken": "broken:Backend"})
    unpack(folder, "hollow", "", {"hollow": "hollow:Backend"})
    unpack(folder, "quitter", "raise SystemExit('no licence')", {"quitter": "quitter:Backend"})
    terse = "from duarray import backend\nfrom duarray_numpy import SimBackend"
    unpack(folder, "terse", terse, {"terse": "terse:SimBackend"})
    return folder


def can_build_offline():
    """Older versions of setuptools need another package to make a wheel."""
    try:
        importlib.metadata.version("pip")
        return int(importlib.metadata.version("setuptools").partition(".")[0]) > 70
    except importlib.metadata.PackageNotFoundError:
        return False


def test_the_example_imports_only_the_protocol():
    assert re.findall(r"^(?:from|import) (duarray\S*)", SOURCE, re.M) == ["duarray.backend"]


@pytest.mark.parametrize("device", ["auto", "toy"])
def test_random_programs_agree_with_numpy_on_the_plug_in(site, device):
    code = f"""
        import random, re, sys, warnings
        sys.path.append({str(ROOT / "tests" / "support")!r})
        import duarray as np, programs
        warnings.simplefilter("ignore", RuntimeWarning)
        with np.profile() as p:
            for seed in range(100):
                programs.check_program(*programs.generate(random.Random(f"{device} {{seed}}")))
        calls = re.findall(r"(\\d+)  \\w+ over .* on toy:0", str(p))
        print(sum(map(int, calls)), "toy backend has no windows" in str(p))
    """
    variables = {"DUARRAY_BACKEND": "toy", "DUARRAY_DEVICE": device, "DUARRAY_MIN_SIZE": "8"}
    kernels, declined = run_python(code, PYTHONPATH=site, **variables).stdout.split()
    assert int(kernels) > 200 and declined == "True"


@pytest.mark.parametrize(
    ("first", "variables", "place"),
    [
        ("duarray_toy", {"DUARRAY_BACKEND": "toy"}, "toy:0"),
        ("duarray_toy", {"DUARRAY_DEVICE": "toy:0"}, "toy:0"),
        ("terse", {"DUARRAY_BACKEND": "terse"}, "sim:0"),
        ("duarray_numpy._sim.backend", {"DUARRAY_DEVICE": "sim:1"}, "sim:1"),
    ],
)
def test_a_backend_that_a_variable_names_may_be_imported_first(site, first, variables, place):
    code = f"""
        import {first}
        import duarray as np
        with np.profile() as p:
            x = np.arange(100_000)
            np.prefetch(x)
            print((x + x).sum())
        print(p)
    """
    output = run_python(code, PYTHONPATH=site, **variables).stdout
    assert output.startswith("9999900000\n") and f"on {place}" in output


@pytest.mark.parametrize("variables", [{"DUARRAY_BACKEND": "cupy"}, {"DUARRAY_DEVICE": "cuda"}])
def test_the_cuda_backend_may_be_imported_first_and_then_says_what_it_lacks(tmp_path, variables):
    (tmp_path / "cupy.py").write_text("raise ImportError('not here')")
    code = "import duarray_cupy, duarray; print('imported'); duarray.ones"
    done = run_python(code, check=False, PYTHONPATH=tmp_path, **variables)
    assert done.stdout == "imported\n"
    assert "cannot be used. CuPy failed to import" in done.stderr.splitlines()[-1]


def test_a_broken_plug_in_is_reported_and_stops_nothing_else(site):
    code = """
        import duarray as np
        for name in ("broken", "hollow", "quitter"):
            try:
                np.ones(3, device=name)
            except np.backend.BackendUnavailableError as error:
                print(name in str(error), type(error.__cause__).__name__)
        print(np.ones(3, device="toy").sum(), np.ones(100_000).sum())
    """
    assert run_python(code, PYTHONPATH=site).stdout.splitlines() == [
        "True ModuleNotFoundError",
        "True AttributeError",
        "True SystemExit",
        "3.0 100000.0",
    ]
    info = run_python(None, "-m", "duarray", "--info", PYTHONPATH=site).stdout
    assert re.search("Backend broken is not usable.*no_such_driver", info)
    assert "toy:0: toy device" in info
    done = run_python("import duarray", check=False, PYTHONPATH=site, DUARRAY_BACKEND="broken")
    assert re.search("DUARRAY_BACKEND=broken cannot be used.*no_such_driver", done.stderr)
