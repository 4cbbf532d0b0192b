# Runs entries one by one, as NumPy would have, where a fused kernel would not pay for its launch.


cdef inline bint is_plain_host(Buffer buffer) noexcept:
    return buffer.copy is None and buffer.hook is None and buffer.sync != DEVICE


cdef double direct_work(list entries) except -2:
    """The entries' work, or -1 if they cannot all be run directly."""
    cdef double work = 0
    cdef bint computes = False
    cdef Entry entry
    for entry in entries:
        if entry.form.needs_kernel or not is_plain_host(entry.target):
            return -1
        if entry.form.device is not AUTO and entry.form.device.accelerator is not None:
            return -1
        for operand in entry.operands:
            if type(operand) is Buffer and not is_plain_host(<Buffer>operand):
                return -1
        work += entry.size * entry.form.weight
        computes |= not entry.form.is_copy
    if len(entries) == 1:
        work /= 4  # nothing fuses, and a kernel only gains by threads and by longer rows
    return work if computes else 0  # copies gain nothing by themselves


@cython.final
cdef class DirectRun(Run):
    cdef list entries  # the next is last

    def __cinit__(self, list entries):
        self.entries = entries[::-1]
        self.drop_unwanted()

    cdef int drop_unwanted(self) except -1:
        """Leave out what nobody will see. So deleting a result that does not fit lets all go on."""
        cdef Entry entry
        cdef Buffer target
        cdef list wanted = []
        for entry in self.entries:
            target = entry.target
            if refcount(<PyObject*>target) > target.writers + 1 or target.is_shared():
                wanted.append(entry)
            else:
                entry.claim(-1)
                entry.target, entry.operands = None, ()
        self.entries = wanted
        return 0

    cdef int step(self) except -1:
        cdef list statement = []
        cdef Entry entry
        if not listeners_:
            return self.run_next()
        for entry in reversed(self.entries):
            if statement and entry.form.line != (<Entry>statement[0]).form.line:
                break
            statement.append(entry)
        if statement:
            forms = [entry.form for entry in statement]
            entry = max(statement, key=operator.attrgetter("size"))
            shape, entry, statement = as_tuple(entry.numbers, entry.form.rank), None, None
            with general.timed_entries(forms, shape):
                for _ in forms:
                    self.run_next()
        return len(self.entries) > 0

    cdef int run_next(self) except -1:
        cdef Entry entry
        if self.entries:
            entry = self.entries[len(self.entries) - 1]
            if entry.target.block is None and refcount(<PyObject*>entry.target) == 1:
                self.drop_unwanted()
                return len(self.entries) > 0
            run_entry(entry)
            self.entries.pop()
            entry.claim(-1)
            if entry.size >= MIN_SIZE:
                cost = entry.form.op.cost if entry.form.kind == MAP else 0
                tape.host_work += entry.size * (cost + 2)  # with a load and a store
            if entry.size >= least_deferred:
                tape.small_streak = 0
        return len(self.entries) > 0


cdef Loop loop_of(Form form):
    if form.direct is None:
        op, result = form.op, form.loop[len(form.loop) - 1]
        if form.kind == REDUCE and op.ufunc is not None:
            form.direct = loop_like(op.ufunc, (result,) * 3)
        elif op.ufunc is not None and op.host is op.ufunc:
            form.direct = find_loop(op.ufunc, form.loop)
        elif op.name in ("cast", "where"):
            form.direct = own_loop(result.num, op.name == "cast")
        else:
            form.direct = Loop.__new__(Loop)
    return form.direct


cdef int run_entry(Entry entry) except -1:
    cdef int kind = entry.form.kind
    for operand in entry.operands:
        if type(operand) is Buffer and (<Buffer>operand).block is None:
            (<Buffer>operand).acquire(None, READ)
    if entry.size >= LONG_WORK:
        hold_signals()
    if kind == EMPTY:
        entry.target.acquire(None, OVERWRITE)
    elif not (run_elementwise(entry) if kind == MAP else kind == REDUCE and run_reduction(entry)):
        hold_signals()
        general.run_by_numpy(entry, as_tuple(entry.numbers, entry.count))
    return 0


cdef bint run_elementwise(Entry entry) except -1:
    cdef Form form = entry.form
    cdef Loop loop = loop_of(form)
    cdef Buffer target = entry.target
    cdef Operand operands[MAX_OPERANDS]
    cdef Walk walk
    cdef npy_intp* numbers = entry.numbers + form.rank
    cdef int place, flags, out = len(entry.operands)
    cdef PyObject* item
    if loop.function == NULL:
        return False
    walk.count, walk.rank, walk.size = out + 1, form.rank, entry.size
    memcpy(walk.shape, entry.numbers, form.rank * sizeof(npy_intp))
    for place in range(out + 1):
        item = <PyObject*>target if place == out else item_array(entry.operands)[place]
        if form.dtypes[place] is None:
            describe(<object>item, &operands[place])
            if not settle_number(&operands[place], loop.types[place]):
                return False
            memset(walk.steps[place], 0, form.rank * sizeof(npy_intp))
        else:
            operands[place].buffer, operands[place].number = item, NULL
            operands[place].offset = numbers[0]
            operands[place].type = type_number(item_array(form.dtypes)[place])
            memcpy(walk.steps[place], numbers + 2, form.rank * sizeof(npy_intp))
            numbers += 2 + form.rank
        walk.types[place] = operands[place].type
    if loop.is_copy and walk.types[0] == loop.types[0]:
        loop = COPIES[walk.types[out]]  # so that a cast writes straight to the output
    if not arrange(loop, &walk, SHORT_RUN):  # NumPy is further away here
        return False
    if target.block is None:
        target.block = (form.fresh and dying_block(&walk, operands)) or new_block(target.nbytes)
    target.sync, target.finding = HOST, None
    flags = run_walk(loop, &walk, operands, form.fresh)
    if flags:
        warn_of(flags, loop.name.decode(), entry)
    return True


cdef Block dying_block(Walk* walk, Operand* operands):
    """The memory of a temporary that only this entry reads, if the result can replace it."""
    cdef int place, out = walk.count - 1
    cdef PyObject* buffer
    for place in range(out):
        buffer = operands[place].buffer
        if (
            buffer != NULL
            and refcount(buffer) == 1
            and (<Buffer>buffer).nbytes == (<Buffer>operands[out].buffer).nbytes
            and not (operands[place].offset or operands[out].offset)
            and walk.types[place] == walk.types[out]
            and not memcmp(walk.steps[place], walk.steps[out], walk.rank * sizeof(npy_intp))
            and refcount(<PyObject*>(<Buffer>buffer).block) == 1
            and not (<Buffer>buffer).is_shared()
            and (<Buffer>buffer).block.is_ours_alone()
            and (<Buffer>buffer).block.is_writeable()
        ):
            return (<Buffer>buffer).block
    return None
