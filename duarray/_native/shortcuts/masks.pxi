# `x[mask]` and `x[mask] = value` for packed arrays.

cdef extern from "shortcuts/selection.h" nogil:
    npy_intp count_true(const char* mask, npy_intp length)
    void take_chosen(const char* mask, npy_intp length, npy_intp count, char*, char*, int size)
    void fill_chosen(const char* mask, npy_intp length, char* all, const char* cell, int size)
    void put_chosen(const char* mask, npy_intp length, npy_intp count, char*, char*, int size)


cdef bint is_mask_of(duarray array, duarray mask) noexcept:
    if mask is None or mask.type != NPY_BOOL or mask.rank != array.rank or not array.count:
        return False
    return array.rank and not memcmp(mask.extents, array.extents, array.rank * sizeof(npy_intp))


cdef bint settle_masked(duarray array, duarray mask, duarray values, bint writes) except -1:
    """False unless all are packed and on the host, and the mask has the array's shape."""
    cdef PyObject* buffers[3]
    cdef duarray each
    cdef int count = 0
    if not is_mask_of(array, mask):
        return False
    for each in (mask, array) if values is None else (mask, values, array):
        if each._buffer.device is not PLAIN or not is_plain_host(each._buffer):
            return False
        if not each._is_contiguous(False) or each._buffer.is_anchored:
            return False
        buffers[count], count = <PyObject*>each._buffer, count + 1
    return is_host_only(PLAIN) and settle(buffers, count, writes)


cdef object gather_masked(duarray array, duarray mask):
    """For a mask that its device has, or is about to compute."""
    cdef Buffer table = array._buffer, flags = mask._buffer
    cdef npy_intp count, size = ITEMSIZES[array.type], index_size = sizeof(npy_intp)
    cdef duarray result, positions
    if not (is_mask_of(array, mask) and is_bound_for_device(mask) and mask._is_contiguous(False)):
        return UNHANDLED
    if table.device is not flags.device or not (array.rank == 1 or array._is_contiguous(False)):
        return UNHANDLED
    current_modes()
    if table.hook is not None or table.is_shared() or not tape.is_deferrable:
        return UNHANDLED
    positions = general.resident_positions(mask)
    if positions is None or not positions.count or table.is_shared():
        return UNHANDLED
    count, dtype, index = positions.count, array.dtype, positions.dtype
    result = new_array(blank_buffer(count * size, table.device), array.type)
    result.set_dims(1, &count, &size)
    append(
        GATHER, None, (count,), (), (dtype, index, dtype), (dtype, index, dtype), True,
        table.device, result._buffer, (table, positions._buffer),
        [
            count, array.offset, table.nbytes, 0, positions.offset, positions._buffer.nbytes,
            index_size, 0, count * size, size,
            array.count, array.steps[0] if array.rank == 1 else size,
        ],
    )
    table = flags = positions = None
    make_room()
    return result


cdef object get_masked(duarray array, key):
    cdef duarray result, mask = numeric(<PyObject*>key)
    cdef npy_intp count
    if array._buffer is None or mask is None:
        return UNHANDLED
    if accelerator_for(mask._buffer.device) is not None:
        return gather_masked(array, mask)
    if not settle_masked(array, mask, None, False):
        return UNHANDLED
    count = count_true(mask.data(), mask.count)
    if not count:
        return UNHANDLED
    tape.observations += 1
    result = new_array(host_buffer(count * ITEMSIZES[array.type], PLAIN, None), array.type)
    result._buffer.block = new_block(result._buffer.nbytes)
    cdef npy_intp step = ITEMSIZES[array.type]
    result.set_dims(1, &count, &step)
    if not (array._buffer.is_readable() and mask._buffer.is_readable()):
        return UNHANDLED  # a finalizer has been at them
    take_chosen(mask.data(), mask.count, count, array.data(), result.data(), step)
    mind_memory()
    return result


cdef bint set_masked(duarray array, key, value) except -1:
    cdef duarray mask = numeric(<PyObject*>key), values = numeric(<PyObject*>value)
    cdef int own = type_of_number(value), size = ITEMSIZES[array.type]
    cdef double cell[2]
    if array._buffer is None or mask is None or array._buffer is mask._buffer:
        return False
    if own != NOT_NUMERIC:
        # Into a value that is still to be computed, the store can fuse.
        if array._buffer.writers and array.count >= tape.function_size:
            return False
        if not convert_number(value, own, array.type, cell):
            return False
    elif values is None or values.rank != 1 or values.type != array.type:
        return False
    elif array._buffer is values._buffer:
        return False
    if not settle_masked(array, mask, values, True) or array._buffer.is_shared():
        return False
    if values is not None and count_true(mask.data(), mask.count) != values.count:
        return False
    tape.observations += 1
    array._buffer.finding = None
    if values is None:
        fill_chosen(mask.data(), mask.count, array.data(), <char*>cell, size)
    else:
        put_chosen(mask.data(), mask.count, values.count, array.data(), values.data(), size)
    return True
