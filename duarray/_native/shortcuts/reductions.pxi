# Reductions of arrays that lie packed: onto the tape and, on the host, off it by NumPy's loops.

cdef struct Folding:
    npy_intp before, length, after  # the axes in memory's order: kept, reduced, and kept

cdef object sums_in_pieces = None


cdef bint find_folding(
    int rank, const npy_intp* shape, const npy_intp* steps, int size, uint64_t axes, Folding* found
) noexcept:
    """False unless the elements lie end to end, with the reduced axes next to each other."""
    cdef npy_intp expected = size
    cdef int axis, turn
    found.before = found.length = found.after = 1
    for turn in range(rank + 1):
        for axis in range(rank):
            if shape[axis] > 1 and steps[axis] == expected:
                break
        else:
            for axis in range(rank):
                turn -= shape[axis] > 1
            return turn == 0
        expected *= shape[axis]
        if axes >> axis & 1:
            if found.before > 1:
                return False
            found.length *= shape[axis]
        elif found.length > 1:
            found.before *= shape[axis]
        else:
            found.after *= shape[axis]
    return False


cdef str order_of(Folding* folding):
    """How NumPy takes the terms, or None if its buffer cuts them into pieces, as before 2.3."""
    global sums_in_pieces
    if folding.after > 1:
        return "across"
    if folding.length > NUMPY_BUFFER and sums_in_pieces is None:
        terms = numpy_zeros(3 * NUMPY_BUFFER)
        terms[0], terms[NUMPY_BUFFER + NUMPY_BUFFER // 2], terms[2 * NUMPY_BUFFER] = 2.0**53, 1, 1
        sums_in_pieces = bool(terms.sum() == 2.0**53)
    return None if folding.length > NUMPY_BUFFER and sums_in_pieces else "along"


def order_of_terms(duarray array not None, axes):
    """"along" or "across" memory, if a kernel can take them as NumPy does. Otherwise None."""
    cdef Folding folding
    cdef uint64_t mask = sum([1 << axis for axis in axes])
    cdef int size = ITEMSIZES[array.type]
    if array._buffer is None:
        return None
    if not find_folding(array.rank, array.extents, array.steps, size, mask, &folding):
        return None
    return order_of(&folding)


cdef uint64_t read_axes(PyObject* given, int rank) noexcept:
    """A bit for each. 0 if there are none, or if NumPy would refuse them."""
    cdef bint is_tuple = given.ob_type == <PyTypeObject*>tuple
    cdef PyObject** items = item_array(<object>given) if is_tuple else &given
    cdef Py_ssize_t place, axis
    cdef uint64_t axes = 0
    if given == <PyObject*>None:
        return ~axes >> (64 - rank)
    for place in range(length(<object>given) if is_tuple else 1):
        if not (as_integer(items[place], &axis) and -rank <= axis < rank):
            return 0
        axis += rank * (axis < 0)
        if axes >> axis & 1:
            return 0
        axes |= (<uint64_t>1) << axis
    return axes


cdef object record_reduction(Ufunc ufunc, duarray array, PyObject* given_axes, bint keeps_axes):
    """For an array in C order, and the dtypes that are usual."""
    cdef Buffer source = array._buffer
    cdef int rank = array.rank, own = array.type, type = array.type
    cdef uint64_t axes = read_axes(given_axes, rank) if rank else 0
    cdef bint is_total = ufunc._real is PLUS.real or ufunc._real is TIMES.real
    cdef Folding folding
    if is_total and KINDS[own] in b"bi" and ITEMSIZES[own] < ITEMSIZES[<int>NPY_INTP]:
        type = NPY_INTP
    elif KINDS[own] == b"c" or own == NPY_HALF or (is_total and KINDS[own] == b"u"):
        return UNHANDLED
    if not (axes and array.count) or (is_host_only(source.device) and not is_plain_host(source)):
        return UNHANDLED
    if source.is_shared() or source.hook is not None or not array._is_contiguous(False):
        return UNHANDLED
    current_modes()
    if not find_folding(rank, array.extents, array.steps, ITEMSIZES[own], axes, &folding):
        return UNHANDLED
    loop = ufunc.loop_for(type, type)
    op = ufunc.op_for(loop) if tape.is_deferrable and loop.function != NULL else None
    if op is None or loop.types[2] != type:
        return UNHANDLED
    if is_total and KINDS[type] == b"f":
        order = order_of(&folding)
        if order is None or (ufunc._real is TIMES.real and not is_host_only(source.device)):
            return UNHANDLED
        op = general.in_order(op, order)
    source = None
    return finish_reduction(push_reduction(op, array, axes, type, keeps_axes), (array._buffer,))


cdef duarray push_reduction(op, duarray array, uint64_t axes, int type, bint keeps_axes):
    """Its result is in C order."""
    cdef Buffer source = array._buffer
    cdef int axis, kept = 0, rank = array.rank
    cdef npy_intp shape[MAX_DIMS]
    cdef npy_intp steps[MAX_DIMS]
    cdef npy_intp nbytes = ITEMSIZES[type]
    cdef char types[4]
    cdef Entry entry
    cdef duarray result
    for axis in range(rank - 1, -1, -1):
        shape[axis], steps[axis] = 1 if axes >> axis & 1 else array.extents[axis], nbytes
        nbytes *= shape[axis]
    result = new_array(blank_buffer(nbytes, source.device), type)
    types[0], types[1], types[2], types[3] = array.type, type, type, type
    reduced = tuple([axis for axis in range(rank) if axes >> axis & 1])
    form = form_for(REDUCE, op, rank, True, types[:4], reduced, source.device)
    entry = new_entry(form, result._buffer, (source,), array.count, 3 * rank + 4)
    memcpy(entry.numbers, array.extents, rank * sizeof(npy_intp))
    write_view(entry.numbers + rank, array.offset, source.nbytes, array.steps, rank)
    write_view(entry.numbers + 2 * rank + 2, 0, nbytes, steps, rank)
    push(entry)
    for axis in range(rank):
        if keeps_axes or not axes >> axis & 1:
            shape[kept], steps[kept], kept = shape[axis], steps[axis], kept + 1
    result.set_dims(kept, shape, steps)
    return result


cdef object finish_reduction(duarray result, tuple sources):
    """What the caller gets: the pending array or, at once, a scalar."""
    cdef Buffer buffer = result._buffer
    if result.rank:
        make_room()
        return result
    compute((buffer,), sources)
    if buffer.sync == DEVICE and not general.has_company():  # others could work during the wait
        with lock:
            buffer.acquire(None, READ)
    if not buffer.is_readable():
        return general.element(result)
    return scalar_at(result.data(), result.type)


cdef object real_view(Buffer buffer, dtype, int rank, npy_intp* shape, npy_intp* numbers):
    """`numbers` are as `write_view` leaves them."""
    cdef char* data = buffer.block.data + numbers[0]
    real = new_real(<PyObject*>dtype, rank, shape, numbers + 2, data, NPY_ARRAY_WRITEABLE)
    Py_INCREF(buffer.block)
    set_real_base(real, buffer.block)
    return real


cdef bint lies_as_its_rows(Entry entry, uint64_t axes, int size, Folding* folding) noexcept:
    """Whether the results are packed in the order in which their terms come."""
    cdef int axis, rank = entry.form.rank
    cdef npy_intp step
    for axis in range(rank):
        if entry.numbers[axis] > 1 and not axes >> axis & 1:
            step = entry.numbers[rank + 2 + axis] // size
            step = step // folding.length if step >= folding.after else step
            if entry.numbers[2 * rank + 4 + axis] != step * entry.form.loop[1].itemsize:
                return False
    return True


cdef bint run_reduction(Entry entry) except -1:
    """False if it is left to Python, which can hold back the warnings of NumPy's own call."""
    cdef Form form = entry.form
    cdef Buffer source = entry.operands[0]
    cdef int axis, rank = form.rank, flags
    cdef int own = type_number(item_array(form.dtypes)[0]), size = ITEMSIZES[own]
    cdef int type = type_number(item_array(form.loop)[0])
    cdef npy_intp* numbers = entry.numbers
    cdef npy_intp shape[MAX_DIMS]
    cdef npy_intp row
    cdef uint64_t axes = sum([1 << each for each in form.axes])
    cdef Folding folding
    cdef Loop loop = loop_of(form)
    if loop.function == NULL:
        return False
    ufunc = form.op.ufunc
    cdef bint is_sum = ufunc is PLUS.real and KINDS[type] != b"b"
    cdef bint is_packed = find_folding(rank, numbers, numbers + rank + 2, size, axes, &folding)
    is_packed = is_packed and lies_as_its_rows(entry, axes, size, &folding)
    entry.target.acquire(None, OVERWRITE)
    cdef char* terms = source.block.data + numbers[rank]
    cdef char* totals = entry.target.block.data
    if is_packed and own == type and KINDS[type] != b"c" and (is_sum or ufunc.identity is None):
        PyUFunc_clearfperr()
        with nogil:
            fold_rows(loop, &folding, terms, totals, ITEMSIZES[type], is_sum)
        flags = PyUFunc_getfperr()
        if flags and is_sum:
            warn_of(flags, "reduce", entry)
    elif is_packed and is_sum and own == NPY_BOOL and type == NPY_INTP and folding.after == 1:
        for row in range(folding.before):
            (<npy_intp*>totals)[row] = count_true(terms + row * folding.length, folding.length)
    elif KINDS[own] in b"biu" and KINDS[type] in b"biu":
        for axis in range(rank):
            shape[axis] = 1 if axes >> axis & 1 else numbers[axis]
        given = real_view(source, form.dtypes[0], rank, numbers, numbers + rank)
        out = real_view(entry.target, form.dtypes[1], rank, shape, numbers + 2 * rank + 2)
        ufunc.reduce(given, form.axes, form.loop[0].type, out, True)
    else:
        return False
    return True


cdef void fold_rows(
    Loop loop, Folding* folding, char* terms, char* totals, int size, bint is_sum
) noexcept nogil:
    cdef char* data[3]
    cdef npy_intp steps[3]
    cdef npy_intp block, term, first = not is_sum, row = folding.after * size
    cdef npy_intp count = folding.after if folding.after > 1 else folding.length - first
    steps[0] = steps[2] = size * (folding.after > 1)
    steps[1] = size
    for block in range(folding.before):
        if is_sum:
            memset(totals, 0, row)
        else:
            memcpy(totals, terms, row)
        for term in range(first, folding.length if folding.after > 1 else first + (count > 0)):
            data[0], data[1], data[2] = totals, terms + term * row, totals
            loop.function(data, &count, steps, loop.data)
        terms, totals = terms + folding.length * row, totals + row
