"""`python -m duarray program` behaves as `python program` does, but for the program's NumPy."""

import multiprocessing
import textwrap

import pytest

from oracle import run_python


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, code=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(code))

    return write


def run(*args, **options):
    return run_python(None, "-m", "duarray", *args, **options)


def test_only_the_programs_own_imports_change(write, tmp_path):
    for (
        name
    ) in "app/beside app/package/inner app/.venv/site-packages/installed app/vendored".split():
        write(f"{name}.py", "import numpy")
    write("app/vendored-1.dist-info/RECORD", "vendored.py,,")
    write("elsewhere/distant.py", "import numpy")
    code = """
        import pickle, sys
        sys.path += ["app/.venv/site-packages", "elsewhere"]
        import beside, package.inner, installed, vendored, distant
        print(*[m.numpy.__name__ for m in (beside, package.inner, installed, vendored, distant)])
        import numpy.linalg, numpy._core.multiarray, numpy.fft as fft
        from numpy.lib.stride_tricks import sliding_window_view
        from numpy.random import default_rng
        from numpy._core import umath
        print(numpy.__name__, fft.__name__, umath.__name__, sys.modules["numpy"].__name__)
        def late():
            from numpy import ones
            return ones(3)
        real = pickle.loads(pickle.dumps(distant.numpy.ones(3)))
        made = late(), default_rng().random(2), sliding_window_view(late(), 2), real
        print(*[type(x).__name__ for x in made])
    """
    write("app/main.py", code)
    assert run("app/main.py").stdout.splitlines() == [
        "duarray duarray numpy numpy numpy",
        "duarray duarray.fft numpy._core.umath numpy",
        "duarray duarray duarray ndarray",
    ]


def test_an_installed_module_and_its_package_are_the_program(write, tmp_path):
    write("site-packages/tool/__init__.py", "import numpy")
    write("site-packages/other.py", "import numpy")
    code = (
        "import numpy, other, tool; print(*[m.__name__ for m in (numpy, tool.numpy, other.numpy)])"
    )
    write("site-packages/tool/__main__.py", code)
    done = run("-m", "tool", PYTHONPATH=tmp_path / "site-packages")
    assert done.stdout == "duarray duarray numpy\n"


IDENTITY = """
    import atexit, sys, numpy as np
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
    atexit.register(lambda: print(sys.modules["__main__"].np.arange(3) * 2))
    sys.exit(3)
"""
ARGUMENTS = ["--profile", "-m", "--", "-h", "two words"]
LIKE_PYTHON = {
    "script": (IDENTITY, ["app/main.py", *ARGUMENTS]),
    "module": (IDENTITY, ["-m", "app.main", *ARGUMENTS]),
    "folder": (IDENTITY, ["app", *ARGUMENTS]),
    "error in an import": ("import failing", ["app/main.py"]),
    "error in a module": ("1 / 0", ["-mapp.main"]),
    "syntax error": ("def", ["app/main.py"]),
    "interrupt": ("raise KeyboardInterrupt", ["app/main.py"]),
    "own hook": (
        "import sys; sys.excepthook = lambda *e: print(e[2].tb_next); 1 / 0",
        ["app/main.py"],
    ),
    "no script": ("", ["absent.py"]),
    "no module": ("", ["-m", "absent"]),
}


@pytest.mark.parametrize("case", LIKE_PYTHON)
def test_output_and_status_are_pythons(write, case):
    code, arguments = LIKE_PYTHON[case]
    write("app/main.py", code)
    write("app/__main__.py", code)
    write("app/failing.py", "import warnings; warnings.warn('old', stacklevel=2); import absent")
    got, want = run(*arguments, check=False), run_python(None, *arguments, check=False)
    assert (got.stdout, got.stderr, got.returncode) == (want.stdout, want.stderr, want.returncode)


@pytest.mark.parametrize(
    "method", [m for m in multiprocessing.get_all_start_methods() if "loky" not in m]
)
def test_other_processes_get_duarray_too(write, method):
    write("beside.py", "import numpy")
    code = """
        import collections, multiprocessing, sys
        import numpy as np, beside
        Answer = collections.namedtuple("Answer", "names total")
        def work(x):
            return Answer((np.__name__, beside.numpy.__name__), float((x * 2).sum()))
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(*pool.apply(work, [np.ones(100_000) + 1]))
    """
    write("main.py", code)
    assert run("main.py", method).stdout == "('duarray', 'duarray') 400000.0\n"


def test_profile_prints_a_table_even_after_an_error(write):
    write("main.py", "import numpy as np\nprint((np.ones(100_000) * 2).sum())\nraise SystemExit(4)")
    done = run("--profile", "main.py", check=False)
    assert (done.stdout, done.returncode) == ("200000.0\n", 4)
    by_line = done.stderr.partition("\n\n")[0].splitlines()
    assert [row.split("  ")[0] for row in by_line] == [
        "line",
        "main.py:2",
        "total",
        "not seen",
        "elapsed",
    ]


@pytest.mark.parametrize("arguments", [[], ["--info", "main.py"], ["--fast", "main.py"], ["-m"]])
def test_a_wrong_command_line_gives_the_usage(arguments):
    done = run(*arguments, check=False)
    assert done.returncode == 2 and done.stderr.startswith("usage: python -m duarray")
