# Real arrays over our memory, and our arrays over theirs.

cdef enum:
    NOTED_BYTES = 1 << 20  # sharing less than this is not worth a warning about its uploads


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Lease:
    """The base of every exported array. It dies with the last of them and their views."""

    cdef object __weakref__
    cdef duarray array
    cdef Buffer buffer
    cdef Block block
    cdef bint is_writeable
    cdef readonly bint was_viewed  # whether one of our arrays has been made over it

    def __dealloc__(self):
        if self.buffer is not None:
            self.buffer.leases -= 1
            self.buffer.writing_leases -= self.is_writeable

    def __getbuffer__(self, Py_buffer* view, int flags):
        # NumPy asks the base whether an array may be made writeable, or given other strides.
        if self.block is None:
            raise BufferError("nothing has been leased")
        if flags & PyBUF_WRITABLE and not self.is_writeable and self.array is not None:
            if general.export_may_become_writeable(self.array):
                self.open_to_writes()
        nbytes = 0 if self.buffer is None else self.buffer.nbytes
        PyBuffer_FillInfo(view, self, self.block.data, nbytes, not self.is_writeable, flags)

    cdef int open_to_writes(self) except -1:
        if self.buffer is None:
            self.is_writeable = True
            return 0
        with lock:
            if self.block is self.buffer.block and not self.is_writeable:
                finish_for_sharing(self.buffer, True)
                self.is_writeable = True
                self.buffer.writing_leases += 1
                note_sharing(self.buffer)
                self.buffer.acquire(None, WRITE)
        return 0


cdef inline Lease new_lease(duarray array, bint writeable):
    cdef Lease lease = Lease.__new__(Lease)
    lease.array, lease.buffer, lease.is_writeable = array, array._buffer, writeable
    lease.buffer.leases += 1
    lease.buffer.writing_leases += writeable
    return lease


cdef inline object real_on(Lease lease, Block block, bint writeable):
    cdef duarray array = lease.array
    cdef char* data = block.data + (array.offset if array.count else 0)
    cdef int flags = NPY_ARRAY_WRITEABLE if writeable else 0
    lease.block = block
    real = new_real(DTYPES[array.type], array.rank, array.extents, array.steps, data, flags)
    Py_INCREF(lease)
    set_real_base(real, lease)
    return real


cdef object leased(duarray array, bint writing):
    """A real array over a ready host copy. Without `writing`, nobody may write or keep it."""
    tape.observations += 1
    if writing and array._buffer.finding is not None:
        array._buffer.finding = None
    writing = writing and array._writeable
    return real_on(new_lease(array, writing), array._buffer.block, array._writeable)


cdef inline int note_sharing(Buffer buffer) except -1:
    if buffer.nbytes >= NOTED_BYTES and buffer.writing_leases + buffer.is_borrowed == 1:
        buffer.shared_at, buffer.repeated_uploads = general.user_line(), 0
    return 0


def export(duarray array not None, bint writeable, bint for_values=False):
    """A real array over the same memory, which stays coherent with ours for as long as it lives.

    With `for_values`, nobody uses its address, so an empty one may lie anywhere.
    """
    cdef Buffer buffer = array._buffer
    cdef Lease lease
    if buffer is None:
        return real_of(array)
    writeable = writeable and array._writeable
    if for_values and not array.count:
        lease = Lease.__new__(Lease)  # of nothing, so no value need move
        lease.array, lease.is_writeable = array, writeable
        return real_on(lease, new_block(0), writeable)
    with lock:
        finish_for_sharing(buffer, writeable)
        # Leased before the download, so that no other thread starts a device write in between.
        lease = new_lease(array, writeable)
        if writeable:
            note_sharing(buffer)
        host = buffer.acquire(None, WRITE if writeable else READ)
        is_own = buffer.block is not None and real_data(host) == buffer.block.data
        block = buffer.block if is_own else lent_block(host, real_data(host))
        return real_on(lease, block, writeable)


cpdef Lease lease_under(real):
    """The lease that a real array is a view of, if it is one."""
    link = real
    while True:
        if is_real(link):
            if real_base(link) == NULL:
                return None
            link = <object>real_base(link)
        elif type(link) is Lease:
            return link
        elif type(link) is memoryview:
            link = link.obj
        elif type(link) is Span:
            link = (<Span>link).base
        else:
            return None


@cython.final
cdef class Span:
    """Lets NumPy see the bytes that a real array touches. Its first element is at `offset`."""

    cdef readonly object base
    cdef npy_intp offset, nbytes

    def __cinit__(self, real):
        cdef npy_intp low, high
        if not is_real(real):
            raise TypeError("a span is of a real array")
        reach(real_ndim(real), real_shape(real), real_strides(real), real.itemsize, &low, &high)
        self.base, self.offset, self.nbytes = real, -low, high - low

    @property
    def __array_interface__(self):
        address = <uintptr_t>(real_data(self.base) - self.offset)
        data = address, not real_flags(self.base) & NPY_ARRAY_WRITEABLE
        return {"data": data, "shape": (self.nbytes,), "typestr": "|u1", "version": 3}


cdef inline void reach(
    int rank, const npy_intp* shape, const npy_intp* steps, npy_intp itemsize,
    npy_intp* low, npy_intp* high,
) noexcept nogil:
    """The first byte that a view touches and the one after its last, from its first element."""
    cdef int axis
    low[0], high[0] = 0, itemsize
    for axis in range(rank):
        if not shape[axis]:
            low[0] = high[0] = 0
            return
        if steps[axis] < 0:
            low[0] += steps[axis] * (shape[axis] - 1)
        else:
            high[0] += steps[axis] * (shape[axis] - 1)


cpdef duarray holding(real):
    """An array that leaves everything to NumPy."""
    cdef duarray array = duarray.__new__(duarray)
    if not is_real(real):
        raise TypeError(f"expected a numpy.ndarray, not a {type(real).__name__}")
    array.held = real
    return array


cdef inline int kernel_type(real) except -2:
    """The type of a real array, if kernels can address its elements."""
    cdef int type = type_of_dtype(real_dtype(real)), flags = real_flags(real), axis
    if type == NOT_NUMERIC or not flags & NPY_ARRAY_ALIGNED or flags & NPY_ARRAY_WRITEBACKIFCOPY:
        return NOT_NUMERIC
    if flags < 0:
        return NOT_NUMERIC  # NumPy warns of a write to it, as after `broadcast_arrays`
    for axis in range(real_ndim(real)):
        if real_strides(real)[axis] & (ITEMSIZES[type] - 1) and real_shape(real)[axis] != 1:
            return NOT_NUMERIC
    return type


cpdef duarray wrap(real, device=None):
    """Our array over the same memory as a real one, which the user may go on holding."""
    cdef duarray array = over_real(real, device)
    if array._buffer is not None and array._base is None:
        note_sharing(array._buffer)
    return array


cdef duarray over_real(real, device):
    cdef int type = kernel_type(real) if is_real(real) else NOT_NUMERIC
    cdef npy_intp low, high, offset = 0
    cdef Lease lease
    cdef duarray array = None
    if type == NOT_NUMERIC:
        return holding(real)
    reach(real_ndim(real), real_shape(real), real_strides(real), ITEMSIZES[type], &low, &high)
    lease = None if real_base(real) == NULL else lease_under(real)
    if lease is not None:
        lease.was_viewed, offset = True, real_data(real) - lease.block.data
        if offset % ITEMSIZES[type]:
            return holding(real)
        if high == 0 or (
            lease.buffer is not None and 0 <= offset + low and offset + high <= lease.buffer.nbytes
        ):
            array = new_array(lease.buffer or lease.array._buffer, type)
            array._base = lease.array if lease.array._base is None else lease.array._base
    if array is None:
        block = lent_block(real, real_data(real) + low)
        array = new_array(host_buffer(high - low, PLAIN if device is None else device, block), type)
        array._buffer.is_borrowed, offset = True, -low
    array.set_dims(real_ndim(real), real_shape(real), real_strides(real))
    array.offset, array._writeable = offset, real_flags(real) & NPY_ARRAY_WRITEABLE != 0
    if array._base is None:
        note_allocation(high - low)
        mind_memory()
    return array
