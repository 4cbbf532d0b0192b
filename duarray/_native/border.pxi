# Where our arrays meet other libraries' compiled code.

from cpython.object cimport Py_TPFLAGS_DICT_SUBCLASS, Py_TPFLAGS_LIST_SUBCLASS
from cpython.object cimport Py_TPFLAGS_TUPLE_SUBCLASS
from cpython.type cimport PyType_Check

cdef extern from "Python.h":
    """
    static int set_any_method(PyObject *type, PyObject *name, PyObject *member) {
        PyTypeObject *kind = (PyTypeObject *)type;
        unsigned long fixed = kind->tp_flags & Py_TPFLAGS_IMMUTABLETYPE;
        kind->tp_flags &= ~fixed;
        int status = PyObject_SetAttr(type, name, member);
        kind->tp_flags |= fixed;
        return status;
    }
    """
    int set_any_method(object kind, object name, object member) except -1

cdef enum:
    LONG_COLUMN = 1024

cdef unsigned long NESTS = (
    Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS
)
cdef Cache class_answers = Cache("class answers", 4096)
cdef Cache ufunc_answers = Cache("ufunc answers", 4096)
cdef tuple table_types = ()


cdef object answer_for(void* frame, Cache answers, str question):
    """What the general path says of the instruction that the frame is at, asked only once."""
    code = code_of(frame)
    key = (<int64_t><uintptr_t><PyObject*>code << 16) ^ PyFrame_GetLasti(frame)
    found = answers.get(key)
    if found is None or (<tuple>found)[0] is not code:
        found = answers.put(key, (code, getattr(general, question)(<object>frame)))
    return (<tuple>found)[1]


cdef bint claims_ndarray(duarray array) except -1:
    cdef void* frame = PyEval_GetFrame()
    if frame == NULL:
        return False
    answer = answer_for(frame, class_answers, "claims_ndarray")
    return general.claims_ndarray_now(<object>frame, array) if answer is None else answer


cdef object for_caller_of_ufunc(result, dict options):
    cdef void* frame = PyEval_GetFrame()
    if frame == NULL or answer_for(frame, ufunc_answers, "wants_real_from_ufunc") is False:
        return result
    return general.for_library(result, options.get("out"), <object>frame)


def set_method(kind, str name not None, member):
    """`setattr`, which also fills the type's slots, for a type that may be immutable."""
    if not PyType_Check(kind):
        raise TypeError(f"{kind!r} is not a class")
    set_any_method(kind, name, member)


def look_into_tables(tuple kinds not None):
    """Have adapters pass instances of these to the general path, for their object columns."""
    global table_types
    table_types = kinds


cdef inline bint may_hold_ours(PyObject* value) noexcept:
    cdef PyTypeObject* kind = value.ob_type
    if kind == <PyTypeObject*>duarray or kind.tp_flags & NESTS:
        return True
    if kind == &PyArray_Type:
        return type_number(real_dtype(<object>value)) == NPY_OBJECT
    for place in range(length(table_types)):
        if item_array(table_types)[place] == <PyObject*>kind:
            return True
    return False


cdef object shared_real(duarray array):
    if array._buffer is None:
        return real_of(array)
    if array._buffer.is_writeable() and array.count < MIN_SIZE:
        return leased(array, True)
    return export(array, True) if array._buffer.hook is None else general.shared_on_host(array)


@cython.final
cdef class Crossing:
    """Some values on their way to another library, with real views in place of our arrays."""

    cdef dict reals  # by the `id` of the original
    cdef dict originals  # by the `id` of what stands for it
    cdef list copies  # of lists, dicts and object arrays, each with what it held when it was made

    def __cinit__(self):
        self.reals, self.originals, self.copies = {}, {}, []

    cpdef real(self, value, int depth=0):
        if not may_hold_ours(<PyObject*>value) or depth > MAX_NESTING:
            return value
        key = <uintptr_t><PyObject*>value
        found = self.reals.get(key)
        if found is not None:
            return found
        # Only what has other holders can come again, or within itself.
        cdef bint may_recur = depth == 0 or refcount(<PyObject*>value) > 2
        if may_recur:
            self.reals[key] = value
        real = self.converted(value, depth + 1)
        if real is not value:
            self.reals[key], self.originals[<uintptr_t><PyObject*>real] = real, value
        return real

    cdef object converted(self, value, int depth):
        if type(value) is duarray:
            value = shared_real(<duarray>value)
        if is_real(value):
            return self.of_objects(value, depth)
        if not Py_TYPE(value).tp_flags & NESTS:
            return general.table_of_reals(value, self.real)
        if Py_TYPE(value).tp_flags & Py_TPFLAGS_DICT_SUBCLASS:
            changes = None
            for key, item in (<dict>value).items():
                changes = self.noted(changes, key, item, depth)
        else:
            changes = self.changes_in(value, depth)
        return value if changes is None else self.changed(value, changes)

    cdef inline dict noted(self, dict changes, key, item, int depth):
        if may_hold_ours(<PyObject*>item) and (real := self.real(item, depth)) is not item:
            changes = changes or {}
            changes[key] = real
        return changes

    cdef dict changes_in(self, sequence, int depth):
        cdef Py_ssize_t place = 0
        changes = None
        while place < length(sequence):  # a flush may run code that shortens it
            if may_hold_ours(item_array(sequence)[place]):
                changes = self.noted(changes, place, <object>item_array(sequence)[place], depth)
            place += 1
        return changes

    cdef object changed(self, nest, dict changes):
        if isinstance(nest, tuple):
            items = tuple([changes.get(place, item) for place, item in enumerate(nest)])
            if type(nest) is tuple:
                return items
            return nest._make(items) if hasattr(nest, "_make") else nest
        copy = nest.copy() if type(nest) in (list, dict) else general.shallow_copy(nest)
        for key, real in changes.items():
            copy[key] = real
        self.copies.append((copy, contents(copy)))
        return copy

    cdef object of_objects(self, real, int depth):
        if type_number(real_dtype(real)) != NPY_OBJECT:
            return real
        if real.size > LONG_COLUMN and type(real.flat[0]) is str:  # text, not worth a search
            return real
        changes = self.changes_in(real.ravel().tolist(), depth)
        if changes is None:
            return real
        copy = real.copy("C")
        for place, item in changes.items():
            cell = real_data(copy) + <Py_ssize_t>place * sizeof(PyObject*)
            pack_element(real_dtype(copy), cell, item)
        self.copies.append((copy, contents(copy)))
        return copy

    cdef object original(self, value):
        return self.originals.get(<uintptr_t><PyObject*>value, value)

    cdef int pass_changes_back(self) except -1:
        for copy, before in self.copies:
            now = contents(copy)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                nest = self.original(copy)
                if is_real(copy):
                    for place, item in enumerate(now):
                        nest[numpy.unravel_index(place, copy.shape)] = self.original(item)
                    continue
                nest.clear()
                if isinstance(nest, dict):
                    nest.update({key: self.original(item) for key, item in copy.items()})
                else:
                    nest.extend([self.original(item) for item in copy])
        return 0


cdef list contents(nest):
    if is_real(nest):
        return nest.ravel().tolist()
    return [*nest, *nest.values()] if isinstance(nest, dict) else list(nest)


def real_views(value):
    """The value, with a real view for each of our arrays that it is or holds."""
    return (<Crossing>Crossing.__new__(Crossing)).real(value)


cdef class Adapter(Callable):
    """Calls `_real` with real views of our arrays. It adds no frame, which some callees inspect."""

    cdef readonly object _real
    cdef readonly bint _is_in_place  # whether the library itself now holds it
    cdef bint nests, has_self

    def __cinit__(self, real, bint is_in_place=False, bint nests=True, bint has_self=False):
        """Without `nests`, only arguments that are our arrays are replaced. A `self` never is."""
        self._real, self._is_in_place = real, is_in_place
        self.nests, self.has_self = nests, has_self
        self.vectorcall = <void*>adapter_vectorcall


cdef bint has_nested_arrays(PyObject* value) noexcept:
    """False for what certainly holds none of ours, such as a point or a shape."""
    if value.ob_type == <PyTypeObject*>duarray:
        return (<duarray>value)._buffer is None and holds_objects(<duarray>value)
    if value.ob_type != <PyTypeObject*>tuple:
        return may_hold_ours(value)
    for place in range(length(<object>value)):
        if may_hold_ours(item_array(<object>value)[place]):
            return True
    return False


cdef object adapter_vectorcall(Adapter adapter, PyObject** args, size_t flagged, PyObject* names):
    cdef Py_ssize_t place, count = PyVectorcall_NARGS(flagged)
    cdef Py_ssize_t total = count + (0 if names == NULL else length(<object>names))
    cdef bint has_ours = False
    cdef Crossing crossing = None
    for place in range(adapter.has_self, total):
        has_ours |= args[place].ob_type == <PyTypeObject*>duarray
        if adapter.nests and crossing is None and has_nested_arrays(args[place]):
            crossing = Crossing.__new__(Crossing)
    if crossing is None and not has_ours:
        return PyObject_Vectorcall(adapter._real, args, flagged, names)
    cdef list reals = [<object>args[place] for place in range(total)]
    for place in range(adapter.has_self, total):
        if crossing is not None:
            reals[place] = crossing.real(reals[place])
        elif args[place].ob_type == <PyTypeObject*>duarray:
            first = place_of(args[place], args, total)
            reals[place] = reals[first] if first < place else shared_real(<duarray>args[place])
    try:
        result = PyObject_Vectorcall(adapter._real, item_array(reals), count, names)
    finally:
        if crossing is not None:
            crossing.pass_changes_back()
    # A function that gives an argument back gives the caller's own.
    if type(result) is not tuple:
        return callers_own(result, args, reals, crossing)
    return tuple([callers_own(item, args, reals, crossing) for item in <tuple>result])


cdef inline Py_ssize_t place_of(PyObject* value, PyObject** values, Py_ssize_t count) noexcept:
    cdef Py_ssize_t place = 0
    while place < count and values[place] != value:
        place += 1
    return place


cdef inline object callers_own(value, PyObject** args, list reals, Crossing crossing):
    cdef Py_ssize_t place = place_of(<PyObject*>value, item_array(reals), len(reals))
    if place < len(reals):
        return <object>args[place]
    return value if crossing is None else crossing.original(value)
