# Copies on the host; and `roll` and `outer`, whose Python in NumPy takes longer than most passes.

cdef enum:
    MAX_TURNS = 2  # axes that one call rolls


cdef object roll(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """Of an array in C order, or a view with its axes in that order."""
    cdef duarray result, array = numeric(args[0]) if count >= 2 else None
    cdef Py_ssize_t given = count + (names != NULL)
    cdef npy_intp shifts[MAX_DIMS]
    cdef npy_intp axes[MAX_DIMS]
    cdef npy_intp steps[MAX_DIMS]
    cdef npy_intp nbytes
    cdef Operand operands[2]
    cdef PyObject* device
    cdef int axis, turns = 1, turn, where
    if array is None or not (array.count and array.rank) or given > 3:
        return UNHANDLED
    if not has_at_most(names, "axis") or not is_host_only(array._buffer.device):
        return UNHANDLED
    if given == 3 and args[2] != <PyObject*>None:
        turns = read_shape(args + 2, 1, axes)
        if not 0 < turns <= MAX_TURNS or not read_axes(args[2], array.rank):
            return UNHANDLED
    elif array.rank == 1:
        axes[0] = 0
    else:
        return UNHANDLED
    if read_shape(args + 1, 1, shifts) != turns:
        return UNHANDLED
    nbytes = ITEMSIZES[array.type]
    for axis in range(array.rank - 1, -1, -1):
        if array.steps[axis] < (array.steps[axis + 1] if axis + 1 < array.rank else 1):
            return UNHANDLED
        steps[axis], nbytes = nbytes, nbytes * array.extents[axis]
    describe_array(array, &operands[0])
    where = destination(operands, 1, False, array.count, &device)
    if where == ASK or not fits(nbytes):
        return UNHANDLED
    result = new_array(blank_buffer(nbytes, <object>device), array.type)
    result.set_dims(array.rank, array.extents, steps)
    if where == RECORD:
        record_empty(result)
    else:
        result._buffer.block, result._buffer.sync = new_block(nbytes), HOST
    for turn in range(turns):
        axes[turn] += array.rank * (axes[turn] < 0)
        shifts[turn] = (shifts[turn] % array.extents[axes[turn]] + array.extents[axes[turn]])
        shifts[turn] %= array.extents[axes[turn]]
    for turn in range(1 << turns):
        copy_corner(array, result, axes, shifts, turns, turn, where == RECORD)
    if where == RECORD:
        make_room()
    else:
        mind_memory()
    return result


cdef int copy_corner(
    duarray array, duarray result, npy_intp* axes, npy_intp* shifts, int turns, int corner,
    bint is_deferred,
) except -1:
    """`corner` has a bit for each axis along which this is the part that wraps around."""
    cdef npy_intp shape[MAX_DIMS]
    cdef Operand operands[2]
    cdef Walk walk
    cdef npy_intp axis, kept
    cdef int turn
    cdef Loop loop = <Loop>COPIES[array.type]
    describe_array(array, &operands[0])
    describe_array(result, &operands[1])
    memcpy(shape, array.extents, array.rank * sizeof(npy_intp))
    operands[0].extents = operands[1].extents = shape
    for turn in range(turns):
        axis = axes[turn]
        kept = shape[axis] - shifts[turn]
        if corner >> turn & 1:
            operands[0].offset += kept * array.steps[axis]
        else:
            operands[1].offset += shifts[turn] * result.steps[axis]
        shape[axis] = shifts[turn] if corner >> turn & 1 else kept
    if not broadcast(operands, 2, &walk) or not walk.size:
        return 0
    if is_deferred:
        return record(general.CAST, loop, &walk, operands, False, result._buffer.device)
    walk.types[0] = walk.types[1] = array.type
    arrange(loop, &walk)
    return run_walk(loop, &walk, operands, True)


cdef int record_empty(duarray array) except -1:
    cdef char types[2]
    cdef int rank = array.rank
    types[0] = types[1] = array.type
    form = form_for(EMPTY, None, rank, True, types[:2], (), array._buffer.device)
    entry = new_entry(form, array._buffer, (), array.count, 2 * rank + 2)
    memcpy(entry.numbers, array.extents, rank * sizeof(npy_intp))
    write_view(entry.numbers + rank, 0, array._buffer.nbytes, array.steps, rank)
    return push(entry)


def copy_on_host(real, into=None):
    """Copy a real array, with the host's threads sharing the work. Gives the copy.

    That is `into`, a real array of the same shape and dtype that lies apart from it, or else one of
    ours with its axes in the same order.
    """
    cdef Operand operands[2]
    cdef Walk walk
    cdef duarray result
    if not (is_real(real) and describe(real, &operands[0]) and operands[0].count):
        if into is None:
            return wrap(real.copy("K"))
        into[...] = real
        return into
    cdef int type = operands[0].type
    if into is None:
        broadcast(operands, 1, &walk)
        pack_result(&walk, ITEMSIZES[type])
        into = result = new_array(host_buffer(real.nbytes, PLAIN, new_block(real.nbytes)), type)
        result.set_dims(walk.rank, walk.shape, walk.steps[1])
    elif not (is_real(into) and into.flags.writeable) or into.shape != real.shape:
        raise ValueError("a copy goes into a writeable real array of the same shape")
    if not describe(into, &operands[1]) or operands[1].type != type:
        raise ValueError("a copy goes into an aligned array of the same dtype")
    broadcast(operands, 2, &walk)
    walk.types[0] = walk.types[1] = type
    arrange(<Loop>COPIES[type], &walk)
    run_walk(<Loop>COPIES[type], &walk, operands, True)
    return into


cdef object outer(Function function, PyObject** args, Py_ssize_t count, PyObject* names):
    """Of two vectors that run forwards."""
    cdef duarray column = numeric(args[0]) if count == 2 and names == NULL else None
    cdef duarray row = None if column is None else numeric(args[1])
    if row is None or column.rank != 1 or row.rank != 1 or min(column.steps[0], row.steps[0]) <= 0:
        return UNHANDLED
    return apply(TIMES.ufunc, get_item(column, (Ellipsis, None)), row, UNHANDLED)
