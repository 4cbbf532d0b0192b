# A device's products with a vector, as a multiplication and a sum, so that other work fuses in.
# A reduction reads a matrix as fast as the device's library would.


cdef bint is_bound_for_device(duarray array) except -1:
    cdef Buffer buffer = array._buffer
    if accelerator_for(buffer.device) is None or array.count < 2:
        return False
    if buffer.device is not AUTO or buffer.sync == DEVICE:
        return True
    return array.count >= MIN_SIZE and buffer.sync != HOST


cdef bint suit_device(duarray a, duarray b) except -1:
    if a is None or b is None or a.type != b.type or a.type not in (NPY_DOUBLE, NPY_FLOAT):
        return False
    return a.count and b.count and is_bound_for_device(a if a.count >= b.count else b)


cdef object sum_of_products(duarray a, duarray b, uint64_t axes):
    cdef Operand operands[3]
    cdef Walk walk
    cdef PyObject* device
    cdef Loop loop = TIMES.ufunc.loop_for(a.type, a.type)
    cdef duarray terms
    describe_array(a, &operands[0])
    describe_array(b, &operands[1])
    if not broadcast(operands, 2, &walk) or not fits(walk.size * ITEMSIZES[a.type]):
        return UNHANDLED
    if destination(operands, 2, False, walk.size, &device) != RECORD:
        return UNHANDLED
    pack_result(&walk, ITEMSIZES[a.type])
    terms = new_array(blank_buffer(walk.size * ITEMSIZES[a.type], <object>device), a.type)
    terms.set_dims(walk.rank, walk.shape, walk.steps[2])
    describe_array(terms, &operands[2])
    record(TIMES.ufunc.op_for(loop), loop, &walk, operands, True, <object>device)
    adding = general.in_order(PLUS.ufunc.op_for(PLUS.ufunc.loop_for(a.type, a.type)), "our own")
    result = push_reduction(adding, terms, axes, a.type, False)
    terms = None
    return finish_reduction(result, (a._buffer, b._buffer))


cdef object product_on_device(first, second, bint is_dot):
    """Of a vector with a vector or a matrix, or of one such pair for each of a stack."""
    cdef duarray a = numeric(<PyObject*>first), b = numeric(<PyObject*>second)
    if not suit_device(a, b) or not (a.rank and b.rank):
        return UNHANDLED
    if a.extents[a.rank - 1] != b.extents[max(b.rank - 2, 0)]:
        return UNHANDLED
    if b.rank == 1 and a.rank <= 2:
        return sum_of_products(a, b, a.rank)
    if a.rank == 1 and b.rank == 2:
        return sum_of_products(get_item(a, (Ellipsis, None)), b, 1)
    if a.rank == b.rank == 3 and not is_dot and a.extents[0] == b.extents[0]:
        if a.extents[1] == 1 or b.extents[2] == 1:
            left, right = get_item(a, (Ellipsis, None)), get_item(b, (slice(None), None))
            return sum_of_products(left, right, 4)
    return UNHANDLED


def total_on_device(first, second):
    """The sum of the products of two arrays of one shape, or None if Python has to decide."""
    cdef duarray a = numeric(<PyObject*>first), b = numeric(<PyObject*>second)
    if not suit_device(a, b) or a.shape != b.shape:
        return None
    total = sum_of_products(a, b, ~(<uint64_t>0) >> (64 - a.rank))
    return None if total is UNHANDLED else total


cdef object multiply_in_core(first, second, bint is_dot):
    result = small_product(first, second, is_dot)
    return product_on_device(first, second, is_dot) if result is UNHANDLED else result
