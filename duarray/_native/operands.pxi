# One description for everything that an op can take, and the conversion of numbers.

cdef struct Operand:
    int type, rank
    npy_intp count, offset
    npy_intp* extents
    npy_intp* steps
    PyObject* buffer  # of one of our arrays
    char* data  # of a real array; NULL for a number too
    PyObject* number
    double cell[2]  # the number, once it has the loop's type


cdef inline void describe_array(duarray array, Operand* operand) noexcept:
    operand.type, operand.rank, operand.count = array.type, array.rank, array.count
    operand.extents, operand.steps, operand.offset = array.extents, array.steps, array.offset
    operand.buffer, operand.data, operand.number = <PyObject*>array._buffer, NULL, NULL


cdef inline int type_of_number(value) noexcept:
    kind = type(value)
    if kind is float:
        return WEAK_FLOAT
    if kind is int:
        return WEAK_INT
    if kind is bool:
        return NPY_BOOL
    if kind is complex:
        return WEAK_COMPLEX
    return type_of_scalar_class(Py_TYPE(value))


cdef inline bint describe(value, Operand* operand) except -1:
    """False unless the value is a numeric array, ours or real, or a number."""
    cdef int axis
    if type(value) is duarray:
        describe_array(<duarray>value, operand)
        return (<duarray>value)._buffer is not None
    operand.buffer, operand.number, operand.offset, operand.count = NULL, NULL, 0, 1
    if is_real(value):
        operand.type, operand.rank = kernel_type(value), real_ndim(value)
        operand.extents, operand.steps = real_shape(value), real_strides(value)
        operand.data = real_data(value)
        for axis in range(operand.rank):
            operand.count = capped_product(operand.count, operand.extents[axis])
    else:
        operand.type, operand.rank = type_of_number(value), 0
        operand.data, operand.number = NULL, <PyObject*>value
    return operand.type != NOT_NUMERIC


cdef inline char* address_of(Operand* operand) noexcept:
    if operand.buffer != NULL:
        return (<Buffer>operand.buffer).block.data + operand.offset
    return operand.data if operand.number == NULL else <char*>operand.cell


cdef inline void copy_element(char* to, const char* source, int itemsize) noexcept:
    if itemsize == 8:
        memcpy(to, source, 8)
    elif itemsize == 4:
        memcpy(to, source, 4)
    elif itemsize == 1:
        to[0] = source[0]
    else:
        memcpy(to, source, itemsize)


cdef object TRUE = numpy.True_, FALSE = numpy.False_


cdef inline object scalar_at(const char* cell, int type):
    if type == NPY_BOOL:
        return TRUE if cell[0] else FALSE
    scalar = allocate_object(SCALAR_TYPES[type])
    copy_element(scalar_cell(scalar), cell, ITEMSIZES[type])
    return scalar


cdef inline bint fits_float(double value, int type) noexcept:
    if type == NPY_DOUBLE or type == NPY_CDOUBLE or not isfinite(value):
        return True
    return fabs(value) <= (65504.0 if type == NPY_HALF else 3.4028234663852886e38)


cdef bint convert_number(value, int own, int type, void* cell) except -1:
    """Convert a number as a ufunc would. False where that could raise or warn."""
    cdef double parts[2]
    cdef long long whole
    cdef int overflow = 0, bits = 8 * ITEMSIZES[type]
    cdef char kind = KINDS[type]
    cdef char truth
    cdef char* source
    if own < WEAK_INT:
        truth = value is True
        source = &truth if value is True or value is False else scalar_cell(value)
        if own == type:
            copy_element(<char*>cell, source, ITEMSIZES[type])
        elif CASTS_SAFELY[own][type] and CASTS[own][type] != NULL:
            CASTS[own][type](source, cell, 1)
        else:
            return False
        return True
    parts[1] = 0
    if own == WEAK_INT:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow or kind == b"b" or (kind == b"u" and whole < 0):
            return False
        if kind == b"i" or kind == b"u":
            if bits < 64 and whole >> (bits - (kind == b"i")) not in (0, -1):
                return False
            if bits == 64:
                (<int64_t*>cell)[0] = whole
            elif bits == 32:
                (<unsigned int*>cell)[0] = <unsigned int>whole
            elif bits == 16:
                (<unsigned short*>cell)[0] = <unsigned short>whole
            else:
                (<unsigned char*>cell)[0] = <unsigned char>whole
            return True
        if type != NPY_DOUBLE and whole >> 53 not in (0, -1):
            return False  # a ufunc rounds it twice, and `where` once
        parts[0] = <double>whole
    elif own == WEAK_FLOAT and (kind == b"f" or kind == b"c"):
        parts[0] = PyFloat_AS_DOUBLE(value)
    elif kind == b"c":
        parts[0], parts[1] = value.real, value.imag
    else:
        return False
    if not (fits_float(parts[0], type) and fits_float(parts[1], type)):
        return False
    if type == NPY_DOUBLE or type == NPY_CDOUBLE:
        (<double*>cell)[0] = parts[0]
        if type == NPY_CDOUBLE:
            (<double*>cell)[1] = parts[1]
    elif type == NPY_HALF:
        pack_element(DTYPES[type], cell, value)
    else:
        (<float*>cell)[0] = <float>parts[0]
        if type == NPY_CFLOAT:
            (<float*>cell)[1] = <float>parts[1]
    return True


cdef inline bint settle_number(Operand* operand, int type) except -1:
    """Give a number the loop's type. Arrays are left to be cast as they are read."""
    if operand.number != NULL:
        if not convert_number(<object>operand.number, operand.type, type, operand.cell):
            return False
        operand.type = type
    return True


cdef object python_number(void* cell, int type):
    """The form in which scalars go on the tape."""
    if type == NPY_DOUBLE:
        return (<double*>cell)[0]
    if type == NPY_FLOAT:
        return <double>(<float*>cell)[0]
    if KINDS[type] == b"i" and ITEMSIZES[type] == 8:
        return (<int64_t*>cell)[0]
    return scalar_at(<char*>cell, type).item()
