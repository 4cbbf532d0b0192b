# The functions that Python loops call most, where NumPy's dispatch would cost more than the work.
# Each takes the commonest form of its call, and gives `UNHANDLED` for any other.

ctypedef object (*Shortcut)(Function, PyObject**, Py_ssize_t, PyObject*)


cdef inline duarray numeric(PyObject* value):
    if value.ob_type == <PyTypeObject*>duarray and (<duarray>value)._buffer is not None:
        return <duarray>value
    return None


cdef inline duarray small_and_ready(PyObject* value, npy_intp limit):
    cdef duarray array = numeric(value)
    if array is None or not 0 < array.count < limit or array._buffer.device is not PLAIN:
        return None
    return array if array._buffer.is_readable() else None


cdef duarray new_packed(int type, int rank, const npy_intp* shape, bint cleared):
    """A new host array in C order. It is not empty, and its size is known not to overflow."""
    cdef npy_intp steps[MAX_DIMS]
    cdef npy_intp nbytes = ITEMSIZES[type]
    cdef int axis
    cdef duarray array
    for axis in range(rank - 1, -1, -1):
        steps[axis], nbytes = nbytes, nbytes * shape[axis]
    array = new_array(host_buffer(nbytes, PLAIN, new_block(nbytes, cleared)), type)
    array.set_dims(rank, shape, steps)
    mind_memory()
    return array


cdef int read_shape(PyObject** items, Py_ssize_t count, npy_intp* shape) noexcept:
    """The rank of a shape that is given as integers or as one tuple of them, or else -1."""
    cdef Py_ssize_t axis
    if count == 1 and items[0].ob_type == <PyTypeObject*>tuple:
        items, count = item_array(<object>items[0]), length(<object>items[0])
    for axis in range(count):
        if axis >= MAX_DIMS or not as_integer(items[axis], &shape[axis]):
            return -1
    return count


cdef int read_dtype(PyObject* given) except -2:
    value = <object>given
    if value is float or value is None:
        return NPY_DOUBLE
    if value is bool:
        return NPY_BOOL
    if value is int:
        return NPY_LONG if ITEMSIZES[<int>NPY_LONG] == sizeof(npy_intp) else NOT_NUMERIC
    if type(value) is type:
        return type_of_scalar_class(<PyTypeObject*>given)
    return type_of_dtype(given) if issubclass(type(value), dtype_class) else NOT_NUMERIC


cdef inline bint has_at_most(PyObject* names, str name) except -1:
    return names == NULL or (length(<object>names) == 1 and (<tuple>names)[0] == name)


cdef object create(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """`zeros` and `empty`."""
    cdef npy_intp shape[MAX_DIMS]
    cdef npy_intp size = 1
    cdef int axis, rank, type = NPY_DOUBLE
    if not count or count + (names != NULL) > 2 or not has_at_most(names, "dtype"):
        return UNHANDLED
    if count + (names != NULL) == 2:
        type = read_dtype(args[1])
    rank = read_shape(args, 1, shape)
    for axis in range(rank):
        size = capped_product(size, max(shape[axis], 0))
    if rank < 0 or type == NOT_NUMERIC or not 0 < size < LARGEST_SIZE:
        return UNHANDLED
    if not context_is(current_device, PLAIN) or (size >= MIN_SIZE and not is_host_only(PLAIN)):
        return UNHANDLED
    if not fits(size * ITEMSIZES[type]):
        return UNHANDLED  # NumPy words the error
    return new_packed(type, rank, shape, function._real is numpy_zeros)


cdef object create_like(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    if count != 1 or names != NULL:
        return UNHANDLED
    cdef duarray model = small_and_ready(args[0], MIN_SIZE)
    if model is None or not (model.rank == 1 or model._is_contiguous(False)):
        return UNHANDLED
    return new_packed(model.type, model.rank, model.extents, function._path == "zeros_like")


cdef object where(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """Where the choices have one dtype or one of them is a Python number."""
    cdef Operand operands[4]
    cdef Walk walk
    cdef int place, type
    if count != 3 or names != NULL:
        return UNHANDLED
    for place in range(3):
        if not describe(<object>args[place], &operands[place]):
            return UNHANDLED
    type = min(operands[1].type, operands[2].type)
    if operands[0].type != NPY_BOOL or operands[0].buffer == NULL or type >= WEAK_INT:
        return UNHANDLED
    for place in range(1, 3):
        if operands[place].type != type and operands[place].type < WEAK_INT:
            return UNHANDLED
        if not settle_number(&operands[place], type):
            return UNHANDLED
    if not broadcast(operands, 3, &walk) or not walk.size:
        return UNHANDLED
    return produce(None, <Loop>CHOICES[type], &walk, operands, False)


cdef list CHOICES = [own_loop(_type, False) for _type in range(WEAK_INT)]


cdef object identity(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """`asarray`."""
    cdef duarray array = numeric(args[0]) if count and has_at_most(names, "dtype") else None
    cdef Py_ssize_t given = count + (names != NULL)
    if array is None or given > 2:
        return UNHANDLED
    if given == 1 or args[1] == <PyObject*>None or read_dtype(args[1]) == array.type:
        return array
    return UNHANDLED


cdef object converted(duarray array, int type):
    """A copy in C order."""
    cdef Operand operands[2]
    cdef Walk walk
    cdef npy_intp step = ITEMSIZES[type]
    cdef int axis
    describe_array(array, &operands[0])
    if not broadcast(operands, 1, &walk) or not walk.size:
        return UNHANDLED
    for axis in range(walk.rank - 1, -1, -1):
        walk.steps[1][axis], step = step, step * walk.shape[axis]
    walk.count = 2
    return produce(None, <Loop>COPIES[type], &walk, operands, False)


cdef object copy_method(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef duarray array = numeric(args[0]) if count == 1 and names == NULL else None
    return UNHANDLED if array is None else converted(array, array.type)


cdef object from_floats(items):
    cdef npy_intp place, count = length(items)
    cdef duarray result
    for place in range(count):
        kind = item_array(items)[place].ob_type
        if kind != <PyTypeObject*>float and kind != SCALAR_TYPES[<int>NPY_DOUBLE]:
            return UNHANDLED
    if not 0 < count < MIN_SIZE or tape.entries or not context_is(current_device, PLAIN):
        return UNHANDLED
    result = new_packed(NPY_DOUBLE, 1, &count, False)
    for place in range(count):
        (<double*>result.data())[place] = PyFloat_AS_DOUBLE(<object>item_array(items)[place])
    return result


cdef object copy_in_order(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """`copy` and `array`, which keep the order of the axes."""
    cdef duarray array = numeric(args[0]) if count == 1 and names == NULL else None
    if count == 1 and names == NULL and type(<object>args[0]) in (list, tuple):
        result = from_floats(<object>args[0])
        return joined(<object>args[0], True) if result is UNHANDLED else result
    if array is None or not (array.rank < 2 or array._is_contiguous(False)):
        return UNHANDLED
    return converted(array, array.type)


cdef object astype(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef duarray array = numeric(args[0]) if count == 2 and names == NULL else None
    cdef int type
    if array is None or not (array.rank < 2 or array._is_contiguous(False)):
        return UNHANDLED
    type = read_dtype(args[1])
    if type == NOT_NUMERIC or (KINDS[array.type] == b"c" and KINDS[type] != b"c"):
        return UNHANDLED
    return converted(array, type)


cdef object reshaped(duarray array, int rank, npy_intp* shape):
    cdef npy_intp steps[MAX_DIMS]
    cdef npy_intp size = 1, step = ITEMSIZES[array.type]
    cdef int axis, unknown = -1
    if rank < 0 or not array.count or not array._is_contiguous(False):
        return UNHANDLED
    for axis in range(rank):
        if shape[axis] == -1 and unknown < 0:
            unknown = axis
        else:
            size = capped_product(size, max(shape[axis], 0))
    if unknown >= 0 and size:
        shape[unknown] = array.count // size
        size *= shape[unknown]
    if size != array.count:
        return UNHANDLED
    for axis in range(rank - 1, -1, -1):
        steps[axis], step = step, step * shape[axis]
    return new_view(array, rank, shape, steps)


cdef object reshape(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef npy_intp shape[MAX_DIMS]
    cdef duarray array = numeric(args[0]) if count > 1 and names == NULL else None
    if array is None or (count > 2 and not function.is_method):
        return UNHANDLED
    return reshaped(array, read_shape(args + 1, count - 1, shape), shape)


cdef object ravel(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef npy_intp extent = -1
    cdef duarray array = numeric(args[0]) if count == 1 and names == NULL else None
    return UNHANDLED if array is None else reshaped(array, 1, &extent)


cdef object transpose(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef npy_intp axes[MAX_DIMS]
    cdef duarray view, array = numeric(args[0]) if count and names == NULL else None
    cdef uint64_t seen = 0
    cdef int place
    if array is None or (count > 2 and not function.is_method):
        return UNHANDLED
    if count == 1:
        return reversed_axes(array)
    if read_shape(args + 1, count - 1, axes) != array.rank:
        return UNHANDLED
    view = new_view(array, array.rank, array.extents, array.steps)
    for place in range(array.rank):
        if not 0 <= axes[place] < array.rank or seen >> axes[place] & 1:
            return UNHANDLED
        seen |= (<uint64_t>1) << axes[place]
        view.extents[place] = array.extents[axes[place]]
        view.steps[place] = array.steps[axes[place]]
    return view


cdef object fold(Ufunc ufunc, duarray array):
    """A sum or an extreme of all elements, if NumPy would give them to its loop in one run."""
    cdef double total[2]
    cdef char* data[3]
    cdef npy_intp steps[3]
    cdef npy_intp count = array.count
    cdef int flags, type = array.type
    cdef bint is_sum = ufunc._real is PLUS.real
    cdef Loop loop
    if count > NUMPY_BUFFER or not (KINDS[type] == b"f" and type != NPY_HALF or type == NPY_LONG):
        return UNHANDLED
    if not (is_sum or ufunc._real is MAXIMUM or ufunc._real is MINIMUM) or ITEMSIZES[type] < 8 and (
        type == NPY_LONG
    ):
        return UNHANDLED
    if array._is_contiguous(False):
        steps[1] = ITEMSIZES[type]
    elif array.rank == 1 and array.steps[0] > 0:
        steps[1] = array.steps[0]
    else:
        return UNHANDLED
    loop = ufunc.loop_for(type, type)
    if loop.function == NULL or not array._buffer.is_readable():
        return UNHANDLED
    data[0] = data[2] = <char*>total
    data[1], steps[0], steps[2], total[0] = array.data(), 0, 0, 0
    if not is_sum:
        copy_element(data[0], data[1], ITEMSIZES[type])
        data[1], count = data[1] + steps[1], count - 1
    tape.observations += 1
    PyUFunc_clearfperr()
    if count:
        loop.function(data, &count, steps, loop.data)
    flags = PyUFunc_getfperr()
    if flags:
        PyUFunc_GiveFloatingpointErrors("reduce", flags)
    return scalar_at(<char*>total, type)


cdef object MAXIMUM = numpy.maximum, MINIMUM = numpy.minimum
cdef dict REDUCERS = {
    "sum": numpy.add, "mean": numpy.add, "prod": numpy.multiply, "max": MAXIMUM, "min": MINIMUM,
    "any": numpy.logical_or, "all": numpy.logical_and,
}
cdef Rule READING = Rule(readers=5), SEARCHING = Rule(readers=5, stops_early=True)


cdef inline bint stays_on_device(duarray array) except -1:
    cdef PyObject* buffer = <PyObject*>array._buffer
    if array._buffer.is_readable() or accelerator_for(array._buffer.device) is None:
        return False
    return defers(array.count, array._buffer.device, &buffer, 1, False)


cdef object reduce(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """Goes straight to the ufunc, past the Python that NumPy has in front of it."""
    cdef duarray array = numeric(args[0]) if 0 < count <= 2 else None
    cdef PyObject* given[5]
    cdef Py_ssize_t place
    if array is None:
        return UNHANDLED
    given[0], given[1] = args[0], args[1] if count == 2 else <PyObject*>None
    given[2], given[3], given[4] = <PyObject*>None, <PyObject*>None, Py_False
    for place in range(0 if names == NULL else length(<object>names)):
        name = (<tuple>names)[place]
        if name == "axis" and count == 1:
            given[1] = args[count + place]
        elif name == "keepdims" and args[count + place].ob_type == <PyTypeObject*>bool:
            given[4] = args[count + place]
        else:
            return UNHANDLED
    # Of values that are ready, a kernel only gains by threads, and a search stops at its first hit.
    if array.count >= least_deferred and (
        array._buffer.writers or (array.count >= MIN_SIZE and not function._rule.stops_early)
    ) or stays_on_device(array):
        result = record_reduction(function.reducer, array, given[1], given[4] != Py_False)
        if result is not UNHANDLED:
            return result
    if given[1] == <PyObject*>None and given[4] == Py_False:
        if small_and_ready(args[0], MIN_SIZE) is not None:
            result = fold(function.reducer, array)
            if result is not UNHANDLED:
                return result
    if function._rule.stops_early:
        given[2] = DTYPES[<int>NPY_BOOL]
    rule = SEARCHING if function._rule.stops_early else READING
    return call_if_small(function.reduce, rule, given, 5, NULL)


cdef object mean(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef duarray array = numeric(args[0]) if count else None
    cdef npy_intp terms
    if array is None or not (array.rank and array.count):
        return UNHANDLED
    # NumPy divides in float64, which gives the same for a count that float32 can hold.
    if array.type != NPY_DOUBLE and not (array.type == NPY_FLOAT and array.count <= 1 << 24):
        return UNHANDLED
    try:
        total = reduce(function, args, count, names)
    except (TypeError, ValueError):
        return UNHANDLED  # `mean` has errors of its own for a wrong axis
    if total is UNHANDLED:
        return total
    terms = array.count // ((<duarray>total).count if type(total) is duarray else 1)
    return update(DIVIDE, total, terms) if type(total) is duarray else total / terms


cdef object small_product(first, second, bint is_dot):
    """Of two float matrices or vectors. `dot` has its own ways with all but two plain vectors."""
    cdef duarray a = small_and_ready(<PyObject*>first, UNLOCKED_SIZE), result = None
    cdef duarray b = small_and_ready(<PyObject*>second, UNLOCKED_SIZE)
    cdef npy_intp dims[4]
    cdef npy_intp steps[9]
    cdef npy_intp shape[2]
    cdef char* data[3]
    cdef double total[2]
    cdef int type, rank = 0, flags
    cdef Loop loop
    if a is None or b is None or a.type != b.type or not (0 < a.rank <= 2 and 0 < b.rank <= 2):
        return UNHANDLED
    type, dims[0], dims[2] = a.type, 1, b.extents[0]
    dims[1], dims[3] = a.count // a.extents[a.rank - 1], b.count // b.extents[0]
    if type not in (NPY_DOUBLE, NPY_FLOAT) or a.extents[a.rank - 1] != dims[2]:
        return UNHANDLED
    if max(a.count, b.count, dims[1] * dims[3]) >= MIN_SIZE:
        return UNHANDLED
    if a.count * dims[3] > 8 * UNLOCKED_SIZE:
        return UNHANDLED
    if is_dot and (a.rank + b.rank > 2 or dims[2] == 1 or min(a.steps[0], b.steps[0]) <= 0):
        return UNHANDLED
    loop = MATMUL_LOOPS[type == NPY_FLOAT]
    if loop.function == NULL:
        return UNHANDLED
    if a.rank == 2:
        shape[0], rank = dims[1], 1
    if b.rank == 2:
        shape[rank], rank = dims[3], rank + 1
    if rank:
        result = new_packed(type, rank, shape, False)
    if not (a._buffer.is_readable() and b._buffer.is_readable()):
        return UNHANDLED
    data[0], data[1], data[2] = a.data(), b.data(), result.data() if rank else <char*>total
    # As NumPy gives them: no outer loop, and a step of zero along any axis of one element.
    steps[0] = steps[1] = steps[2] = 0
    steps[3], steps[4] = a.steps[0] * (dims[1] > 1), a.steps[a.rank - 1] * (dims[2] > 1)
    steps[5], steps[6] = b.steps[0] * (dims[2] > 1), b.steps[b.rank - 1] * (dims[3] > 1)
    steps[7], steps[8] = ITEMSIZES[type] * dims[3] * (dims[1] > 1), ITEMSIZES[type] * (dims[3] > 1)
    tape.observations += 1
    PyUFunc_clearfperr()
    if is_dot:
        functions_of(DTYPES[type]).dotfunc(
            data[0], steps[4], data[1], steps[5], total, dims[2], NULL
        )
    else:
        loop.function(data, dims, steps, loop.data)
    flags = PyUFunc_getfperr()
    if flags or PyErr_Occurred() != NULL:
        return UNHANDLED  # NumPy does it again, and says what this version says
    return result if rank else scalar_at(<char*>total, type)


cdef list MATMUL_LOOPS = [find_loop(numpy.matmul, [numpy.dtype(letter)] * 3) for letter in "df"]


cdef object dot(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    if count != 2 or names != NULL:
        return UNHANDLED
    return multiply_in_core(<object>args[0], <object>args[1], True)


cdef object joined(items, bint as_rows):
    """Of small vectors with one dtype."""
    cdef duarray part, result
    cdef npy_intp shape[2]
    cdef npy_intp total = 0
    cdef int type = NOT_NUMERIC
    cdef char* end
    parts = tuple(items)
    for item in parts:
        part = small_and_ready(<PyObject*>item, MIN_SIZE)
        if part is None or part.rank != 1 or type not in (NOT_NUMERIC, part.type):
            return UNHANDLED
        if as_rows and total and part.count != shape[1]:
            return UNHANDLED
        type, total, shape[1] = part.type, total + part.count, part.count
    if not total or tape.entries or not fits(total * ITEMSIZES[type]):
        return UNHANDLED
    shape[0] = len(parts) if as_rows else total
    result = new_packed(type, 1 + as_rows, shape, False)
    end = result.data()
    tape.observations += 1
    for part in parts:
        move(part.data(), part.steps[0], end, ITEMSIZES[type], part.count, type)
        end += part.count * ITEMSIZES[type]
    return result


cdef object concatenate(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """And `stack`."""
    if count != 1 or names != NULL or type(<object>args[0]) not in (list, tuple):
        return UNHANDLED
    return joined(<object>args[0], function._path == "stack")


cdef duarray vector_at_hand(PyObject* value):
    """A ready vector of any length, for a search that reads little of it."""
    cdef duarray array = small_and_ready(value, LARGEST_SIZE)
    if array is None or array.rank != 1 or (array.count >= MIN_SIZE and tape.target is not None):
        return None
    tape.observations += 1
    return array


cdef object position(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """`argmin` and `argmax`, which stop at the first hit among booleans."""
    cdef duarray array = vector_at_hand(args[0]) if count == 1 and names == NULL else None
    cdef PyArray_ArrFuncs* loops
    cdef npy_intp found = 0
    if array is None or not array._is_contiguous(False):
        return UNHANDLED
    if array.count >= MIN_SIZE and array.type != NPY_BOOL:
        return UNHANDLED
    loops = functions_of(DTYPES[array.type])
    search = loops.argmin if function._path.endswith("min") else loops.argmax
    if search == NULL:
        return UNHANDLED
    search(array.data(), array.count, &found, NULL)
    return scalar_at(<char*>&found, NPY_INTP)


cdef object searchsorted(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """For one float in a table of them."""
    cdef duarray table = vector_at_hand(args[0]) if count == 2 and names == NULL else None
    cdef npy_intp low = 0, middle, high
    cdef double wanted
    if table is None or table.type != NPY_DOUBLE:
        return UNHANDLED
    if type_of_number(<object>args[1]) not in (WEAK_FLOAT, NPY_DOUBLE):
        return UNHANDLED
    wanted, high = PyFloat_AS_DOUBLE(<object>args[1]), table.count
    if wanted != wanted:
        return UNHANDLED
    while low < high:
        middle = low + (high - low) // 2
        if (<double*>(table.data() + middle * table.steps[0]))[0] < wanted:
            low = middle + 1
        else:
            high = middle
    return scalar_at(<char*>&low, NPY_INTP)


cdef Shortcut shortcut_for(str path) except? NULL:
    name, is_method = path.removeprefix("ndarray."), path.startswith("ndarray.")
    if name in REDUCERS:
        return mean if name == "mean" else reduce
    if path in ("zeros", "empty"):
        return create
    if path in ("zeros_like", "empty_like"):
        return create_like
    if path == "where":
        return where
    if path in ("asarray", "asanyarray"):
        return identity
    if name in ("copy", "array"):
        return copy_method if is_method else copy_in_order
    if path == "ndarray.astype":
        return astype
    if name in ("reshape", "ravel", "transpose"):
        return reshape if name == "reshape" else ravel if name == "ravel" else transpose
    if path in ("roll", "outer"):
        return roll if path == "roll" else outer
    if name == "dot":
        return dot
    if path in ("concatenate", "stack"):
        return concatenate
    if name in ("argmin", "argmax"):
        return position
    if name == "searchsorted":
        return searchsorted
    return NULL
