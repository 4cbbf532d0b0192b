# Ufuncs and operators: at once by NumPy's inner loops, or onto the tape.

cdef enum:
    SHORT_VECTOR = 256
    REUSED_BYTES = 256 << 10  # NumPy writes a result over a temporary of at least this size

cdef dict UFUNCS = {}  # ours, by NumPy's
cdef tuple WEAK_CLASSES = (int, float, complex)
cdef npy_intp known_to_fit = 1 << 28  # bytes


cdef class Ufunc(Callable):
    """A NumPy ufunc that also takes our arrays."""

    cdef readonly object _real
    cdef int inputs  # 0 if it has no loops that we can call
    cdef list loops  # by the operands' types
    cdef dict ops  # by loop: its row of the op table, or None
    cdef Rule rule

    def __cinit__(self, real, *details):
        if type(real) is not numpy.ufunc:
            raise TypeError(f"{real!r} is not a ufunc")
        cdef PyUFuncObject* table = <PyUFuncObject*><PyObject*>real
        self._real, self.ops, self.vectorcall = real, {}, <void*>ufunc_vectorcall
        is_plain = table.nout == 1 and table.nin <= 2 and not table.core_enabled
        # Only NumPy's own are known to promote by dtype alone.
        self.inputs = table.nin if is_plain and getattr(numpy, real.__name__, None) is real else 0
        sizing = "product" if table.core_enabled else "broadcast"
        self.rule = Rule(sizing, readers=table.nin, one_pass=table.core_enabled)
        UFUNCS[real] = self

    cdef inline Loop loop_for(self, int first, int second):
        cdef int key = first << TYPE_BITS | second
        if self.loops is None:
            self.loops = [None] * (1 << 2 * TYPE_BITS)
        if self.loops[key] is None:
            self.loops[key] = resolve(self._real, [first, second][:self.inputs])
        return <Loop>self.loops[key]

    cdef op_for(self, Loop loop):
        op = self.ops.get(loop, UNHANDLED)
        if op is UNHANDLED:
            op = self.ops[loop] = general.op_for(self._real, <object>DTYPES[loop.types[0]])
        return op


cdef Loop resolve(ufunc, list types):
    """The loop that NumPy picks for these operands."""
    kinds = [
        WEAK_CLASSES[each - WEAK_INT] if each >= WEAK_INT else <object>DTYPES[<int>each]
        for each in types
    ]
    if min(types) >= WEAK_INT:
        kinds = [numpy.dtype(kind) for kind in kinds]
    elif WEAK_INT in types and ufunc.__name__.endswith(("equal", "less", "greater")):
        # NumPy has a loop of its own for Python integers; ours converts them to the array's dtype.
        if KINDS[<int>min(types)] in b"iu":
            kinds = [<object>DTYPES[<int>min(types)]] * 2
    try:
        return find_loop(ufunc, ufunc.resolve_dtypes((*kinds, None)))
    except (TypeError, ValueError):
        return Loop.__new__(Loop)


cdef object apply(Ufunc ufunc, first, second, out):
    """`ufunc(first, second, out=out)`, where `second` and `out` may be `UNHANDLED` for none."""
    cdef Operand operands[3]
    cdef Walk walk
    cdef int count = ufunc.inputs, place
    cdef Loop loop
    if not describe(first, &operands[0]) or (count == 2 and not describe(second, &operands[1])):
        return UNHANDLED
    loop = ufunc.loop_for(operands[0].type, operands[1].type if count == 2 else NO_TYPE)
    if loop.function == NULL:
        return UNHANDLED
    for place in range(count):
        if not settle_number(&operands[place], loop.types[place]):
            return UNHANDLED
    if out is UNHANDLED:
        result = of_short_vectors(loop, operands)
        if result is not None:
            return result
    else:
        if type(out) is not duarray or not (<duarray>out)._writeable:
            return UNHANDLED
        describe_array(<duarray>out, &operands[count])
        if not CASTS_WITHIN_KIND[loop.types[count]][operands[count].type]:
            return UNHANDLED
    if not broadcast(operands, count + (out is not UNHANDLED), &walk) or not walk.size:
        return UNHANDLED
    if ufunc._real is POWER.real and operands[1].number == NULL:
        # NumPy has exact paths for some exponents, if its iterator gives them a step of zero.
        if operands[1].count != walk.size or walk.size == 1:
            return UNHANDLED
    if walk.size == 1 and not loop.is_exact and (walk.rank or KINDS[loop.types[0]] == b"c"):
        return UNHANDLED  # NumPy picks its path by strides that the walk has dropped
    if not walk.rank and (stays_array(first) or stays_array(second)):
        return UNHANDLED
    if out is UNHANDLED:
        return produce(ufunc, loop, &walk, operands, True)
    return out if write_into(ufunc, loop, &walk, operands) else UNHANDLED


cdef inline duarray of_short_vectors(Loop loop, Operand* operands):
    """One call of the loop, where arranging a walk would take longer than the work. Or None."""
    cdef char* data[3]
    cdef npy_intp steps[3]
    cdef npy_intp count = 0
    cdef int place, out = loop.inputs
    cdef Operand* operand
    cdef duarray result
    for place in range(out):
        operand, steps[place] = &operands[place], 0
        if operand.number == NULL:
            if operand.buffer == NULL or operand.rank != 1 or operand.type != loop.types[place]:
                return None
            if (<Buffer>operand.buffer).device is not PLAIN or operand.steps[0] <= 0:
                return None
            if not (<Buffer>operand.buffer).is_readable() or not 1 < operand.count < SHORT_VECTOR:
                return None
            if count and count != operand.count:
                return None
            count, steps[place] = operand.count, operand.steps[0]
        data[place] = address_of(operand)
    if not 0 < count < MIN_SIZE or tape.entries:
        return None
    result = new_packed(loop.types[out], 1, &count, False)
    data[out], steps[out] = result.data(), result.steps[0]
    tape.observations += 1
    loop.function(data, &count, steps, loop.data)
    raise_pending_error()
    return None if PyUFunc_getfperr() else result  # a flag may be an old one, so the walk will tell


cdef inline int raise_pending_error() except -1:
    return -1 if PyErr_Occurred() != NULL else 0


cdef inline bint stays_array(value) noexcept:
    return type(value) is duarray and (<duarray>value)._stays_array


cdef bint runs_backwards(Operand* operands, int count) noexcept:
    cdef int place, axis
    for place in range(count):
        for axis in range(operands[place].rank):
            if operands[place].steps[axis] < 0:
                return True
    return False


cdef object op_to_record(Ufunc ufunc, Loop loop, Operand* operands, int count):
    """The op, or None if Python has to look at the call. No ufunc means a copy or `where`."""
    cdef double exponent
    if ufunc is None:
        return general.CAST if loop.is_copy else general.WHERE
    if ufunc._real is POWER.real:
        if KINDS[loop.types[1]] != b"f":
            return None
        if operands[1].number != NULL:
            exponent = python_number(operands[1].cell, loop.types[1])
            if exponent in (2, 0.5, -1, 1):
                return None
    op = ufunc.op_for(loop)
    if op is not None and not loop.is_exact and (
        loop.types[0] == NPY_HALF or runs_backwards(operands, count)
    ):
        return None if op._is_approximate(<object>DTYPES[loop.types[0]]) else op
    return op


cdef object produce(Ufunc ufunc, Loop loop, Walk* walk, Operand* operands, bint unwraps):
    """The loop's result as a new array or, with `unwraps`, as a scalar if it has no axes."""
    cdef int place, flags, out = loop.inputs, type = loop.types[out]
    cdef npy_intp nbytes = walk.size * ITEMSIZES[type]
    cdef PyObject* device
    cdef int where = destination(operands, out, False, walk.size, &device, loop.is_urgent)
    cdef duarray result = None
    if where == ASK or (where == RECORD and not (walk.rank and fits(nbytes))):
        return UNHANDLED
    if device == <PyObject*>PLAIN and has_no_buffer(operands, out) and walk.rank:
        if not context_is(current_device, PLAIN):
            return UNHANDLED
    if walk.count == out:
        pack_result(walk, ITEMSIZES[type])
    operands[out].type, operands[out].offset = type, 0
    if walk.rank or not unwraps:
        result = new_array(blank_buffer(nbytes, <object>device), type)
        result.set_dims(walk.rank, walk.shape, walk.steps[out])
        operands[out].buffer, operands[out].number = <PyObject*>result._buffer, NULL
    else:
        operands[out].buffer, operands[out].number = NULL, <PyObject*>UNHANDLED
    if where == RECORD:
        op = op_to_record(ufunc, loop, operands, out)
        if op is None:
            return UNHANDLED
        record(op, loop, walk, operands, True, <object>device)
        make_room()
        return result
    for place in range(out + 1):
        walk.types[place] = operands[place].type
    if not arrange(loop, walk):
        return UNHANDLED
    if result is not None:
        result._buffer.block, result._buffer.sync = new_block(nbytes), HOST
    flags = run_walk(loop, walk, operands, True)
    if flags:
        PyUFunc_GiveFloatingpointErrors(loop.name, flags)
    if result is None:
        return scalar_at(<char*>operands[out].cell, type)
    mind_memory()
    return result


cpdef bint fits(npy_intp nbytes) except -1:
    """Whether the host could hold so much. Asking touches no page."""
    global known_to_fit
    if nbytes > known_to_fit:
        try:
            numpy_empty(nbytes, BYTE)
        except MemoryError:
            return False
        known_to_fit = nbytes
    return True


cdef inline bint has_no_buffer(Operand* operands, int count) noexcept:
    return operands[0].buffer == NULL and operands[count - 1].buffer == NULL


cdef bint write_into(Ufunc ufunc, Loop loop, Walk* walk, Operand* operands) except -1:
    """Run or record the loop with the last operand as its output. False if that is left undone."""
    cdef int place, flags, where, out = loop.inputs
    cdef Operand* target = &operands[out]
    cdef PyObject* device
    if target.rank != walk.rank or target.count != walk.size:
        return False
    if not is_injective(target.rank, target.extents, target.steps, ITEMSIZES[target.type]):
        return False
    where = destination(operands, out + 1, True, walk.size, &device, loop.is_urgent)
    if where == RECORD:
        op = op_to_record(ufunc, loop, operands, out + 1)
        if op is None or not record(op, loop, walk, operands, False, <object>device, True):
            return False
        make_room()
        return True
    for place in range(out + 1):
        walk.types[place] = operands[place].type
    if where == ASK or not arrange(loop, walk):
        return False
    if loop.is_copy and target.rank == 1 and operands[0].number == NULL:
        # NumPy copies overlapping vectors in place, which shows if their strides differ.
        walk.data[0], walk.data[1] = address_of(&operands[0]), address_of(target)
        if walk.steps[0][0] != walk.steps[1][0] and clashes(walk, 0):
            return False
    for place in range(0 if loop.is_exact else out):
        walk.data[place], walk.data[out] = address_of(&operands[place]), address_of(target)
        if operands[place].number == NULL and clashes(walk, place):
            return False  # NumPy's loops round otherwise when their operands overlap
    (<Buffer>target.buffer).finding = None
    flags = run_walk(loop, walk, operands, False)
    if flags:
        PyUFunc_GiveFloatingpointErrors(loop.name, flags)
    return True


cdef object call_ufunc(Ufunc ufunc, PyObject** args, Py_ssize_t count, PyObject* names):
    cdef Py_ssize_t given = count + (0 if names == NULL else length(<object>names))
    result = UNHANDLED
    if ufunc.inputs and ufunc.inputs <= count and given <= ufunc.inputs + 1:
        # NumPy deprecates a third positional argument for these two.
        if given == count == 3 and (ufunc._real is MAXIMUM or ufunc._real is MINIMUM):
            pass
        elif given == count or (<tuple>names)[0] == "out":
            result = apply(
                ufunc,
                <object>args[0],
                <object>args[1] if ufunc.inputs == 2 else UNHANDLED,
                <object>args[given - 1] if given > ufunc.inputs else UNHANDLED,
            )
    elif ufunc._real is MATMUL.real and given == count == 2:
        result = multiply_in_core(<object>args[0], <object>args[1], False)
    if result is UNHANDLED:
        result = call_if_small(ufunc._real, ufunc.rule, args, count, names)
    return result


cdef object ufunc_vectorcall(Ufunc ufunc, PyObject** args, size_t flagged, PyObject* names):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged)
    result = call_ufunc(ufunc, args, count, names)
    if result is UNHANDLED:
        options = keywords(args, count, names)
        return general.call_ufunc(ufunc._real, positional(args, count), options)
    return result


@cython.final
cdef class Operator:
    cdef str stem  # as in `__add__`
    cdef object real, function, in_place
    cdef Ufunc ufunc

    def __cinit__(self, str stem, real):
        self.stem, self.real, self.ufunc = stem, real, Ufunc(real)
        self.function = getattr(operator, f"__{stem}__", divmod)
        self.in_place = getattr(operator, f"__i{stem}__", None)


cdef Operator PLUS, MINUS, TIMES, DIVIDE, QUOTIENT, REMAINDER, LEFT_SHIFT, RIGHT_SHIFT, BIT_AND
cdef Operator BIT_OR, BIT_XOR, POWER, DIVMOD, MATMUL, NEGATIVE, POSITIVE, MAGNITUDE, INVERT
cdef Ufunc SQUARING
cdef tuple COMPARISONS  # in the order of `__richcmp__`


cdef int make_operators() except -1:
    global PLUS, MINUS, TIMES, DIVIDE, QUOTIENT, REMAINDER, LEFT_SHIFT, RIGHT_SHIFT, BIT_AND
    global BIT_OR, BIT_XOR, POWER, DIVMOD, MATMUL, NEGATIVE, POSITIVE, MAGNITUDE, INVERT
    global COMPARISONS, SQUARING
    SQUARING = Ufunc(numpy.square)
    PLUS, MINUS = Operator("add", numpy.add), Operator("sub", numpy.subtract)
    TIMES, DIVIDE = Operator("mul", numpy.multiply), Operator("truediv", numpy.divide)
    QUOTIENT, REMAINDER = Operator("floordiv", numpy.floor_divide), Operator("mod", numpy.remainder)
    LEFT_SHIFT = Operator("lshift", numpy.left_shift)
    RIGHT_SHIFT = Operator("rshift", numpy.right_shift)
    BIT_AND, BIT_OR = Operator("and", numpy.bitwise_and), Operator("or", numpy.bitwise_or)
    BIT_XOR, POWER = Operator("xor", numpy.bitwise_xor), Operator("pow", numpy.power)
    DIVMOD, MATMUL = Operator("divmod", numpy.divmod), Operator("matmul", numpy.matmul)
    NEGATIVE, POSITIVE = Operator("neg", numpy.negative), Operator("pos", numpy.positive)
    MAGNITUDE, INVERT = Operator("abs", numpy.absolute), Operator("invert", numpy.invert)
    COMPARISONS = (
        Operator("lt", numpy.less), Operator("le", numpy.less_equal),
        Operator("eq", numpy.equal), Operator("ne", numpy.not_equal),
        Operator("gt", numpy.greater), Operator("ge", numpy.greater_equal),
    )
    return 0


cdef object leave_operator(Operator op, a, b, bint in_place):
    """To NumPy's own operator if the work is small, and otherwise to Python."""
    cdef PyObject* args[2]
    args[0], args[1] = <PyObject*>a, <PyObject*>b
    if not (stays_array(a) or stays_array(b)):
        function, rule = (op.in_place, UPDATING) if in_place else (op.function, op.ufunc.rule)
        result = call_if_small(function, rule, args, 2, NULL)
        if result is not UNHANDLED:
            return result
    return general.operate(op.stem, op.real, a, b, in_place)


cdef inline bint is_reused_by_numpy(value, other) except -1:
    """Whether NumPy would write a complex product over this operand, which nothing else holds."""
    cdef duarray array = numeric(<PyObject*>value)
    cdef Operand given
    if array is None or KINDS[array.type] != b"c" or array._base is not None:
        return False
    if array.count * ITEMSIZES[array.type] < REUSED_BYTES or not describe(other, &given):
        return False
    if given.type < WEAK_INT and not CASTS_SAFELY[given.type][array.type]:
        return False
    return not given.rank or (
        given.rank == array.rank
        and not memcmp(given.extents, array.extents, given.rank * sizeof(npy_intp))
    )


cdef inline object operate(Operator op, a, b):
    # To write over its right operand NumPy swaps the two, which changes a complex product's bits.
    if op is TIMES and is_temporary(<PyObject*>b) and is_reused_by_numpy(b, a):
        if not (is_temporary(<PyObject*>a) and is_reused_by_numpy(a, b)):
            if general.reuses_temporaries():
                return operate_swapped(a, b)
    result = apply(op.ufunc, a, b, UNHANDLED) if op.ufunc.inputs else UNHANDLED
    return leave_operator(op, a, b, False) if result is UNHANDLED else result


cdef object operate_swapped(a, b):
    result = apply(TIMES.ufunc, b, a, UNHANDLED)
    return leave_operator(TIMES, b, a, False) if result is UNHANDLED else result


cdef inline object update(Operator op, a, b):
    result = apply(op.ufunc, a, b, a)
    return leave_operator(op, a, b, True) if result is UNHANDLED else result


cdef object operate_on_one(Operator op, duarray a):
    cdef PyObject* argument = <PyObject*>a
    result = UNHANDLED if a._stays_array else call_ufunc(op.ufunc, &argument, 1, NULL)
    return general.operate_on_one(op.real, a) if result is UNHANDLED else result


cdef object multiply_matrices(a, b):
    result = multiply_in_core(a, b, False)
    return leave_operator(MATMUL, a, b, False) if result is UNHANDLED else result


class PowerProbe(numpy.ndarray):
    def __array_ufunc__(self, ufunc, *args, **options):
        return ufunc, self.dtype


cdef dict power_calls = {}  # for a few exponents, so it is bounded


cpdef tuple power_call(dtype, exponent, bint in_place):
    """The ufunc that `**` calls, and on which dtype. Each version has its own special exponents."""
    key = dtype.num, type(exponent), exponent, in_place
    found = power_calls.get(key)
    if found is None:
        probe = PowerProbe(1, dtype)
        found = power_calls[key] = operator.ipow(probe, exponent) if in_place else probe**exponent
    return found


cdef object power(a, b, bint in_place):
    cdef Ufunc ufunc = POWER.ufunc
    cdef duarray base
    cdef int own = type_of_number(b)
    if type(a) is duarray and (<duarray>a)._buffer is not None:
        base = <duarray>a
        if own == WEAK_INT and KINDS[base.type] == b"f" and b == 2:
            ufunc = SQUARING  # in every version
        elif own == NOT_NUMERIC:
            if getattr(b, "ndim", None) == 0:
                ufunc = None  # some versions look inside it
        elif (PyFloat_AS_DOUBLE(b) in (2, 0.5, -1, 1, 0)) if own == WEAK_FLOAT else b in SPECIAL:
            real, dtype = power_call(<object>DTYPES[base.type], b, in_place)
            is_usual = <PyObject*>dtype == DTYPES[base.type] and real.__name__ != "_ones_like"
            ufunc = (UFUNCS.get(real) or Ufunc(real)) if is_usual else None
    if ufunc is not None and ufunc.inputs:
        exponent = b if ufunc.inputs == 2 else UNHANDLED
        result = apply(ufunc, a, exponent, a if in_place else UNHANDLED)
        if result is not UNHANDLED:
            return result
    return leave_operator(POWER, a, b, in_place)


cdef frozenset SPECIAL = frozenset([2, 0.5, -1, 1, 0])
