"""Runs an unchanged program, so that its own `import numpy` gives duarray."""

from __future__ import annotations

import atexit
import builtins
import importlib.machinery
import io
import multiprocessing.spawn
import os
import pkgutil
import runpy
import sys
import sysconfig
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from duarray import _installed, _namespace  # noqa: F401 - it completes the array type
from duarray._profiler.profile import profile

_MAIN = ("__main__", "__mp_main__")
_NEVER_REDIRECTED = ("numpy", "scipy", "duarray", "duarray_numpy", "duarray_cupy", "duarray_dask")


class Program(NamedTuple):
    """The user's own code: the main module, its package, and what is not installed in `folder`."""

    folder: Path
    package: str | None
    libraries: tuple[str, ...]  # whose imports are redirected

    def owns(self, names: dict[str, Any]) -> bool:
        name, file = str(names.get("__name__")), names.get("__file__")
        top = name.partition(".")[0]
        if top in _NEVER_REDIRECTED:
            return False
        if name in _MAIN or top == self.package:
            return True
        if not isinstance(file, str):
            return False
        path = Path(os.path.abspath(file))
        if not path.is_relative_to(self.folder):
            path = path.resolve()
        return path.is_relative_to(self.folder) and not self._is_installed(path)

    def _is_installed(self, path: Path) -> bool:
        """A virtual environment, or Python itself, may well lie below the program's folder."""
        for folder in path.parents:
            if folder == self.folder:
                return _installed.is_recorded(folder, path)
            if _installed.holds(folder, path) or folder == Path(sysconfig.get_path("stdlib")):
                return True
        return False


def redirect_imports(program: Program) -> None:
    """In this process and in those that `multiprocessing` starts from it."""
    original: Callable[..., Any] = builtins.__import__

    def redirecting(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        try:
            # Always the real one first: C code imports through here, then looks in `sys.modules`.
            module = original(name, globals, locals, fromlist, level)
            if level or name.partition(".")[0] not in program.libraries:
                return module
            if not program.owns(globals or sys._getframe(1).f_globals):
                return module
            ours = f"duarray.{name}".replace("duarray.numpy", "duarray", 1)
            top = "duarray.scipy" if name.startswith("scipy") else "duarray"
            if "._" in name and fromlist:
                return module
            mirror = original(top if "._" in name else ours, globals, locals, fromlist, level)
            return mirror if fromlist else sys.modules[top]
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    # `warnings` passes over frames from such a file, and so still blames the importing line.
    redirecting.__code__ = redirecting.__code__.replace(co_filename="<importlib._bootstrap hook>")
    builtins.__import__ = redirecting  # type: ignore[assignment]

    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {
        **prepare(name),
        "duarray": _RedirectionOnLoad(program),
    }
    # A fork server would import the main module before it is told anything.
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])


class _RedirectionOnLoad:
    """A new process unpickles this before it imports the main module again."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __reduce__(self) -> tuple[Any, ...]:
        return redirect_imports, (self._program,)


def profile_until_exit() -> None:
    counts, process = profile().__enter__(), os.getpid()

    @atexit.register
    def report() -> None:
        if os.getpid() == process:
            counts.__exit__()
            print(counts, file=sys.stderr)


def run_module(name: str, arguments: list[str], libraries: tuple[str, ...]) -> None:
    sys.argv[:] = ["-m", *arguments]
    _new_main(Program(Path.cwd(), name.partition(".")[0], libraries))
    if hasattr(runpy, "_run_module_as_main"):  # what `python -m` calls, with the same errors
        _run(runpy._run_module_as_main, name)
    else:
        _run(runpy.run_module, name, None, "__main__", True)


def run_script(script: str, arguments: list[str], libraries: tuple[str, ...]) -> None:
    """`script` is a file, or a folder or zip archive with a `__main__.py`."""
    sys.argv[:] = [script, *arguments]
    path = os.path.join(os.getcwd(), script)
    is_archive = pkgutil.get_importer(path) is not None
    folder = Path(path) if is_archive else Path(path).resolve().parent
    if not sys.flags.safe_path:
        del sys.path[0]  # the working folder, which `-m duarray` put there
    if is_archive or not sys.flags.safe_path:
        sys.path.insert(0, str(folder))
    names = _new_main(Program(folder.resolve(), None, libraries))
    if is_archive:
        if hasattr(runpy, "_run_module_as_main"):
            _run(runpy._run_module_as_main, "__main__", False)
        else:
            _run(runpy.run_path, path, None, "__main__")
        return
    try:
        with io.open_code(path) as file:
            source = file.read()
    except OSError as error:
        reason = f"[Errno {error.errno}] {error.strerror}"
        print(f"{sys.executable}: can't open file {path!r}: {reason}", file=sys.stderr)
        sys.exit(2)
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    names.update(__file__=path, __cached__=None, __loader__=loader)
    _run(exec, _run(compile, source, path, "exec", 0, True), names)


def _new_main(program: Program) -> dict[str, Any]:
    redirect_imports(program)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    if "__mp_main__" in sys.modules:  # the alias by which classes come back from other processes
        sys.modules["__mp_main__"] = main
    return vars(main)


def _run(function: Callable[..., Any], *args: Any) -> Any:
    """Python itself reports an uncaught exception and picks the exit status, less our frames."""
    try:
        return function(*args)
    except SystemExit:
        raise
    except BaseException as error:
        own = error.__traceback__ and error.__traceback__.tb_next
        hook = sys.excepthook

        def report(kind: type[BaseException], value: BaseException, _: Any) -> None:
            sys.excepthook = hook
            hook(kind, value.with_traceback(own), own)

        sys.excepthook = report
        raise
