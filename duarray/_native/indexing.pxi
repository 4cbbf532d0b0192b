# `x[key]` and `x[key] = value` for integers, slices, None and `...`.

cdef enum:
    ELEMENT, VIEW, OTHER_KEY

cdef struct Selection:
    int rank
    npy_intp offset
    npy_intp shape[MAX_DIMS]
    npy_intp steps[MAX_DIMS]

cdef extern from "Python.h":
    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step

cdef object get_real_item = operator.getitem, set_real_item = operator.setitem


cdef inline bint as_integer(PyObject* item, Py_ssize_t* value) noexcept:
    """False unless it is an integer, and no bool, that is far from overflowing."""
    if item.ob_type == <PyTypeObject*>int and is_one_digit(item):
        value[0] = one_digit(item)
        return True
    return as_any_integer(item, value)


cdef bint as_any_integer(PyObject* item, Py_ssize_t* value) noexcept:
    cdef int overflow = 0, type
    cdef long long whole = 0
    if item.ob_type == <PyTypeObject*>int:
        whole = PyLong_AsLongLongAndOverflow(<object>item, &overflow)
    else:
        type = type_of_scalar_class(item.ob_type)
        if type == NOT_NUMERIC or (KINDS[type] != b"i" and KINDS[type] != b"u"):
            return False
        if ITEMSIZES[type] == 8:
            memcpy(&whole, scalar_cell(<object>item), 8)
            overflow = KINDS[type] == b"u" and whole < 0
        else:
            CASTS[type][<int>NPY_LONGLONG](scalar_cell(<object>item), &whole, 1)
    value[0] = <Py_ssize_t>whole
    return not overflow and -LARGEST_SIZE < whole < LARGEST_SIZE


cdef inline bint unpack_slice(PyObject* key, Py_ssize_t* ends) noexcept:
    cdef PySliceObject* given = <PySliceObject*>key
    ends[2] = 1
    if given.step != <PyObject*>None and not (as_integer(given.step, &ends[2]) and ends[2]):
        return False
    ends[0] = PY_SSIZE_T_MAX if ends[2] < 0 else 0
    ends[1] = PY_SSIZE_T_MIN if ends[2] < 0 else PY_SSIZE_T_MAX
    return (given.start == <PyObject*>None or as_integer(given.start, &ends[0])) and (
        given.stop == <PyObject*>None or as_integer(given.stop, &ends[1])
    )


cdef inline int select(duarray array, key, Selection* chosen) noexcept:
    """`OTHER_KEY` also stands for a key that NumPy would refuse."""
    cdef PyObject* lone = <PyObject*>key
    cdef PyObject** items = item_array(key) if type(key) is tuple else &lone
    cdef Py_ssize_t count = length(key) if type(key) is tuple else 1, place, later, index, extent
    cdef Py_ssize_t ends[3]
    cdef int axis = 0, rank = 0, skipped
    cdef bint has_ellipsis = False
    cdef PyObject* item
    chosen.offset = array.offset
    if array.rank + count > MAX_DIMS:
        return OTHER_KEY
    for place in range(count):
        item = items[place]
        if item == <PyObject*>None:
            chosen.shape[rank], chosen.steps[rank] = 1, 0
            rank += 1
        elif item == <PyObject*>Ellipsis:
            skipped = array.rank - axis
            for later in range(place + 1, count):
                skipped -= items[later] != <PyObject*>None
            if has_ellipsis or skipped < 0:
                return OTHER_KEY
            has_ellipsis = True
            for later in range(skipped):
                chosen.shape[rank], chosen.steps[rank] = array.extents[axis], array.steps[axis]
                rank, axis = rank + 1, axis + 1
        elif axis >= array.rank:
            return OTHER_KEY
        elif item.ob_type == <PyTypeObject*>slice:
            if not unpack_slice(item, ends):
                return OTHER_KEY
            extent = PySlice_AdjustIndices(array.extents[axis], &ends[0], &ends[1], ends[2])
            if not extent:
                ends[0], ends[2] = 0, 1
            elif extent == 1 and magnitude(ends[2]) > 1 << 20:
                ends[2] = 1  # the product could overflow
            chosen.offset += ends[0] * array.steps[axis]
            chosen.shape[rank], chosen.steps[rank] = extent, ends[2] * array.steps[axis]
            rank, axis = rank + 1, axis + 1
        else:
            extent = array.extents[axis]
            if not (as_integer(item, &index) and -extent <= index < extent):
                return OTHER_KEY
            chosen.offset += (index + extent if index < 0 else index) * array.steps[axis]
            axis += 1
    while axis < array.rank:
        chosen.shape[rank], chosen.steps[rank] = array.extents[axis], array.steps[axis]
        rank, axis = rank + 1, axis + 1
    chosen.rank = rank
    return VIEW if rank or has_ellipsis else ELEMENT


cdef inline duarray selected(duarray array, Selection* chosen):
    cdef duarray view = new_view(array, chosen.rank, chosen.shape, chosen.steps)
    view.offset = chosen.offset
    return view


cdef object get_item(duarray array, key):
    cdef Selection chosen
    cdef Buffer buffer = array._buffer
    cdef PyObject* args[2]
    cdef int kind = OTHER_KEY if buffer is None else select(array, key, &chosen)
    if kind == VIEW:
        return selected(array, &chosen)
    if kind == ELEMENT:
        if array._stays_array:
            return array
        if buffer.writers and accelerator_for(buffer.device) is None:
            compute((buffer,))
        if not buffer.is_readable():
            return general.element(selected(array, &chosen))
        tape.observations += 1
        return scalar_at(buffer.block.data + chosen.offset, array.type)
    if buffer is None and holds_objects(array) and selects_element(array, key):
        return array.held[key]  # as it is, even if that is a real array
    if buffer is None and type(key) is str:
        return field(array, key)
    args[0], args[1] = <PyObject*>array, <PyObject*>key
    result = get_picks(array, key) if array.rank == 1 else UNHANDLED
    if result is UNHANDLED:
        result = get_masked(array, key)
    if result is UNHANDLED:
        result = call_if_small(get_real_item, GETTING, args, 2, NULL)
    return general.get_item(array, key) if result is UNHANDLED else result


cdef inline bint holds_objects(duarray array) noexcept:
    return is_real(array.held) and type_number(real_dtype(array.held)) == NPY_OBJECT


cpdef bint selects_element(duarray array, key) except -1:
    cdef Py_ssize_t index
    items = key if type(key) is tuple else (key,)
    for item in items:
        if not as_integer(<PyObject*>item, &index):
            return False
    return len(items) == array.ndim


cdef int set_item(duarray array, key, value) except -1:
    cdef Selection chosen
    cdef PyObject* args[3]
    cdef double cell[2]
    cdef int own, kind = select(array, key, &chosen) if array._writeable else OTHER_KEY
    if kind == ELEMENT and array._buffer.is_writeable():
        own = type_of_number(value)
        if own != NOT_NUMERIC:
            if not convert_number(value, own, array.type, cell):
                buffer, own = array._buffer, array.type
                pack_element(DTYPES[own], cell, value)
                if array._buffer is not buffer or array.type != own:
                    return 0  # a warning's handler has taken the element away
            if array._buffer.is_writeable():  # a warning may have run any code
                tape.observations += 1
                array._buffer.finding = None
                copy_element(
                    array._buffer.block.data + chosen.offset, <char*>cell, ITEMSIZES[array.type]
                )
                return 0
    if kind != OTHER_KEY and store(array, &chosen, value, kind == ELEMENT):
        return 0
    if kind == OTHER_KEY and array._writeable and array.rank == 1 and set_picks(array, key, value):
        return 0
    if kind == OTHER_KEY and array._writeable and set_masked(array, key, value):
        return 0
    if array._buffer is None and type(key) is str and fields_of(array) is not None:
        part = field(array, key)
        if type(part) is duarray and (<duarray>part).rank:
            return set_item(<duarray>part, Ellipsis, value)
    if kind == VIEW:
        array, key = selected(array, &chosen), Ellipsis  # so that only the part's size counts
    args[0], args[1], args[2] = <PyObject*>array, <PyObject*>key, <PyObject*>value
    if array._buffer is None and holds_objects(array) and selects_element(array, key):
        general.store_object(array.held, key, value)
    elif call_if_small(
        set_real_item, UPDATING if kind == VIEW else SETTING, args, 3, NULL
    ) is UNHANDLED:
        general.set_item(array, key, value)
    return 0


cdef bint store(duarray array, Selection* chosen, value, bint is_element) except -1:
    cdef Operand operands[2]
    cdef Operand* source = &operands[0]
    cdef Operand* target = &operands[1]
    cdef Walk walk
    cdef int axis, type = array.type
    if not describe(value, source) or (is_element and source.rank):
        return False
    describe_array(array, target)
    target.rank, target.offset, target.count = chosen.rank, chosen.offset, 1
    target.extents, target.steps = chosen.shape, chosen.steps
    for axis in range(chosen.rank):
        target.count *= chosen.shape[axis]
    if source.number != NULL:
        if not convert_number(value, source.type, type, source.cell):
            if source.type >= WEAK_INT or KINDS[source.type] == b"c" or KINDS[type] != b"f":
                return False
            if not fits_float(value, type):
                return False
            pack_element(DTYPES[type], source.cell, value)
        source.type = type
    elif KINDS[source.type] == b"c" and KINDS[type] != b"c":
        return False  # NumPy warns
    if not broadcast(operands, 2, &walk) or not walk.size:
        return False
    if (
        source.buffer == target.buffer
        and (source.offset == target.offset and source.type == type and source.rank == target.rank)
        and not memcmp(source.extents, target.extents, target.rank * sizeof(npy_intp))
        and not memcmp(walk.steps[0], walk.steps[1], walk.rank * sizeof(npy_intp))
    ):
        return True  # the second half of `x[a:b] += y`
    return write_into(None, <Loop>COPIES[type], &walk, operands)
