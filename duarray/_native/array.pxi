# The array type. `_ndarray` adds the attributes and methods that are written in Python.

cdef enum:
    INLINE_DIMS = 5

cdef object ndarray = numpy.ndarray


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class duarray:
    """An n-dimensional array that behaves as `numpy.ndarray` does, wherever its data is."""

    # A view of `_buffer` or, for a dtype or an alignment that kernels cannot take, just `_real`.
    cdef object __weakref__
    cdef readonly Buffer _buffer
    cdef object held  # `_real`, whose values may be out of date while it has `fields`
    cdef Fields fields
    cdef object addressed  # `held` again, so that its fields count as shared
    cdef public object _base  # of a view, the array that it was taken from
    cdef public bint _stays_array  # see `zero_d`
    cdef readonly bint _writeable
    cdef object layout
    cdef Numbers long_dims
    cdef int type, rank  # all that follows is zero without `_buffer`
    cdef npy_intp offset, count
    cdef npy_intp* extents
    cdef npy_intp* steps  # in bytes
    cdef npy_intp inline_dims[2 * INLINE_DIMS]

    def __init__(self):
        raise TypeError("Make an array with duarray.array, zeros or empty.")

    cdef inline int set_rank(self, int rank) except -1:
        cdef npy_intp* dims = self.inline_dims
        if rank > INLINE_DIMS:
            self.long_dims = blank_numbers(2 * rank)
            dims = self.long_dims.items
        self.rank, self.extents, self.steps = rank, dims, dims + rank
        return 0

    cdef inline int set_dims(
        self, int rank, const npy_intp* shape, const npy_intp* steps
    ) except -1:
        cdef int axis
        cdef uint64_t count = 1
        self.set_rank(rank)
        for axis in range(rank):
            self.extents[axis], self.steps[axis] = shape[axis], steps[axis]
            count *= <uint64_t>shape[axis]
        self.count = <npy_intp>count
        return 0

    cdef inline char* data(self) noexcept:
        return self._buffer.block.data + self.offset

    cpdef bint _is_contiguous(self, bint fortran) noexcept:
        cdef npy_intp expected = ITEMSIZES[self.type]
        cdef int place, axis
        for place in range(self.rank if self.count else 0):
            axis = place if fortran else self.rank - 1 - place
            if self.extents[axis] != 1 and self.steps[axis] != expected:
                return False
            expected *= self.extents[axis]
        return True

    @property
    def _real(self):
        return real_of(self)

    @property
    def _is_numeric(self):
        """Whether kernels can take it. If so it has `_buffer` and `_layout`, and if not `_real`."""
        return self._buffer is not None

    @property
    def _is_at_hand(self):
        """Whether NumPy may as well have it: it is not numeric, or small and ready on the host."""
        if self._buffer is None:
            return True
        is_small = self.count < least_deferred
        return is_small and self._buffer.device is PLAIN and self._buffer.is_readable()

    @property
    def _layout(self):
        if self.layout is None and self._buffer is not None:
            self.layout = general.make_layout(
                self.dtype, self.shape, self.strides, self.offset, self._buffer.nbytes,
                self._writeable,
            )
        return self.layout

    cpdef _note_address(self):
        """Nobody gives an address back, so the memory counts as shared for life."""
        if self._buffer is not None:
            self._buffer.is_addressed = True
            return
        self.addressed = self.held
        if type(self._base) is duarray and (<duarray>self._base)._buffer is None:
            (<duarray>self._base).addressed = (<duarray>self._base).held

    def _become(self, duarray other not None):
        """Make this another name for what `other` is."""
        if other is not self:
            self.set_dims(other.rank, other.extents, other.steps)
            self.type, self.offset, self._writeable = other.type, other.offset, other._writeable
            real_of(self)  # views of its fields may live on, and must count it as an alias
            self._buffer, self.held, self.layout = other._buffer, real_of(other), other.layout
            self.fields = None

    @property
    def __class__(self):
        # Without this pandas refuses our masks, and matplotlib takes rows for columns.
        return ndarray if claims_ndarray(self) else duarray

    @property
    def __array_interface__(self):
        return general.array_interface(self)

    @property
    def shape(self):
        return self.held.shape if self._buffer is None else as_tuple(self.extents, self.rank)

    @shape.setter
    def shape(self, shape):
        general.set_attribute(self, "shape", shape)

    @property
    def strides(self):
        return self.held.strides if self._buffer is None else as_tuple(self.steps, self.rank)

    @strides.setter
    def strides(self, strides):
        general.set_attribute(self, "strides", strides)

    @property
    def dtype(self):
        return self.held.dtype if self._buffer is None else <object>DTYPES[self.type]

    @dtype.setter
    def dtype(self, dtype):
        general.set_attribute(self, "dtype", dtype)

    @property
    def ndim(self):
        return self.held.ndim if self._buffer is None else self.rank

    @property
    def size(self):
        return self.held.size if self._buffer is None else self.count

    @property
    def itemsize(self):
        return self.held.itemsize if self._buffer is None else ITEMSIZES[self.type]

    @property
    def nbytes(self):
        return self.held.nbytes if self._buffer is None else self.count * ITEMSIZES[self.type]

    @property
    def device(self):
        return PLAIN if self._buffer is None else self._buffer.device

    @property
    def T(self):
        return self.transpose() if self._buffer is None else reversed_axes(self)

    @property
    def real(self):
        return complex_part(self, "real")

    @real.setter
    def real(self, value):
        general.set_attribute(self, "real", value)

    @property
    def imag(self):
        return complex_part(self, "imag")

    @imag.setter
    def imag(self, value):
        general.set_attribute(self, "imag", value)

    def __len__(self):
        if self._buffer is None:
            return len(self.held)
        if not self.rank:
            raise TypeError("len() of unsized object")
        return self.extents[0]

    def __iter__(self):
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return Iterator(self)

    def __getitem__(self, key):
        return get_item(self, key)

    def __setitem__(self, key, value):
        set_item(self, key, value)

    def __delitem__(self, key):
        raise ValueError("cannot delete array elements")

    def __contains__(self, value):
        found = self == value
        return bool(found.any() if hasattr(found, "any") else found)

    def __getbuffer__(self, Py_buffer* view, int flags):
        if self._buffer is not None and not self._writeable and PyEval_GetFrame() != NULL:
            if general.wants_a_lease(self, <object>PyEval_GetFrame()):
                raise BufferError("NumPy is to take this array through __array__")
        if self._buffer is not None:
            source = shared_real(self)
        else:
            source = general.buffer_source(self, flags & PyBUF_FORMAT != 0)
        PyObject_GetBuffer(source, view, flags)
        # `ndarray(shape, buffer=x)` asks in this way, and then keeps the address but not the view.
        if flags & PyBUF_ANY_CONTIGUOUS == PyBUF_ANY_CONTIGUOUS:
            self._note_address()

    def __releasebuffer__(self, Py_buffer* view):
        pass  # without this slot, `frombuffer` would not keep the view either

    def __repr__(self):
        return repr(printable(self))

    def __str__(self):
        return str(printable(self))

    def __bool__(self):
        return bool(lone_element(self) if is_one_ready(self, 64) else general.one_value(self))

    def __int__(self):
        return int(number_source(self))

    def __float__(self):
        return float(number_source(self))

    def __index__(self):
        if is_one_ready(self, 0) and KINDS[self.type] in b"iu":
            return int(lone_element(self))
        return general.one_value(self).__index__()

    def __array_ufunc__(self, ufunc, method, /, *inputs, **options):
        cdef Ufunc ours = UFUNCS.get(ufunc)
        result = UNHANDLED
        if ours is not None and not options and method == "__call__":
            result = call_ufunc(ours, item_array(inputs), len(inputs), NULL)
        if result is UNHANDLED:
            result = general.array_ufunc(ufunc, method, inputs, options)
        return for_caller_of_ufunc(result, options)

    def __richcmp__(self, other, int comparison):
        return operate(<Operator>COMPARISONS[comparison], self, other)

    def __neg__(self):
        return operate_on_one(NEGATIVE, self)

    def __pos__(self):
        return operate_on_one(POSITIVE, self)

    def __abs__(self):
        return operate_on_one(MAGNITUDE, self)

    def __invert__(self):
        return operate_on_one(INVERT, self)

    def __add__(a, b):
        return operate(PLUS, a, b)

    def __iadd__(self, other):
        return update(PLUS, self, other)

    def __sub__(a, b):
        return operate(MINUS, a, b)

    def __isub__(self, other):
        return update(MINUS, self, other)

    def __mul__(a, b):
        return operate(TIMES, a, b)

    def __imul__(self, other):
        return update(TIMES, self, other)

    def __truediv__(a, b):
        return operate(DIVIDE, a, b)

    def __itruediv__(self, other):
        return update(DIVIDE, self, other)

    def __floordiv__(a, b):
        return operate(QUOTIENT, a, b)

    def __ifloordiv__(self, other):
        return update(QUOTIENT, self, other)

    def __mod__(a, b):
        return operate(REMAINDER, a, b)

    def __imod__(self, other):
        return update(REMAINDER, self, other)

    def __lshift__(a, b):
        return operate(LEFT_SHIFT, a, b)

    def __ilshift__(self, other):
        return update(LEFT_SHIFT, self, other)

    def __rshift__(a, b):
        return operate(RIGHT_SHIFT, a, b)

    def __irshift__(self, other):
        return update(RIGHT_SHIFT, self, other)

    def __and__(a, b):
        return operate(BIT_AND, a, b)

    def __iand__(self, other):
        return update(BIT_AND, self, other)

    def __or__(a, b):
        return operate(BIT_OR, a, b)

    def __ior__(self, other):
        return update(BIT_OR, self, other)

    def __xor__(a, b):
        return operate(BIT_XOR, a, b)

    def __ixor__(self, other):
        return update(BIT_XOR, self, other)

    def __pow__(a, b, modulus):
        return power(a, b, False) if modulus is None else NotImplemented

    def __ipow__(self, other):
        return power(self, other, True)

    def __divmod__(a, b):
        return operate(DIVMOD, a, b)

    def __matmul__(a, b):
        return multiply_matrices(a, b)

    def __imatmul__(self, other):
        return general.matmul_in_place(self, other)


rename_type(duarray, "duarray.duarray")


@cython.final
cdef class Iterator:
    cdef duarray array
    cdef Py_ssize_t place

    def __cinit__(self, duarray array not None):
        self.array = array

    def __iter__(self):
        return self

    def __length_hint__(self):
        return max(len(self.array) - self.place, 0)

    def __reduce__(self):
        return iter, (self.array[self.place:],)

    def __next__(self):
        cdef duarray array = self.array
        if self.place >= (array.extents[0] if array.rank else len(array)):
            self.place = PY_SSIZE_T_MAX  # even if the array grows
            raise StopIteration
        self.place += 1
        if array.rank == 1 and array._buffer.is_readable():
            tape.observations += 1
            return scalar_at(array.data() + (self.place - 1) * array.steps[0], array.type)
        return get_item(array, self.place - 1)


cdef inline duarray new_array(Buffer buffer, int type):
    """Its dimensions are still to be set."""
    cdef duarray array = duarray.__new__(duarray)
    array._buffer, array.type, array._writeable = buffer, type, True
    return array


cdef inline duarray new_view(duarray array, int rank, const npy_intp* shape, const npy_intp* steps):
    cdef duarray view = new_array(array._buffer, array.type)
    view.set_dims(rank, shape, steps)
    view.offset, view._writeable = array.offset, array._writeable
    view._base = array if array._base is None else array._base
    return view


cdef duarray reversed_axes(duarray array):
    cdef duarray view = new_view(array, array.rank, array.extents, array.steps)
    cdef int axis
    for axis in range(array.rank):
        view.extents[axis] = array.extents[array.rank - 1 - axis]
        view.steps[axis] = array.steps[array.rank - 1 - axis]
    return view


cdef object complex_part(duarray array, str name):
    cdef duarray view
    if array._buffer is None or KINDS[array.type] != b"c":
        is_all = array._buffer is not None and name == "real"
        return array if is_all else general.part_of_real(array, name)
    view = new_view(array, array.rank, array.extents, array.steps)
    view.type = NPY_DOUBLE if array.type == NPY_CDOUBLE else NPY_FLOAT
    view.offset += ITEMSIZES[view.type] * (name == "imag")
    return view


cpdef printable(duarray array):
    if array._buffer is None:
        return real_of(array)
    return leased(array, False) if array._buffer.is_readable() else general.summary(array)


cdef inline bint is_one_ready(duarray array, int most_dims) noexcept:
    if array._buffer is None or array.count != 1 or array.rank > most_dims:
        return False
    return array._buffer.is_readable()


cdef inline object lone_element(duarray array):
    tape.observations += 1
    return scalar_at(array.data(), array.type)


cdef object number_source(duarray array):
    is_plain = is_one_ready(array, 0) and KINDS[array.type] != b"c"
    return lone_element(array) if is_plain else general.one_value(array)


def managed(Buffer buffer not None, layout):
    """The view `layout` of the buffer."""
    dtype = checked_dtype(layout.dtype)
    cdef int type = type_of_dtype(<PyObject*>dtype)
    cdef Numbers shape = numbers_from(layout.shape), strides = numbers_from(layout.strides)
    cdef duarray array
    if type == NOT_NUMERIC or shape.count != strides.count or shape.count > MAX_DIMS:
        raise ValueError(f"an array cannot have the layout {layout}")
    if layout.size * dtype.itemsize >= 64 * <object>LARGEST_SIZE // 2:
        raise ValueError("array is too big")
    if layout.size and (layout.low < 0 or layout.high > buffer.nbytes):
        raise ValueError(f"{layout} leaves its buffer of {buffer.nbytes} bytes")
    array = new_array(buffer, type)
    array.set_dims(shape.count, shape.items, strides.items)
    array.offset, array._writeable, array.layout = layout.offset, layout.writeable, layout
    return array


cdef object checked_dtype(dtype):
    if not issubclass(type(dtype), dtype_class):
        raise TypeError(f"{dtype!r} is not a dtype")
    return dtype


def add_members(dict members):
    """Give the array type more attributes."""
    for name, member in members.items():
        set_member(duarray, name, member)
