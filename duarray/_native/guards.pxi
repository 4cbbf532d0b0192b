# Lets a result that Python worked out for some integers serve others.
#
# The function runs on `Traced` integers, which note the arithmetic done with them. Each branch on
# one becomes a guard. Where the guards hold for other inputs, the function would have taken the
# same path, and replaying the arithmetic gives its outputs.

cdef enum:
    INPUT, CONSTANT, GUARD, ADD, SUBTRACT, MULTIPLY, FLOOR_DIVIDE, MODULO, AND, OR, SHIFT_LEFT
    SHIFT_RIGHT, LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, ABSOLUTE, BIT_LENGTH

cdef struct Instruction:
    int code
    int64_t first, second  # earlier instructions; or an input's place, a constant, a guard's truth

cdef double OVERFLOW = 2.0**62
cdef Trace active_trace = None


cdef inline bint calculate(int code, int64_t a, int64_t b, int64_t* result) noexcept:
    """As Python would. False if it raises, or if the result is too long."""
    cdef int64_t value = 0
    if code == ADD or code == SUBTRACT:
        value = a + b if code == ADD else a - b
        if fabs(<double>value) >= OVERFLOW:
            return False
    elif code == MULTIPLY or code == SHIFT_LEFT:
        if code == SHIFT_LEFT:
            if not 0 <= b < 62:
                return False
            b = (<int64_t>1) << b
        if fabs(<double>a * <double>b) >= OVERFLOW:
            return False
        value = a * b
    elif code == FLOOR_DIVIDE or code == MODULO:
        if b == 0:
            return False
        value = a // b - (a % b != 0 and (a < 0) != (b < 0))
        if code == MODULO:
            value = a - value * b
    elif code == SHIFT_RIGHT:
        if not 0 <= b < 62:
            return False
        value = a >> b
    elif code == AND or code == OR:
        value = a & b if code == AND else a | b
    elif code == LESS or code == LESS_EQUAL:
        value = a < b or (code == LESS_EQUAL and a == b)
    elif code == EQUAL or code == NOT_EQUAL:
        value = (a == b) == (code == EQUAL)
    else:
        a = -a if a < 0 else a
        while code == BIT_LENGTH and a >> value:
            value += 1
        if code == ABSOLUTE:
            value = a
    result[0] = value
    return True


@cython.final
cdef class Trace:
    cdef list instructions
    cdef dict known  # so that equal arithmetic is one object
    cdef dict scratch
    cdef unsigned long thread

    def __cinit__(self):
        self.instructions, self.known, self.scratch = [], {}, {}
        self.thread = PyThread_get_thread_ident()

    cdef Traced note(self, int code, int64_t first, int64_t second, int64_t value):
        cdef Traced node
        if self.known is None:
            raise RuntimeError("a traced integer was kept after its plan was made")
        key = code, first, second
        node = self.known.get(key)
        if node is None:
            node = self.known[key] = Traced.__new__(Traced)
            node.trace, node.place, node.value = self, len(self.instructions), value
            self.instructions.append(key)
        return node

    cdef Traced lifted(self, number):
        if type(number) is not Traced:
            return self.note(CONSTANT, number, 0, number)
        if (<Traced>number).trace is not self:
            raise RuntimeError("a traced integer was kept after its plan was made")
        return number


cdef object combined(int code, a, b, by_python):
    cdef int64_t value = 0
    cdef Trace trace = (<Traced>(a if type(a) is Traced else b)).trace
    cdef Traced first, second
    other = b if type(a) is Traced else a
    if type(other) is not Traced:
        if not isinstance(other, (int, float)):
            return NotImplemented
        if not isinstance(other, int) or abs(other) >= OVERFLOW:
            is_order = LESS <= code <= NOT_EQUAL and abs(other) >= OVERFLOW
            return by_python(example(a), example(b)) if is_order else by_python(fixed(a), fixed(b))
        if code == MULTIPLY and other == 0:
            return 0
        if (code == ADD and other == 0) or (code == MULTIPLY and other == 1):
            return b if other is a else a
    elif a is b and (code == SUBTRACT or LESS <= code <= NOT_EQUAL):
        return by_python(0, 0)
    first, second = trace.lifted(a), trace.lifted(b)
    if not calculate(code, first.value, second.value, &value):
        return by_python(fixed(a), fixed(b))
    return trace.note(code, first.place, second.place, value)


cdef object fixed(number):
    """The plain integer, under a guard that it never changes."""
    if type(number) is not Traced:
        return number
    bool(number == (<Traced>number).value)
    return (<Traced>number).value


cpdef example(number):
    """The integer's present value, with no guard. Only for a choice that is never wrong."""
    return (<Traced>number).value if type(number) is Traced else number


@cython.final
cdef class Traced:
    """It is no subclass of `int`, or C code could read it without leaving a guard."""

    cdef Trace trace
    cdef Py_ssize_t place
    cdef int64_t value

    def __init__(self):
        raise TypeError("only `Variants.add` makes traced integers")

    def __bool__(self):
        self.trace.note(GUARD, self.place, self.value != 0, 0)
        return self.value != 0

    def __add__(a, b):
        return combined(ADD, a, b, operator.add)

    def __sub__(a, b):
        return combined(SUBTRACT, a, b, operator.sub)

    def __mul__(a, b):
        return combined(MULTIPLY, a, b, operator.mul)

    def __floordiv__(a, b):
        return combined(FLOOR_DIVIDE, a, b, operator.floordiv)

    def __mod__(a, b):
        return combined(MODULO, a, b, operator.mod)

    def __divmod__(a, b):
        return a // b, a % b

    def __truediv__(a, b):
        return fixed(a) / fixed(b)

    def __and__(a, b):
        return combined(AND, a, b, operator.and_)

    def __or__(a, b):
        return combined(OR, a, b, operator.or_)

    def __lshift__(a, b):
        return combined(SHIFT_LEFT, a, b, operator.lshift)

    def __rshift__(a, b):
        return combined(SHIFT_RIGHT, a, b, operator.rshift)

    def __neg__(self):
        return 0 - self

    def __abs__(self):
        return self.trace.note(ABSOLUTE, self.place, self.place, abs(self.value))

    def bit_length(self):
        return self.trace.note(BIT_LENGTH, self.place, self.place, example(self).bit_length())

    def __lt__(self, other):
        return combined(LESS, self, other, operator.lt)

    def __le__(self, other):
        return combined(LESS_EQUAL, self, other, operator.le)

    def __gt__(self, other):
        return combined(LESS, other, self, operator.lt)

    def __ge__(self, other):
        return combined(LESS_EQUAL, other, self, operator.le)

    def __eq__(self, other):
        return combined(EQUAL, self, other, operator.eq)

    def __ne__(self, other):
        return combined(NOT_EQUAL, self, other, operator.ne)

    def __hash__(self):
        # A hit in a dict is guarded by `==`. A miss is not, so it must only ever cost sharing.
        return hash(self.value)

    def __index__(self):
        return fixed(self)

    def __format__(self, spec):
        return format(fixed(self), spec)

    def __repr__(self):
        return repr(fixed(self))


def trace_scratch():
    """A dict that lasts as long as this thread's trace, or None if it is not tracing."""
    if active_trace is not None and active_trace.thread == PyThread_get_thread_ident():
        return active_trace.scratch
    return None


@cython.final
cdef class Numbers:
    """A vector of integers."""

    cdef npy_intp* items
    cdef Py_ssize_t count

    def __dealloc__(self):
        PyMem_Free(self.items)

    def __len__(self):
        return self.count

    def tolist(self):
        return [self.items[place] for place in range(self.count)]


cdef Numbers blank_numbers(Py_ssize_t count):
    cdef Numbers numbers = Numbers.__new__(Numbers)
    numbers.items, numbers.count = new_numbers(count), count
    return numbers


cdef Numbers numbers_from(values):
    cdef Numbers numbers = blank_numbers(len(values))
    for place, value in enumerate(values):
        numbers.items[place] = value
    return numbers


@cython.final
cdef class Variant:
    """One result, the inputs that it holds for, and how to get its outputs from them."""

    cdef object result
    cdef Numbers inputs
    cdef Numbers sources  # for each input, the first that it must equal; -1 if it must not change
    cdef Numbers outputs  # their instructions or, with no program, their values
    cdef Instruction* program
    cdef int64_t* values
    cdef Py_ssize_t count

    def __dealloc__(self):
        PyMem_Free(self.program)
        PyMem_Free(self.values)

    cdef int compile(self, list instructions) except -1:
        self.count = len(instructions)
        self.program = <Instruction*>PyMem_Malloc((self.count + 1) * sizeof(Instruction))
        self.values = <int64_t*>PyMem_Malloc((self.count + 1) * sizeof(int64_t))
        if self.program == NULL or self.values == NULL:
            raise MemoryError
        for place, (code, first, second) in enumerate(instructions):
            self.program[place] = Instruction(code, first, second)
        return 0

    cdef Numbers outputs_for(self, const npy_intp* inputs):
        """None if a guard fails."""
        cdef Py_ssize_t place, source
        cdef Instruction* step
        cdef int64_t* values = self.values
        cdef Numbers outputs
        if self.program == NULL:
            if memcmp(inputs, self.inputs.items, self.inputs.count * sizeof(npy_intp)):
                return None
            return self.outputs
        for place in range(self.inputs.count):
            source = self.sources.items[place]
            if inputs[place] != (self.inputs.items[place] if source < 0 else inputs[source]):
                return None
        for place in range(self.count):
            step = &self.program[place]
            if step.code == INPUT:
                values[place] = inputs[step.first]
                if fabs(<double>values[place]) >= OVERFLOW:
                    return None
            elif step.code == CONSTANT:
                values[place] = step.first
            elif step.code == GUARD:
                if (values[step.first] != 0) != step.second:
                    return None
            elif not calculate(step.code, values[step.first], values[step.second], &values[place]):
                return None
        outputs = blank_numbers(self.outputs.count)
        for place in range(outputs.count):
            outputs.items[place] = values[self.outputs.items[place]]
        return outputs


@cython.final
cdef class Variants:
    """The results of one function of a vector of integers. Use it under the engine's lock.

    An input is traced only once it has been seen to change, so a steady loop pays for no guards.
    """

    cdef list known  # the latest first
    cdef set changing
    cdef Numbers missed  # the first inputs since the latest result for which there was none
    cdef Py_ssize_t capacity
    cdef double credit  # work that ran without a result, and so would have paid for one

    def __cinit__(self, Py_ssize_t capacity=16):
        self.known, self.changing, self.capacity = [], set(), max(capacity, 1)

    def __len__(self):
        return len(self.known)

    cdef tuple lookup(self, const npy_intp* inputs, Py_ssize_t count):
        cdef Variant variant
        cdef Py_ssize_t place
        for place in range(len(self.known)):
            variant = self.known[place]
            outputs = variant.outputs_for(inputs) if variant.inputs.count == count else None
            if outputs is not None:
                if place:
                    self.known.insert(0, self.known.pop(place))
                return variant.result, outputs
        return None

    cdef int note_miss(self, Numbers inputs) except -1:
        """So that even the first result serves all the inputs that have been seen."""
        cdef Py_ssize_t place
        if self.missed is not None and self.missed.count == inputs.count:
            for place in range(inputs.count):
                if inputs.items[place] != self.missed.items[place]:
                    self.changing.add(place)
        self.missed = inputs
        return 0

    def find(self, inputs):
        """A result that holds for the inputs, with its outputs for them. None if there is none."""
        cdef Numbers given = numbers_from(inputs)
        return self.lookup(given.items, given.count)

    def add(self, list inputs, function, bint traced=True):
        """Keep `function(inputs)`, which gives a result and a list of integers. Gives as `find`."""
        global active_trace
        cdef Variant variant = Variant.__new__(Variant)
        cdef Trace trace, outer = active_trace
        variant.inputs = numbers_from(inputs)
        if traced and self.known:
            pairs = enumerate(zip(inputs, (<Variant>self.known[0]).inputs.tolist()))
            self.changing.update([place for place, (new, old) in pairs if new != old])
        if not self.changing:
            variant.result, outputs = function(inputs)
            variant.outputs = numbers_from(outputs)
        else:
            trace, firsts, given, sources = Trace(), {}, inputs[:], [-1] * len(inputs)
            for place in sorted(self.changing):
                if abs(inputs[place]) < OVERFLOW:
                    sources[place] = firsts.setdefault(inputs[place], place)
                    given[place] = trace.note(INPUT, sources[place], 0, inputs[place])
            active_trace = trace
            try:
                variant.result, outputs = function(given)
                variant.outputs = numbers_from([trace.lifted(each).place for each in outputs])
            finally:
                active_trace, trace.known, trace.scratch = outer, None, None
            variant.sources = numbers_from(sources)
            variant.compile(trace.instructions)
        self.known.insert(0, variant)
        del self.known[self.capacity:]
        self.credit, self.missed = 0, None
        return variant.result, variant.outputs_for(variant.inputs.items)
