# What stands for one of NumPy's functions or methods. It tries each path, from the quickest.


def make_callable(kind, bint is_method=False):
    """Have Python call the instances of a class of `Callable` directly."""
    cdef Callable sample = Callable.__new__(Callable)
    if not issubclass(kind, (Ufunc, Function, Adapter)):
        raise TypeError(f"{kind} has nothing to call")
    use_vectorcall(kind, <char*>&sample.vectorcall - <char*><PyObject*>sample, is_method)


cdef inline tuple positional(PyObject** args, Py_ssize_t count):
    return tuple([<object>args[place] for place in range(count)])


cdef dict keywords(PyObject** args, Py_ssize_t count, PyObject* names):
    if names == NULL:
        return {}
    return {name: <object>args[count + place] for place, name in enumerate(<tuple>names)}


cdef class Function(Callable):
    """`path` is its name under `numpy`. A subclass has `_general(args, options)`."""

    cdef readonly object _real
    cdef readonly str _path
    cdef public Replayed _replayed
    cdef object reduce
    cdef readonly Rule _rule
    cdef Shortcut shortcut
    cdef Ufunc reducer
    cdef bint is_method, on_twin

    def __cinit__(self, real, str path not None, Rule rule not None, bint on_twin=False):
        """With `on_twin`, it is a method of the first argument's `_twin`."""
        self._real, self._path, self._rule, self.on_twin = real, path, rule, on_twin
        self.vectorcall, self.shortcut = <void*>function_vectorcall, shortcut_for(path)
        self.is_method = path.startswith("ndarray.")
        ufunc = REDUCERS.get(path.removeprefix("ndarray."))
        if ufunc is not None:
            self.reducer, self.reduce = UFUNCS.get(ufunc) or Ufunc(ufunc), ufunc.reduce


cdef object function_vectorcall(
    Function function, PyObject** args, size_t flagged, PyObject* names
):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged)
    if function.on_twin and count:
        method = PyMethod_New(function._real, (<object>args[0])._twin)
        result = call_if_small(method, function._rule, args + 1, count - 1, names)
    else:
        result = UNHANDLED
        if function.shortcut != NULL:
            result = function.shortcut(function, args, count, names)
        if result is UNHANDLED:
            result = call_if_small(function._real, function._rule, args, count, names)
    if result is not UNHANDLED:
        return result
    given, options = positional(args, count), keywords(args, count, names)
    result = None if function._replayed is None else function._replayed.again(given, options)
    return function._general(given, options) if result is None else result


make_callable(Ufunc)
make_operators()
