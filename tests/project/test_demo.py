"""The demo, and the set-up that `make demo` and `make test` do."""

import os
import runpy
import shutil
import subprocess
import sys

import numpy
import pytest

import prepare
from conftest import why_no_gpu
from oracle import ROOT, run_python

Image = pytest.importorskip("PIL.Image", reason="needs Pillow, which `make test` installs")
DEMO = ROOT / "docs" / "examples" / "diffusion.py"


def report(done):
    lines = (line.partition(":") for line in done.stdout.splitlines())
    return {label: text.strip() for label, _, text in lines}


def assert_one_round_trip(lines):
    assert lines["Uploaded"].startswith("1 x the picture")
    assert lines["Downloaded"].startswith("1 x the picture")
    assert (lines["Fallbacks"], lines["Largest difference"]) == ("0", "0")


@pytest.fixture
def demo(monkeypatch, tmp_path):
    """Runs the demo in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["diffusion.py", "--steps=20", *map(str, arguments)])
        runpy.run_path(str(DEMO), run_name="__main__")

    return run


def noisy_edge(channels=()):
    """Dark on the left and light on the right."""
    noise = numpy.random.default_rng(0).integers(0, 12, (24, 32, *channels))
    noise[:, 16:] += 200
    return noise.astype(numpy.uint8)


def test_a_device_that_starts_midway_gets_one_upload_and_one_download(tmp_path):
    # Naming a backend in the variable would start it at import, unlike a GPU under `auto`.
    code = f"""
        import runpy
        from duarray._settings import settings
        settings.backend = "sim"
        runpy.run_path({str(DEMO)!r}, run_name="__main__")
    """
    done = run_python(code, "--steps=50", "--output", tmp_path / "out.png")
    assert_one_round_trip(report(done))
    assert "duarray: step 50 of 50" in done.stderr
    with Image.open(tmp_path / "out.png") as image:
        assert (image.size, image.mode) == ((640, 427), "RGB")


@pytest.mark.parametrize(("name", "place"), [("sim", "the simulated device"), ("", "the GPU")])
def test_the_demo_says_where_it_ran(tmp_path, name, place):
    if not name and why_no_gpu():
        pytest.skip(why_no_gpu())
    steps = 6 if name else 100
    options = (f"--steps={steps}", "--output", tmp_path / "out.png")
    lines = report(run_python(None, DEMO, *options, DUARRAY_BACKEND=name))
    assert lines["Ran on"] == place
    assert int(lines["Kernels"].split()[0]) <= steps + 2
    assert_one_round_trip(lines)


@pytest.mark.parametrize(
    ("mode", "written"),
    [("L", "L"), ("LA", "LA"), ("RGB", "RGB"), ("RGBA", "RGBA"), ("P", "RGB"), ("CMYK", "RGB")],
)
def test_noise_goes_and_the_edge_stays(demo, host, capsys, mode, written):
    image = Image.fromarray(noisy_edge((3,))).convert(mode, palette=Image.Palette.ADAPTIVE)
    if "A" in mode:
        image.putalpha(Image.fromarray(noisy_edge()))
    image.save("in.tiff")
    demo("in.tiff")
    assert "Ran on:             the host" in capsys.readouterr().out
    with Image.open("diffusion.png") as result:
        assert result.mode == written
        if "A" in mode:
            numpy.testing.assert_array_equal(result.getchannel("A"), noisy_edge())
        before, after = (numpy.array(one.convert("L"), float) for one in (image, result))
    assert after[2:-2, 2:14].std() < 0.6 * before[2:-2, 2:14].std()
    assert (after[:, 16] - after[:, 15]).min() > 180


def test_sixteen_bits_are_kept(demo, host):
    values = numpy.full((9, 9), 40_001, numpy.uint16)
    Image.fromarray(values).save("in.png")
    demo("in.png")
    with Image.open("diffusion.png") as result:
        numpy.testing.assert_array_equal(result, values)


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (40, 3)])
def test_pictures_with_hardly_an_inside(demo, host, size):
    Image.new("RGB", size, (9, 99, 199)).save("in.png")
    demo("in.png")
    with Image.open("diffusion.png") as result:
        assert result.getcolors() == [(size[0] * size[1], (9, 99, 199))]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.png"], "Cannot read 'absent.png': No such file"),
        (["."], "Cannot read '.': Is a directory"),
        (["text.png"], "Cannot read 'text.png': it is not a picture"),
        (["cut.png"], "Cannot read 'cut.png': .*truncated"),
        (["in.png", "--output=in.png"], "would overwrite 'in.png'"),
        (["in.png", "--output=absent/out.png"], "Cannot write 'absent/out.png': No such file"),
    ],
)
def test_a_bad_file_gets_one_line(demo, host, tmp_path, arguments, message):
    Image.fromarray(noisy_edge((3,))).save("in.png")
    (tmp_path / "text.png").write_text("words")
    (tmp_path / "cut.png").write_bytes((tmp_path / "in.png").read_bytes()[:300])
    with pytest.raises(SystemExit, match=message) as exit:
        demo(*arguments)
    assert "\n" not in str(exit.value)
    assert not (tmp_path / "diffusion.png").exists()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_hands_over_the_path_as_it_is():
    path = '-my "best" $(shell echo x) `day` $HOME\'s #1; 50%.png'
    command = ["make", "demo", "VENV=", f"PYTHON={sys.executable}", f"PICTURE={path}"]
    command.append("PREPARE=@:")  # other tests are using the core, so it must not be rebuilt
    environment = os.environ | {"DUARRAY_BACKEND": "numpy", "MAKEFLAGS": ""}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode
    assert done.stderr.splitlines()[0] == f"Cannot read {path!r}: No such file or directory."


@pytest.fixture
def clone(tmp_path):
    """A checkout whose core is not built."""
    built = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    for name in ("duarray", "backends"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=built)
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def python_in(folder, *arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_importing_a_clone_that_is_not_built_names_the_command(clone):
    error = python_in(clone, "-c", "import duarray").stderr
    assert error.count("Traceback") == 1
    assert "python setup.py build_ext --inplace" in error.splitlines()[-1]


@pytest.mark.skipif(os.name == "nt", reason="setuptools has its own message for MSVC")
def test_a_missing_compiler_gets_one_line(clone):
    done = python_in(clone, "setup.py", "--quiet", "build_ext", "--inplace", CC="absent-compiler")
    assert done.returncode
    assert done.stderr.splitlines()[-1].startswith("duarray needs a C compiler: install gcc")
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs a shell script")
def test_the_core_is_rebuilt_when_its_source_changes_and_not_otherwise(clone):
    pytest.importorskip("Cython")
    folder, compiler = clone / "duarray" / "_native", clone / "compiler"
    (folder / "core.pyx").write_text("")
    compiler.write_text('#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\n: > "$2"\n')
    compiler.chmod(0o755)

    def compiles():
        variables = {"CC": str(compiler), "LDSHARED": str(compiler)}
        done = python_in(clone, "setup.py", "--quiet", "build_ext", "--inplace", **variables)
        assert not done.returncode, done.stderr
        return "Compiling" in done.stdout

    assert compiles()
    (folder / "core.pyi").write_text("")
    assert not compiles()
    with (folder / "array.pxi").open("a") as source:
        source.write("\n")
    assert compiles()


@pytest.mark.parametrize(
    ("gpu", "extras"),
    [
        ((13, (9, 0)), ["demo", "cuda13"]),
        ((14, (12, 0)), ["demo", "cuda13"]),
        ((13, (6, 1)), ["demo", "cuda12"]),
        ((12, (8, 6)), ["demo", "cuda12"]),
        ((11, (7, 0)), ["demo"]),
        (None, ["demo"]),
    ],
)
def test_the_extra_matches_the_driver_and_the_card(gpu, extras):
    assert prepare.extras_for("demo", gpu) == extras


def test_on_windows_the_set_up_asks_for_wsl(monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="WSL"):
        patch.setattr(prepare, "run", lambda *args: pytest.fail("it went on to install"))
        patch.setattr(sys, "platform", "win32")
        prepare.main(tmp_path, "demo")
    if not shutil.which("make"):
        pytest.skip("needs make")
    command = ["make", "--dry-run", "demo", "VENV=", "OS=Windows_NT"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and "WSL" in done.stderr


def test_the_driver_is_found_where_cuda_runs():
    if why_no_gpu():
        pytest.skip(why_no_gpu())
    import cupy

    version, (major, minor) = prepare.driver_and_card()
    assert version == cupy.cuda.runtime.driverGetVersion() // 1000
    assert f"{major}{minor}" == cupy.cuda.Device(0).compute_capability
