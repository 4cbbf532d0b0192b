# Host memory. Freed blocks are kept for reuse, since new pages cost more than an op on them.

cdef enum:
    ALIGNMENT = 64  # a cache line, which SIMD loops need for full speed
    MAX_POOLED_BLOCK = 4 << 20  # NumPy allocates larger ones, and asks for huge pages
    MAX_POOLED_BYTES = 32 << 20
    MAX_CLEARED_BLOCK = 128 << 10  # larger zeros come from the system untouched
    SIZE_CLASSES = 80

cdef void* free_blocks[SIZE_CLASSES]  # each list is linked through its blocks' first bytes
cdef npy_intp pooled_bytes = 0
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

    def __dealloc__(self):
        global pooled_bytes
        if self.allocation == NULL:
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

    cpdef bint is_ours_alone(self) noexcept:
        """Whether nothing else can reach the lender's memory."""
        cdef PyObject* link = <PyObject*>self.lender
        if self.lender is None:
            return True
        while refcount(link) == 1 and link.ob_type == &PyArray_Type:
            if real_base(<object>link) == NULL:
                return real_flags(<object>link) & NPY_ARRAY_OWNDATA != 0
            link = real_base(<object>link)
        return False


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


cdef inline Block lent_block(lender, char* data):
    cdef Block block = Block.__new__(Block)
    block.lender, block.data = lender, data
    return block


cdef Block new_block(npy_intp nbytes, bint cleared=False):
    global pooled_bytes
    cdef Block block
    cdef npy_intp step = ALIGNMENT, steps
    cdef int size_class = 0
    if nbytes < MAX_POOLED_BLOCK:
        while nbytes > 8 * step:  # four classes for each doubling
            step, size_class = 2 * step, size_class + 4
        steps = (nbytes + step - 1) // step if nbytes > step else 1
        size_class += steps
    if not size_class or (
        cleared and nbytes > MAX_CLEARED_BLOCK and free_blocks[size_class] == NULL
    ):
        lender = (numpy_zeros if cleared else numpy_empty)(nbytes, BYTE)
        return lent_block(lender, real_data(lender))
    block = Block.__new__(Block)
    block.capacity, block.size_class = steps * step, size_class
    block.allocation = free_blocks[size_class]
    if block.allocation != NULL:
        free_blocks[size_class] = (<void**>block.allocation)[0]
        pooled_bytes -= block.capacity
    else:
        block.allocation = PyMem_RawMalloc((nbytes if SANITIZED else block.capacity) + ALIGNMENT)
        if block.allocation == NULL:
            raise MemoryError(f"Unable to allocate {nbytes} bytes for an array")
    block.data = <char*>block.allocation + ALIGNMENT - <uintptr_t>block.allocation % ALIGNMENT
    if cleared:
        memset(block.data, 0, nbytes)
    return block
