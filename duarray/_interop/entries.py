"""What a library needs beyond the wrapping of its compiled code. Each takes the library's module.

Its own protocols are always used. Anything that replaces a part of it obeys DUARRAY_ADAPT.
"""

from __future__ import annotations

import functools
import importlib
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy

from duarray._array.array import duarray
from duarray._dispatch import wrappers
from duarray._interop import adapting
from duarray._native import core
from duarray._settings import settings

Entry = Callable[[Any], None]


def _patches(entry: Entry) -> Entry:
    return lambda library: entry(library) if settings.adapt else None


@_patches
def opencv(cv2: Any) -> None:
    # Its package takes the compiled module's place among the imported ones.
    compiled = getattr(cv2, "_native", cv2)
    adapting.rebind(adapting.wrap_compiled(compiled, "cv2"))
    for kind in adapting.compiled_classes(compiled, "cv2"):
        if types.GetSetDescriptorType in map(type, vars(kind).values()):
            core.set_method(kind, "__setattr__", _store)


def _store(instance: Any, name: str, value: Any) -> None:
    """As in `kalman.transitionMatrix = array`."""
    is_compiled = type(getattr(type(instance), name, None)) is types.GetSetDescriptorType
    object.__setattr__(instance, name, core.real_views(value) if is_compiled else value)


@_patches
def numpy_random(random: Any) -> None:
    """For code that imports NumPy itself. Its `shuffle` would duplicate the rows of our arrays."""
    seeded = random.SeedSequence, *random.BitGenerator.__subclasses__()
    for kind in (random.Generator, random.RandomState, *seeded):
        adapting.wrap_methods(kind, nests=False)
    default_rng = adapting.wrapped_in_place(random.default_rng, nests=False)
    shuffle = random.shuffle.__self__.shuffle
    adapting.rebind({id(random.shuffle): shuffle, id(random.default_rng): default_rng})


def pandas(library: Any) -> None:
    core.look_into_tables((library.Series, library.DataFrame))
    if not settings.adapt:
        return
    scalars = library.Timestamp, library.Timedelta, type(library.NA), type(library.NaT)
    operators = adapting.OPERATORS | {"__array_ufunc__"}
    for kind in {kind for scalar in scalars for kind in scalar.__mro__}:
        if kind.__module__.startswith("pandas"):
            adapting.wrap_methods(kind, lambda name, _: name in operators, nests=False)
    json, compiled = library.io.json._json, library._libs.lib
    map_infer, narrowed = compiled.map_infer, compiled.maybe_convert_objects

    @functools.wraps(map_infer)
    def map_and_unbox(values: Any, function: Any, convert: bool = True, **options: Any) -> Any:
        """pandas takes a 0-d result for a number, as from `apply(lambda v: np.where(v, 1, 0))`."""
        cells = map_infer(values, function, convert=convert, **options)
        if cells.dtype != object or duarray not in map(type, cells):
            return cells
        for place, cell in enumerate(cells):
            cells[place] = cell.item() if type(cell) is duarray and not cell.ndim else cell
        return narrowed(cells) if convert else cells

    json.ujson_dumps = adapting.wrapped_in_place(json.ujson_dumps)
    compiled.map_infer = map_and_unbox


@_patches
def pillow(image: Any) -> None:
    # It reads `__array_interface__`, whose address would keep the array on the host for life.
    adapting.rebind({id(image.fromarray): adapting.wrapped_in_place(image.fromarray)})


@_patches
def polars(library: Any) -> None:
    imports: Any = importlib.import_module("polars._dependencies")
    might_be = imports._might_be
    imports._might_be = lambda kind, package: might_be(_as_numpys(kind), package)
    _give_real_results(library.Series, "map_elements", 0)
    _give_real_results(library.DataFrame, "map_rows", 0)


def _give_real_results(kind: type, name: str, place: int) -> None:
    """Wrap a method whose argument `function`, at this place, returns values to compiled code."""
    method = getattr(kind, name)

    def converting(function: Any) -> Any:
        return functools.wraps(function)(lambda *args: core.real_views(function(*args)))

    @functools.wraps(method)
    def call(self: Any, *args: Any, **options: Any) -> Any:
        if callable(options.get("function")):
            options["function"] = converting(options["function"])
        elif len(args) > place and callable(args[place]):
            args = (*args[:place], converting(args[place]), *args[place + 1 :])
        return method(self, *args, **options)

    core.set_method(kind, name, call)


def _as_numpys(kind: type) -> type:
    return numpy.ndarray if kind is duarray else kind


@_patches
def sympy(library: Any) -> None:
    conversion: Any = sys.modules.get("sympy.core.sympify")
    is_numpys = conversion._is_numpy_instance
    conversion._is_numpy_instance = lambda value: type(value) is duarray or is_numpys(value)


@_patches
def orjson(library: Any) -> None:
    dumps, flag = library.dumps, library.OPT_SERIALIZE_NUMPY

    @functools.wraps(dumps)
    def with_our_arrays(value: Any, /, default: Any = None, option: Any = None) -> Any:
        if type(option) is not int or not option & flag:
            return dumps(value, default, option)

        def convert(item: Any) -> Any:
            if type(item) is duarray:
                return core.real_views(item)
            if default is None:
                raise TypeError(f"Type is not JSON serializable: {type(item).__name__}")
            return default(item)

        return dumps(value, convert, option)

    adapting.rebind({id(dumps): with_our_arrays})


def arrow(pyarrow: Any) -> None:
    def as_arrow(self: duarray, type: Any = None) -> Any:
        return pyarrow.array(core.real_views(self), type)

    core.add_members({"__arrow_array__": as_arrow})


def jax(library: Any) -> None:
    def conversion(self: duarray) -> Callable[[], Any]:
        if self.__dlpack_device__()[0] != 1:  # type: ignore[attr-defined]
            raise AttributeError("JAX takes an array on a GPU through __cuda_array_interface__")
        return functools.partial(core.real_views, self)

    core.add_members({"__jax_array__": property(conversion)})
    if settings.adapt:  # `jit` and `lax` go by tables of types, and no longer ask an argument
        tracing, dtypes = (importlib.import_module(f"jax._src.{n}") for n in ("core", "dtypes"))
        abstract, canonical = tracing.pytype_aval_mappings, dtypes.canonicalize_value
        dtypes.canonicalize_value_handlers[duarray] = lambda x: canonical(core.real_views(x))
        abstract[duarray] = abstract[numpy.ndarray]


def numba(library: Any) -> None:
    typeof = importlib.import_module("numba.extending").typeof_impl
    typeof.register(duarray, typeof.dispatch(numpy.ndarray))
    if not settings.adapt:
        return
    # Compiled code never sees our arrays, so that its cache on disk serves other programs too.
    dispatcher = importlib.import_module("numba.core.dispatcher")._DispatcherBase
    reader = importlib.import_module("numba.core.interpreter").Interpreter
    read_global, read_cell = reader.get_global_value, reader.get_closure_value
    reader.get_global_value = lambda self, name: _numpys_own(read_global(self, name))
    reader.get_closure_value = lambda self, index: _numpys_own(read_cell(self, index))
    for kind in (dispatcher, importlib.import_module("numba.stencils.stencil").StencilFunc):
        kind.__call__ = adapting.wrapped_in_place(kind.__call__, has_self=True)
    lowering = importlib.import_module("numba.core.pylowering").PyLower
    look_up, constant = lowering.lower_global, lowering.lower_const
    overload = library.extending.overload

    def lower_global(self: Any, name: str, value: Any) -> Any:
        """Object mode reads a name again as it runs, and would find ours."""
        home = value.__name__ if type(value) is types.ModuleType else None
        is_numpys = str(home or getattr(value, "__module__", "")).partition(".")[0] == "numpy"
        return constant(self, value) if is_numpys else look_up(self, name, value)

    @functools.wraps(overload)
    def overload_numpys(function: Any, *args: Any, **options: Any) -> Any:
        return overload(_numpys_own(function), *args, **options)

    lowering.lower_global = lower_global
    adapting.rebind({id(overload): overload_numpys})


def _numpys_own(value: Any) -> Any:
    """What a name in jitted code would hold, had the program imported NumPy."""
    if issubclass(type(value), wrappers.Function):
        return value.__wrapped__
    if issubclass(type(value), (wrappers.Ufunc, wrappers.Constructor)):
        return value._real
    if type(value) is types.ModuleType and value.__name__.partition(".")[0] == "duarray":
        path = value.__name__.removeprefix("duarray")
        is_scipys = path.split(".")[1:2] == ["scipy"]
        return sys.modules.get(path[1:] if is_scipys else f"numpy{path}", value)
    return core.real_views(value) if issubclass(type(value), (duarray, tuple)) else value


@_patches
def duckdb(library: Any) -> None:
    connection, replaced = library.DuckDBPyConnection, {}
    for name in ("sql", "query", "execute", "from_query", "table"):
        function = getattr(library, name)
        replaced[id(function)] = _with_real_variables(function)
        core.set_method(connection, name, _with_real_variables(getattr(connection, name)))
    adapting.rebind(replaced)
    relation = library.DuckDBPyRelation
    core.set_method(relation, "query", _with_real_variables(relation.query))
    _give_real_results(connection, "create_function", 1)


def _with_real_variables(function: Callable[..., Any]) -> Callable[..., Any]:
    """DuckDB looks for the tables that a query names among its caller's variables."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        frame = sys._getframe(1)
        texts = [value for value in (*args, *options.values()) if isinstance(value, str)]
        words = set(re.findall(r"\w+", " ".join(texts)))
        variables = {**frame.f_globals, **frame.f_locals}
        variables |= {name: core.real_views(variables[name]) for name in words & variables.keys()}
        return eval(_CALL, {"_call": (function, args, options)}, variables)

    return call


_CALL = compile("_call[0](*_call[1], **_call[2])", "<duarray>", "eval")
