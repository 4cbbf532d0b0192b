# `x[key]` and `x[key] = value` for a few elements of a vector, by a list, an index array or a mask.

cdef enum:
    MAX_PICKS = 512


cdef npy_intp read_picks(duarray array, key, npy_intp* offsets) noexcept:
    """How many elements the key picks, and their offsets. 0 if it is not for this path."""
    cdef npy_intp place, count = 0, extent = array.extents[0]
    cdef duarray index = small_and_ready(<PyObject*>key, MAX_PICKS)
    if type(key) is list and length(key) < min(MIN_SIZE, <npy_intp>MAX_PICKS):
        count = length(key)
        for place in range(count):
            if not as_integer(item_array(key)[place], &offsets[place]):
                return 0
    elif index is None or index.rank != 1 or index.count >= MIN_SIZE:
        return 0
    elif index.type == NPY_BOOL and index.count == extent:
        for place in range(extent):
            offsets[count] = place
            count += index.data()[place * index.steps[0]] != 0
    elif KINDS[index.type] == b"i" and ITEMSIZES[index.type] == sizeof(npy_intp):
        count = index.count
        for place in range(count):
            offsets[place] = (<npy_intp*>(index.data() + place * index.steps[0]))[0]
    for place in range(count):
        if not -extent <= offsets[place] < extent:
            return 0
        offsets[place] = (offsets[place] + extent * (offsets[place] < 0)) * array.steps[0]
    tape.observations += 1
    return count


cdef object get_picks(duarray array, key):
    cdef npy_intp offsets[MAX_PICKS]
    cdef double picked[2 * MAX_PICKS]
    cdef npy_intp place, count = 0
    cdef int size = ITEMSIZES[array.type]
    cdef duarray result
    if array._buffer.device is PLAIN and array._buffer.is_readable():
        count = read_picks(array, key, offsets)
    if not count:
        return UNHANDLED
    for place in range(count):
        copy_element(<char*>picked + place * size, array.data() + offsets[place], size)
    result = new_packed(array.type, 1, &count, False)
    memcpy(result.data(), picked, count * size)
    return result


cdef bint set_picks(duarray array, key, value) except -1:
    cdef npy_intp offsets[MAX_PICKS]
    cdef double values[2 * MAX_PICKS]  # a copy, since they may be among the elements written
    cdef npy_intp place, count, step = 0
    cdef int size = ITEMSIZES[array.type], own = type_of_number(value)
    cdef duarray source = small_and_ready(<PyObject*>value, MAX_PICKS)
    if own != NOT_NUMERIC:
        if not convert_number(value, own, array.type, values):
            return False
    elif source is None or source.type != array.type or source.rank != 1:
        return False
    count = read_picks(array, key, offsets) if array._buffer.is_writeable() else 0
    if not count or (source is not None and source.count != count):
        return False
    if source is not None:
        move(source.data(), source.steps[0], <char*>values, size, count, array.type)
        step = size
    array._buffer.finding = None
    for place in range(count):
        copy_element(array.data() + offsets[place], <char*>values + place * step, size)
    return True
