# Host memory. Freed blocks are kept for reuse, since new pages cost more than an op on them.

cdef enum:
    ALIGNMENT = 64  # a cache line, which SIMD loops need for full speed
    MAX_POOLED_BLOCK = 4 << 20  # NumPy allocates larger ones, and asks for huge pages
    MAX_POOLED_BYTES = 32 << 20
    MAX_KEPT_BYTES = 512 << 20  # of those
    FREELY_KEPT_BYTES = 64 << 20  # beyond this, a new one displaces as many bytes of the kept
    MAX_CLEARED_BLOCK = 128 << 10  # larger zeros may come from the system untouched
    SIZE_CLASSES = 80

cdef void* free_blocks[SIZE_CLASSES]  # each list is linked through its blocks' first bytes
cdef list kept_lenders = []  # the latest last
cdef npy_intp pooled_bytes = 0, kept_bytes = 0
cdef npy_intp new_bytes = 0  # that buffers have gained, on any side, since `mind_memory` counted
cdef object numpy_empty = numpy.empty, numpy_zeros = numpy.zeros, BYTE = numpy.dtype("u1")


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Block:
    """Bytes of our own, or those of the real array `lender`."""

    cdef char* data
    cdef void* allocation
    cdef npy_intp capacity
    cdef int size_class
    cdef readonly object lender
    cdef bint has_records  # see `Fields`

    def __dealloc__(self):
        global pooled_bytes, kept_bytes
        if self.allocation == NULL:
            if 0 < self.capacity <= MAX_KEPT_BYTES and refcount(<PyObject*>self.lender) == 1:
                kept_lenders.append(self.lender)
                kept_bytes += self.capacity
                drop_lenders(kept_bytes - MAX_KEPT_BYTES)
            return
        if SANITIZED or pooled_bytes + self.capacity > MAX_POOLED_BYTES:
            empty_pool()  # or sizes that are no longer used would keep the room for ever
            PyMem_RawFree(self.allocation)
        else:
            (<void**>self.allocation)[0] = free_blocks[self.size_class]
            free_blocks[self.size_class] = self.allocation
            pooled_bytes += self.capacity

    def __getbuffer__(self, Py_buffer* view, int flags):
        # NumPy asks the base whether an array may be made writeable.
        PyBuffer_FillInfo(view, self, self.data, 0, False, flags)

    cdef inline bint is_writeable(self) noexcept:
        return self.lender is None or real_flags(self.lender) & NPY_ARRAY_WRITEABLE != 0

    cpdef bint is_ours_alone(self) noexcept:
        """Whether nothing else can reach the lender's memory."""
        cdef PyObject* link = <PyObject*>self.lender
        if self.lender is None:
            return True
        if self.has_records:
            return refcount(link) == 2 and not has_weak_references(link)
        while refcount(link) == 1 and not has_weak_references(link):
            if link.ob_type == &PyArray_Type:
                if real_base(<object>link) == NULL:
                    return real_flags(<object>link) & NPY_ARRAY_OWNDATA != 0
                link = real_base(<object>link)
            elif link.ob_type == <PyTypeObject*>memoryview:
                link = exporter_if_only_view(link)
                if link == NULL:
                    return False
            else:  # an array that was unpickled lies in one of these
                return link.ob_type == <PyTypeObject*>bytes or (
                    link.ob_type == <PyTypeObject*>bytearray
                )
        return False


cdef inline void note_allocation(npy_intp nbytes) noexcept:
    global new_bytes
    new_bytes = min(new_bytes + min(nbytes, LARGEST_SIZE), LARGEST_SIZE)


cdef void empty_pool() noexcept:
    global pooled_bytes
    cdef int size_class
    cdef void* allocation
    for size_class in range(SIZE_CLASSES):
        while free_blocks[size_class] != NULL:
            allocation = free_blocks[size_class]
            free_blocks[size_class] = (<void**>allocation)[0]
            PyMem_RawFree(allocation)
    pooled_bytes = 0


cdef void drop_lenders(npy_intp nbytes) noexcept:
    global kept_bytes
    cdef npy_intp own
    while kept_lenders and nbytes > 0:
        own = real_shape(kept_lenders[0])[0]
        nbytes, kept_bytes = nbytes - own, kept_bytes - own
        del kept_lenders[0]


def _give_back_at_collection(phase, info):
    """A full collection is how a program asks for memory back, as a Dask worker does."""
    if info["generation"] == 2 and phase == "stop":
        empty_pool()
        drop_lenders(kept_bytes)


gc.callbacks.append(_give_back_at_collection)


cdef Block large_block(npy_intp nbytes, bint cleared):
    global kept_bytes
    cdef Block block
    cdef Py_ssize_t place
    cdef npy_intp own, needed = nbytes if SANITIZED else min(nbytes, LARGEST_SIZE) + ALIGNMENT
    cdef bint may_reuse = not cleared or nbytes <= FREELY_KEPT_BYTES  # most may stay untouched
    for place in range(len(kept_lenders) * may_reuse - 1, -1, -1):
        own = real_shape(kept_lenders[place])[0]
        if needed <= own <= needed + needed // 2:
            lender, kept_bytes = kept_lenders.pop(place), kept_bytes - own
            break
    else:
        drop_lenders(min(needed, kept_bytes - FREELY_KEPT_BYTES))
        try:
            lender = (numpy_zeros if cleared else numpy_empty)(needed, BYTE)
        except MemoryError:
            drop_lenders(kept_bytes)
            lender = (numpy_zeros if cleared else numpy_empty)(needed, BYTE)
        cleared = False
    block = lent_block(lender, real_data(lender))
    if not SANITIZED:
        block.data += ALIGNMENT - <uintptr_t>block.data % ALIGNMENT
        block.capacity = real_shape(lender)[0]
    if cleared:
        memset(block.data, 0, nbytes)
    return block


cdef inline Block lent_block(lender, char* data):
    cdef Block block = Block.__new__(Block)
    block.lender, block.data = lender, data
    return block


cdef Block new_block(npy_intp nbytes, bint cleared=False):
    global pooled_bytes
    cdef Block block
    cdef npy_intp step = ALIGNMENT, steps, wanted
    cdef int size_class = 0
    note_allocation(nbytes)
    if nbytes < MAX_POOLED_BLOCK:
        while nbytes > 8 * step:  # four classes for each doubling
            step, size_class = 2 * step, size_class + 4
        steps = (nbytes + step - 1) // step if nbytes > step else 1
        size_class += steps
    if not size_class:
        return large_block(nbytes, cleared)
    block = Block.__new__(Block)
    block.capacity, block.size_class = steps * step, size_class
    block.allocation = free_blocks[size_class]
    if block.allocation != NULL:
        free_blocks[size_class] = (<void**>block.allocation)[0]
        pooled_bytes -= block.capacity
    else:
        wanted = (nbytes if SANITIZED else block.capacity) + ALIGNMENT
        if cleared and nbytes > MAX_CLEARED_BLOCK:
            block.allocation, cleared = PyMem_RawCalloc(wanted, 1), False
        else:
            block.allocation = PyMem_RawMalloc(wanted)
        if block.allocation == NULL:
            raise MemoryError(f"Unable to allocate {nbytes} bytes for an array")
    block.data = <char*>block.allocation + ALIGNMENT - <uintptr_t>block.allocation % ALIGNMENT
    if cleared:
        memset(block.data, 0, nbytes)
    return block
