# The tape: the one list of deferred work, and the rule for what goes on it.
#
# Appending needs no lock, since an entry holds its own buffers. All else happens under `lock`.

cdef enum:
    MAP, REDUCE, PRODUCT, GATHER, POSITION, EMPTY  # as in `_signature.Kind`

cdef enum:
    NOW, RECORD, ASK  # where a statement goes: to NumPy's loops, on the tape, or to Python

cdef enum:
    INLINE_NUMBERS = 24
    BYTES_PER_SMALL_OP = 200_000  # the download that takes as long as one small op on a device

cdef object AUTO = None, PLAIN = None  # the latter is the device of arrays that name none
cdef object current_device = None
cdef object errstate = getattr(numpy._core.umath, "_extobj_contextvar", None)
cdef list listeners_ = []
cdef dict held_warnings_ = {}
listeners, held_warnings = listeners_, held_warnings_
cdef Cache forms = Cache("forms", 16_384)


@cython.final
cdef class Tape:
    """Work counts cheap operations on one element."""

    cdef readonly list entries
    cdef readonly Py_ssize_t limit  # the length at which `make_room` is due
    cdef public Py_ssize_t observations  # how often anything was flushed, read or written at once
    cdef Run run
    cdef uint64_t stamp, serial
    cdef object token, modes  # the latest `errstate`, and what `_tape/modes.py` made of it
    cdef bint is_deferrable
    # Placement
    cdef readonly object target  # the running accelerator that `auto` work may go to
    cdef bint has_devices  # whether any was ever started
    cdef public bint may_start  # whether there could be one that has not been looked for
    cdef public double host_work
    cdef double unplanned_work  # on the host, of any size
    cdef public Py_ssize_t small_streak  # small ops on data that was away, since a large one
    # Limits; see `_tape/limits.py`
    cdef public Py_ssize_t max_entries, first_limit, patience
    cdef public npy_intp max_retained_bytes, long_pass, function_size, one_pass_size
    cdef public double wake_cost, start_cost
    cdef public double load_cost, kernel_cost, plan_cost, function_cost, thread_work
    cdef public Py_ssize_t longest_formula, threads
    cdef double work_beside_blas
    cdef object interruption  # what stopped a launch
    cdef public object on_hit  # for tests: sees each batch that a known plan is about to serve

    def __cinit__(self):
        self.entries = []

    def aim_at(self, target, bint has_devices):
        """With a device to go to, work that is too small for that is not deferred at all."""
        global least_deferred
        self.target, self.has_devices = target, self.has_devices or has_devices
        least_deferred = min(settings.fused_size, MIN_SIZE) if target is None else MIN_SIZE


cdef Tape tape = Tape()
the_tape = tape


def use_devices(auto, plain, current):
    global AUTO, PLAIN, current_device
    AUTO, PLAIN, current_device = auto, plain, current


cdef inline object accelerator_for(device):
    return tape.target if device is AUTO else device.accelerator


cpdef bint is_host_only(device) except -1:
    """Whether no accelerator could take the work. Starts one if the host's work has paid for it."""
    if device is AUTO and tape.may_start:
        look_for_device(0)
    return accelerator_for(device) is None


cdef inline int look_for_device(double pending) except -1:
    """`pending` is work that is about to be done."""
    if tape.host_work + pending >= tape.wake_cost:
        hold_signals()
        general.wake_unasked()
    if tape.may_start and tape.host_work + pending / 2 >= tape.start_cost:
        hold_signals()
        general.start_device()
    return 0


cpdef current_modes():
    """The `errstate` and the streams that apply to this statement."""
    cdef PyObject* token = NULL
    if errstate is not None:
        PyContextVar_Get(errstate, NULL, &token)
        Py_XDECREF(token)
    if token != <PyObject*>tape.token:
        held = UNHANDLED if token == NULL else <object>token
        modes = general.error_modes()
        tape.is_deferrable, tape.token, tape.modes = modes.deferrable, held, modes
    return tape.modes


cpdef bint small_op_stays(npy_intp away_bytes, npy_intp moved=0) noexcept:
    """Whether one more small op is cheaper than bringing so many bytes to the host."""
    tape.small_streak += 1 + moved // BYTES_PER_SMALL_OP
    return tape.small_streak <= tape.patience + away_bytes // BYTES_PER_SMALL_OP


cdef bint defers(npy_intp size, device, PyObject** buffers, int count, bint writes_last) except -1:
    cdef bint is_away = False, is_large = False
    cdef npy_intp on_device = 0
    cdef int place
    cdef Buffer buffer
    if size >= least_deferred or (device is not AUTO and device.accelerator is not None):
        return True
    for place in range(count):
        buffer = <Buffer>buffers[place]
        if buffer.sync == DEVICE or buffer.is_pending(writes_last and place == count - 1):
            is_away, is_large = True, is_large or buffer.nbytes // 8 >= least_deferred
            on_device += buffer.nbytes if buffer.sync == DEVICE else 0
    if not is_away or (is_large and not on_device and accelerator_for(device) is None):
        return False  # on the host, a piece of a large array costs nothing to reach
    if tape.entries and (<Entry>tape.entries[len(tape.entries) - 1]).size >= least_deferred:
        tape.small_streak = 0
    return small_op_stays(on_device)


def should_defer(size, device, reads, Buffer target=None):
    """Whether an op goes on the tape, rather than straight to NumPy."""
    buffers = [<Buffer?>each for each in reads if each is not None]
    buffers += [] if target is None else [target]
    return defers(
        min(size, LARGEST_SIZE), device, item_array(buffers), len(buffers), target is not None
    )


cdef int destination(
    Operand* operands, int count, bint writes, npy_intp size, PyObject** home,
    bint is_urgent=False,
) except -1:
    """Where an op on these operands goes. `home` receives their device.

    An urgent op on ready operands is deferred only from the size that a device needs.
    """
    cdef npy_intp least = MIN_SIZE if is_urgent else least_deferred
    cdef PyObject* buffers[MAX_OPERANDS]
    cdef int place, found = 0
    cdef bint is_ready = True, is_shared = False, is_unusual = False, has_number = False
    cdef Buffer buffer
    device = PLAIN
    for place in range(count):
        if operands[place].buffer == NULL:
            is_shared |= operands[place].number == NULL
            continue
        buffer = <Buffer>operands[place].buffer
        buffers[found], found = operands[place].buffer, found + 1
        is_ready &= buffer.is_writeable() if writes and place == count - 1 else buffer.is_readable()
        if buffer.device is not device:
            if device is AUTO:
                device = buffer.device
            elif buffer.device is not AUTO or device is PLAIN:
                return ASK
    home[0] = <PyObject*>device
    if is_ready and size < least and (device is PLAIN or device.accelerator is None):
        return NOW
    if not found:
        return NOW  # the caller has only real arrays and numbers
    for place in range(count):
        if operands[place].buffer != NULL:
            buffer = <Buffer>operands[place].buffer
            is_shared |= buffer.is_shared()
            is_unusual |= buffer.is_anchored
            has_number |= operands[place].count == 1 and buffer.device is PLAIN and (
                buffer.is_readable()
            )
    writes = writes and operands[count - 1].buffer != NULL
    if is_shared:
        if not is_host_only(device):  # on the host, nothing can wait for a shared operand
            return ASK
    elif is_unusual or (has_number and size > 1 and accelerator_for(device) is not None):
        return ASK  # which passes one host element as a scalar, and so uploads nothing
    elif defers(size, device, buffers, found, writes):
        current_modes()
        return RECORD if tape.is_deferrable else ASK
    elif accelerator_for(device) is not None:
        return ASK
    if not settle(buffers, found, writes):
        return ASK
    if size >= MIN_SIZE:
        tape.host_work += size
    return NOW


cdef bint settle(PyObject** buffers, int count, bint writes_last) except -1:
    """Finish what the buffers wait for. False if they are still not ready on the host."""
    cdef int place
    for place in range(count):
        if writes_last and place == count - 1:
            release(<Buffer>buffers[place])
        elif (<Buffer>buffers[place]).writers:
            compute((<Buffer>buffers[place],))
    for place in range(count):
        if not (<Buffer>buffers[place]).is_readable():
            return False
    return not writes_last or (<Buffer>buffers[count - 1]).is_writeable()


@cython.final
cdef class Form:
    """What an entry does, apart from its buffers, its scalars and its sizes."""

    cdef readonly int kind, rank
    cdef readonly bint fresh  # whether the entry creates its output buffer
    cdef readonly object op, axes, device, modes, line
    cdef readonly tuple loop  # what each operand is cast to, and last the result's dtype
    cdef readonly tuple dtypes  # of the operands, None for a scalar, and last of the output
    cdef uint64_t serial
    cdef double weight  # the work for each element
    cdef bint is_copy, needs_kernel
    cdef Loop direct


cdef Form form_for(int kind, op, int rank, bint fresh, bytes types, axes, device):
    """`types` has two for each operand and the output: its own, and the loop's."""
    cdef Form form
    cdef const unsigned char* pairs = types
    cdef int place, widest = 0
    modes, line = current_modes(), general.user_line() if listeners_ else None
    key = kind + 8 * fresh + 16 * rank, op, types, axes, device, modes, line
    form = forms.get(key)
    if form is not None:
        return form
    form = Form.__new__(Form)
    form.kind, form.op, form.rank, form.fresh, form.axes = kind, op, rank, fresh, axes
    form.device, form.modes, form.line = device, modes, line
    dtypes = [
        None if pairs[place] == NO_TYPE else <object>DTYPES[pairs[place]]
        for place in range(len(types))
    ]
    form.dtypes, form.loop = tuple(dtypes[::2]), tuple(dtypes[1::2])
    for dtype in form.loop:
        widest = max(widest, dtype.itemsize)
    form.is_copy = kind == EMPTY or (kind == MAP and op.name == "cast" and pairs[0] == pairs[2])
    form.needs_kernel = kind == PRODUCT or (kind == REDUCE and op._order == "our own")
    if kind != EMPTY:
        form.weight = (op.cost if kind == MAP else 4 if kind == GATHER else 1) * widest / 8.0
    tape.serial += 1
    form.serial = tape.serial
    return forms.put(key, form)


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Entry:
    """Its numbers are the shape; then each array operand's offset, buffer size and strides, with
    the output's last; then the details of a gather or a count of positions."""

    cdef readonly Form form
    cdef readonly Buffer target
    cdef readonly tuple operands  # buffers and scalars
    cdef readonly npy_intp size
    cdef object code, scope  # of the user's frame that recorded it, with `instruction`
    cdef int instruction
    cdef Py_ssize_t count
    cdef npy_intp* numbers
    cdef npy_intp inline_numbers[INLINE_NUMBERS]

    def __dealloc__(self):
        if self.numbers != self.inline_numbers:
            PyMem_Free(self.numbers)

    cdef void claim(self, int change) noexcept:
        """Count the entry as pending on its buffers, or no longer."""
        self.target.writers += change
        for operand in self.operands:
            if type(operand) is Buffer:
                (<Buffer>operand).readers += change


cdef inline Entry new_entry(
    Form form, Buffer target, tuple operands, npy_intp size, Py_ssize_t count
):
    cdef Entry entry = Entry.__new__(Entry)
    entry.numbers = &entry.inline_numbers[0] if count <= INLINE_NUMBERS else new_numbers(count)
    entry.form, entry.target, entry.operands = form, target, operands
    entry.size, entry.count = size, count
    return entry


cdef inline bint push(Entry entry, bint unless_shared=False) except -1:
    """A kernel may rewrite elements that its store leaves out, so none may write shared memory.

    Another thread can share the target up to this moment. From here on it waits for the entry.
    """
    note_site(entry)
    if unless_shared and entry.target.is_shared():
        return False
    tape.entries.append(entry)
    entry.claim(1)
    return True


cdef inline void write_view(
    npy_intp* numbers, npy_intp offset, npy_intp nbytes, const npy_intp* steps, int rank
) noexcept:
    numbers[0], numbers[1] = offset, nbytes
    memcpy(numbers + 2, steps, rank * sizeof(npy_intp))


cdef bint record(
    op, Loop loop, Walk* walk, Operand* operands, bint fresh, device, bint unless_shared=False
) except -1:
    """Append an elementwise op, whose output is the last operand. `make_room` must follow."""
    cdef char types[2 * MAX_OPERANDS]
    cdef int place, out = walk.count - 1, arrays = 0, rank = walk.rank
    cdef npy_intp* numbers
    cdef Entry entry
    cdef list items = []
    for place in range(walk.count):
        types[2 * place] = NO_TYPE if operands[place].buffer == NULL else operands[place].type
        types[2 * place + 1] = loop.types[place]
        arrays += operands[place].buffer != NULL
        if operands[place].buffer == NULL:
            items.append(python_number(operands[place].cell, operands[place].type))
        elif place != out:
            items.append(<object>operands[place].buffer)
    form = form_for(MAP, op, rank, fresh, types[:2 * walk.count], (), device)
    target = <Buffer>operands[out].buffer
    entry = new_entry(form, target, tuple(items), walk.size, rank + arrays * (2 + rank))
    memcpy(entry.numbers, walk.shape, rank * sizeof(npy_intp))
    numbers = entry.numbers + rank
    for place in range(walk.count):
        if operands[place].buffer != NULL:
            nbytes = (<Buffer>operands[place].buffer).nbytes
            write_view(numbers, operands[place].offset, nbytes, walk.steps[place], rank)
            numbers += 2 + rank
    return push(entry, unless_shared)


def append(int kind, op, shape, axes, dtypes, loop, bint fresh, device, Buffer target not None,
           tuple operands, list numbers, bint unless_shared=False):
    """Append any entry, with its arguments as `Form` and `Entry` have them."""
    cdef Py_ssize_t place
    cdef npy_intp size = 1
    cdef Entry entry
    types = bytes([NO_TYPE if d is None else d.num for pair in zip(dtypes, loop) for d in pair])
    for extent in shape:
        size = capped_product(size, extent)
    form = form_for(kind, op, len(shape), fresh, types, axes, device)
    entry = new_entry(form, target, operands, size, len(numbers))
    for place in range(entry.count):
        entry.numbers[place] = numbers[place]
    return push(entry, unless_shared)
