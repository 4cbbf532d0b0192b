# Repeats what a function recorded before, when it is called with arrays of the same description.
#
# A function such as `mean` or `roll` spends tens of microseconds on checks that depend only on
# shapes, dtypes and plain arguments. Where its arrays start does not matter, and neither do the
# values of the numbers that it only passes on.

cdef enum:
    MAX_REPLAYED_ENTRIES = 48
    MAX_KEY = 512

cdef frozenset KEYWORDS = frozenset(["axis", "keepdims", "mode", "order", "shift"])
cdef tuple BY_VALUE = (int, bool, str, type(None), type, numpy.ufunc)
cdef Cache calls = Cache("calls", 16_384)


@cython.final
cdef class Call:
    """All that a recording may depend on, and the arrays and numbers that it is filled with."""

    cdef list key, arrays, slots
    cdef bint takes_numbers, is_complex
    cdef Py_ssize_t used
    cdef npy_intp numbers[MAX_KEY]

    cdef bint add(self, value) except -1:
        """False if the value is more than a key can hold."""
        kind = type(value)
        if kind is duarray:
            return self.add_array(<duarray>value)
        if self.takes_numbers and kind is bool:
            return False  # its scalar could be taken for that of a number which was left out
        if self.takes_numbers and type_of_number(value) != NOT_NUMERIC:
            self.key.append(kind)
            self.slots.append(value)
        elif kind in BY_VALUE:
            self.key.append(kind)
            self.key.append(value)
        elif kind is tuple or kind is list:
            self.key.append(kind)
            self.key.append(len(value))
            for item in value:
                if len(self.key) > MAX_KEY or not self.add(item):
                    return False
        elif issubclass(kind, dtype_class) and value.isbuiltin:
            self.key.append(kind)
        else:
            return False
        return True

    cdef bint add_array(self, duarray array) except -1:
        cdef npy_intp* numbers = self.numbers + self.used
        cdef Py_ssize_t place
        cdef duarray other
        if array._buffer is None or array._buffer.is_anchored or array._buffer.is_shared():
            return False
        if self.used + 5 + 2 * array.rank > MAX_KEY:
            return False
        numbers[0], numbers[1], numbers[2] = array.type, array.rank, array._writeable
        numbers[3], numbers[4] = -1, 0
        for place, other in enumerate(self.arrays):
            if other._buffer is array._buffer:
                numbers[3], numbers[4] = place, array.offset - other.offset
                break
        memcpy(numbers + 5, array.extents, 2 * array.rank * sizeof(npy_intp))
        self.used += 5 + 2 * array.rank
        self.is_complex |= KINDS[array.type] == b"c"
        self.arrays.append(array)
        self.key.append(duarray)
        self.key.append(array._buffer.device)
        return True


@cython.final
cdef class Recording:
    """Entries without their buffers. Each of their items is a place in: the arguments' buffers,
    the new buffers, and the constants. A slot is None."""

    cdef list entries, places, made, constants
    cdef list offsets  # of the arguments, when it was recorded
    cdef duarray result  # its description
    cdef Py_ssize_t result_place
    cdef bint is_view
    cdef npy_intp size
    cdef object device

    cdef object replay(self, Call call):
        cdef Py_ssize_t given = len(call.arrays), number, place, slot = 0, position
        cdef Entry entry, template
        cdef duarray array, result
        cdef double cell[2]
        cdef int type
        cdef list items = [array._buffer for array in call.arrays], added = [], operands
        if not self.is_view and not defers(self.size, self.device, item_array(items), given, False):
            return None
        items += [blank_buffer(nbytes, device) for nbytes, device in self.made]
        items += self.constants
        for template, places in zip(self.entries, self.places):
            entry = new_entry(template.form, None, None, template.size, template.count)
            memcpy(entry.numbers, template.numbers, template.count * sizeof(npy_intp))
            operands, position = [], template.form.rank
            for number, source in enumerate(<tuple>places):
                if source is None:
                    value, slot = call.slots[slot], slot + 1
                    type = type_number(item_array(template.form.loop)[number])
                    if not convert_number(value, type_of_number(value), type, cell):
                        return None
                    operands.append(python_number(cell, type))
                    continue
                place = source
                operands.append(items[place])
                if place < given:
                    array = call.arrays[place]
                    entry.numbers[position] += array.offset - <npy_intp>self.offsets[place]
                    entry.numbers[position + 1] = array._buffer.nbytes
                if template.form.dtypes[number] is not None:
                    position += 2 + template.form.rank
            entry.target = operands.pop()
            entry.operands = tuple(operands)
            added.append(entry)
        result = new_array(items[self.result_place], self.result.type)
        result.set_dims(self.result.rank, self.result.extents, self.result.steps)
        result.offset, result._writeable = self.result.offset, self.result._writeable
        if self.is_view:
            array = call.arrays[0]
            result.offset += array.offset - <npy_intp>self.offsets[0]
            result._base = array if array._base is None else array._base
        for entry in added:
            push(entry)
        return result


cdef Recording recording_of(Call call, list entries, outcome):
    """None unless the entries alone make the outcome, from the call's arguments and constants."""
    cdef Recording recording = Recording.__new__(Recording)
    cdef duarray array, result = numeric(<PyObject*>outcome)
    cdef Entry entry, template
    cdef Py_ssize_t slots = 0, given = len(call.arrays)
    if result is None or len(entries) > MAX_REPLAYED_ENTRIES or result._stays_array:
        return None
    buffers = [array._buffer for array in call.arrays]
    buffers += [entry.target for entry in entries if entry.form.fresh]
    recording.is_view = result._base is not None
    if result._buffer not in buffers or [1 for array in call.arrays if array is result]:
        return None
    recording.result_place = buffers.index(result._buffer)
    if recording.is_view != (recording.result_place < given):
        return None
    if recording.is_view and (entries or recording.result_place):
        return None
    recording.entries, recording.places, recording.constants = [], [], []
    for entry in entries:
        places = []
        for item in (*entry.operands, entry.target):
            if type(item) is Buffer:
                if item not in buffers:
                    return None
                places.append(buffers.index(item))
            elif call.slots:
                places.append(None)
                slots += 1
            else:
                places.append(len(buffers) + len(recording.constants))
                recording.constants.append(item)
        if places[len(places) - 1] < given:
            return None  # it writes an argument
        template = new_entry(entry.form, None, None, entry.size, entry.count)
        memcpy(template.numbers, entry.numbers, entry.count * sizeof(npy_intp))
        recording.entries.append(template)
        recording.places.append(tuple(places))
        recording.size, recording.device = max(recording.size, entry.size), entry.form.device
    if slots != len(call.slots):
        return None
    recording.made = [(buffer.nbytes, buffer.device) for buffer in buffers[given:]]
    recording.offsets = [array.offset for array in call.arrays]
    recording.result = new_array(None, result.type)
    recording.result.set_dims(result.rank, result.extents, result.steps)
    recording.result.offset, recording.result._writeable = result.offset, result._writeable
    return recording


@cython.final
cdef class Replayed:
    """`function` must depend only on its arguments' descriptions, and change none of them.

    With `takes_numbers`, it makes each number among them a scalar of one entry, in their order.
    """

    cdef readonly object __wrapped__
    cdef Py_ssize_t most_args
    cdef bint takes_numbers

    def __cinit__(self, function, Py_ssize_t most_args=MAX_KEY, bint takes_numbers=False):
        self.__wrapped__, self.most_args, self.takes_numbers = function, most_args, takes_numbers

    def __call__(self, *args, **options):
        return self.again(args, options, True)

    cpdef again(self, args, options, bint learning=False):
        """The result, if such a call is known. Otherwise None or, when `learning`, the call's."""
        cdef Call call = self.described(args, options)
        cdef Recording recording = None
        cdef Py_ssize_t observations, start
        if call is not None:
            key = PyBytes_FromStringAndSize(<char*>call.numbers, call.used * sizeof(npy_intp))
            key = (key, *call.key)
            recording = calls.get(key)
            result = None if recording is None else recording.replay(call)
            if result is not None:
                make_room()
                return result
        if not learning:
            return None
        observations, start = tape.observations, len(tape.entries)
        result = self.__wrapped__(*args, **options)
        # A complex operand may have been warned of, as it must be each time.
        if call is not None and recording is None and not call.is_complex:
            if tape.observations == observations:
                recording = recording_of(call, tape.entries[start:], result)
            if recording is not None:
                calls.put(key, recording)
        return result

    cdef Call described(self, args, options):
        cdef Call call = Call.__new__(Call)
        if not 0 < len(args) <= self.most_args or (options and not KEYWORDS.issuperset(options)):
            return None
        line = general.user_line() if listeners_ else None
        call.key = [self, current_modes(), current_device.get(), line, *options]
        call.arrays, call.slots, call.takes_numbers = [], [], self.takes_numbers
        for value in (*args, *options.values()) if options else args:
            if not call.add(value):
                return None
        return call if call.arrays and tape.is_deferrable else None
