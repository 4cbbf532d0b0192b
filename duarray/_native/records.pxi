# The numeric fields of an array of records are views of one buffer, over the records' own memory.
# So they fuse, and stay on a device, until the records themselves are used.


@cython.final
@cython.no_gc
cdef class Fields:
    """While it lives, the buffer keeps its block, and the records do not count as an alias."""

    cdef Buffer buffer

    def __dealloc__(self):
        if self.buffer is not None:
            self.buffer.block.has_records = False


cdef Fields fields_of(duarray records):
    """None for a view, for records that hold objects, and for any other dtype."""
    cdef Block block
    real = records.held
    if records.fields is None and real_flags(real) & NPY_ARRAY_OWNDATA and real.flags.forc:
        if real.dtype.names and not real.dtype.hasobject:
            block, fields = lent_block(real, real_data(real)), Fields.__new__(Fields)
            (<Fields>fields).buffer = host_buffer(real.nbytes, PLAIN, block)
            block.has_records = (<Fields>fields).buffer.is_borrowed = True
            records.fields = fields
            note_allocation(real.nbytes)
    return records.fields


cdef object real_of(duarray array):
    """The real array of one that is not numeric, with current values. It may be written."""
    cdef Buffer buffer
    if array.fields is None:
        return array.held
    buffer, real = array.fields.buffer, array.held
    if buffer.is_writeable():
        buffer.finding, buffer.is_borrowed = None, True
        return real
    with lock:
        finish_for_sharing(buffer, True)
        buffer.is_borrowed = True
        buffer.acquire(None, WRITE)
    return real


cdef object field(duarray records, str name):
    cdef Fields fields = fields_of(records)
    cdef duarray view = None if fields is None else field_in(fields.buffer, records.held[name])
    if view is None:
        found = real_of(records)[name]
        if not is_real(found):
            return found
        view = over_real(found, PLAIN)
    view._base = records if records._base is None else records._base
    return view


cdef duarray field_in(Buffer buffer, real):
    """The view that `real` describes, if kernels can take it."""
    cdef int type = kernel_type(real) if is_real(real) else NOT_NUMERIC
    cdef duarray view
    if type == NOT_NUMERIC or not real.size:
        return None
    if (real_data(real) - buffer.block.data) % ITEMSIZES[type]:
        return None
    view = new_array(buffer, type)
    view.set_dims(real_ndim(real), real_shape(real), real_strides(real))
    view.offset = real_data(real) - buffer.block.data
    view._writeable = real_flags(real) & NPY_ARRAY_WRITEABLE != 0
    return view
