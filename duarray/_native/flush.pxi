# Takes entries off the tape, and finds the way to run them.

cdef enum:
    EVERYTHING, OBSERVATION, FULL, EARLY  # as in `_planner.plan.Reason`

cdef enum:
    MANY_NAMES = 8

cdef Cache plans = Cache("plans", 100_000)  # by structure, and weighed by entries


cpdef compute(buffers, call_operands=()):
    """Finish the writes to `buffers`, and the work that is linked with them.

    `call_operands` are live, but probably only because they are the arguments of this call.
    """
    tape.observations += 1
    wanted = [buffer for buffer in buffers if (<Buffer?>buffer).writers]
    if wanted:
        flush(OBSERVATION, wanted, call_operands)
        for buffer in call_operands:
            (<Buffer?>buffer).postponed = True


cpdef release(Buffer buffer):
    """Finish all work that reads or writes the buffer, so that it can be changed at once."""
    if buffer.is_pending(True):
        flush(EVERYTHING, [buffer], ())


cdef int finish_for_sharing(Buffer buffer, bint writes) except -1:
    """Under the lock. Other threads may append during a flush, but not once this has returned."""
    while True:
        if writes:
            release(buffer)
        else:
            compute((buffer,))
        if not (buffer.is_pending(writes) and connected(tape.entries[:], (buffer,))[0]):
            return 0


def flush_all():
    if tape.entries or tape.run is not None:
        flush(EVERYTHING, (), ())
    tape.limit = tape.first_limit


cpdef make_room():
    """For a statement to call when it has appended its entries, and holds no temporary."""
    mind_memory()
    cdef Py_ssize_t count = len(tape.entries)
    if count < tape.limit:
        return
    tape.limit = min(max(2 * count, tape.first_limit), tape.max_entries)
    if count >= tape.max_entries and is_in_long_formula(tape.entries):
        tape.limit = count + tape.first_limit
    elif count >= tape.max_entries:
        flush(FULL if tape.max_entries > 1 else EVERYTHING, (), ())
    elif count >= tape.first_limit and is_loop_of_passes(tape.entries):
        if not is_host_only((<Entry>tape.entries[0]).form.device):
            flush(EARLY, (), ())


cdef bint is_in_long_formula(list entries) except -1:
    """Whether a flush now would store many named values, which may well die when it ends."""
    cdef Entry entry
    cdef Py_ssize_t named = 0
    if len(entries) >= tape.longest_formula:
        return False
    for entry in entries:
        if entry.form.kind == MAP and entry.form.fresh:
            named += refcount(<PyObject*>entry.target) > entry.target.readers + entry.target.writers
        elif entry.form.kind == MAP or entry.form.kind == REDUCE:
            return False
    return named >= MANY_NAMES


cdef bint is_loop_of_passes(list entries) except -1:
    """Whether these are iterations of a loop over large arrays, each of which ends a kernel.

    A reduction, a gather or a slice does. Iterations of pure arithmetic fuse with each other.
    """
    cdef Py_ssize_t count = len(entries), period, place
    cdef Entry entry, earlier
    for entry in entries:
        if entry.size >= tape.long_pass and (
            REDUCE <= entry.form.kind <= GATHER or has_slice(entry)
        ):
            break
    else:
        return False
    for period in range(1, count - count // 8 - 1):
        for place in range(period, count):
            entry, earlier = <Entry>entries[place], <Entry>entries[place - period]
            if entry.form is not earlier.form or entry.size != earlier.size:
                break
        else:
            return True
    return False


cdef bint has_slice(Entry entry) except -1:
    for item, dtype in zip((*entry.operands, entry.target), entry.form.dtypes):
        if dtype is not None and entry.size < (<Buffer>item).nbytes // dtype.itemsize:
            return True
    return False


cpdef inline int mind_memory() except -1:
    """For after an allocation. A loop may feed the tape new arrays, and drop them."""
    global new_bytes
    if new_bytes >= tape.max_retained_bytes >> 2:
        new_bytes = 0
        if tape.entries and not is_flushing() and retained_bytes() >= tape.max_retained_bytes:
            flush(EVERYTHING, (), ())
    return 0


cdef double retained_bytes() noexcept:
    """The memory that only the tape keeps alive."""
    cdef double total = 0
    cdef Entry entry
    cdef Py_ssize_t place
    for entry in tape.entries:
        total += retained_share(<PyObject*>entry.target)
        for place in range(len(entry.operands)):
            if item_array(entry.operands)[place].ob_type == <PyTypeObject*>Buffer:
                total += retained_share(item_array(entry.operands)[place])
    return total


cdef inline double retained_share(PyObject* buffer) noexcept:
    """For one of the buffer's mentions."""
    cdef int mentions = (<Buffer>buffer).readers + (<Buffer>buffer).writers
    cdef int copies = ((<Buffer>buffer).block is not None) + ((<Buffer>buffer).copy is not None)
    if refcount(buffer) > mentions:
        return 0
    return <double>(<Buffer>buffer).nbytes * copies / mentions


cdef int flush(int reason, linked_to, call_operands) except -1:
    global new_bytes
    acquire_lock()
    try:
        while tape.run is not None:
            go_on(-1, (), ())
        go_on(reason, linked_to, call_operands)
        while tape.run is not None:
            go_on(-1, (), ())
    finally:
        release_lock()
    if linked_to:
        mind_memory()
    else:
        new_bytes = 0  # what a cut leaves on the tape is the rest of a turn, and must stay to fuse
    if held_warnings_:
        general.release_warnings()
    return 0


cdef int go_on(int reason, linked_to, call_operands) except -1:
    """Start a run if there is a reason, and step it until it ends or a signal arrives."""
    cdef Hold hold
    cdef Run run
    try:
        begin_hold(&hold)
        if tape.has_devices or listeners_:
            hold_signals()
        if reason >= 0:
            start_run(reason, linked_to, call_operands)
        while tape.run is not None and not (hold.has_signals and arrived):
            run = tape.run
            if not run.step() and tape.run is run:
                tape.run = None
            if hold.has_signals:
                PyErr_CheckSignals()
    except AbandonedError:
        pass
    finally:
        end_hold(&hold)
    return 0


cdef tuple connected(list entries, seeds):
    """The entries linked to `seeds` by the buffers that they mention, and the others."""
    cdef Py_ssize_t place, reached = 0, before = -1
    cdef Entry entry
    cdef bint is_linked
    tape.stamp += 1
    for seed in seeds:
        (<Buffer>seed).stamp = tape.stamp
    while before < reached < len(entries):
        before, reached = reached, 0
        for place in range(len(entries) - 1, -1, -1):
            entry = <Entry>entries[place]
            is_linked = entry.target.stamp == tape.stamp
            for operand in entry.operands:
                is_linked |= type(operand) is Buffer and (<Buffer>operand).stamp == tape.stamp
            if is_linked:
                reached, entry.target.stamp = reached + 1, tape.stamp
                for operand in entry.operands:
                    if type(operand) is Buffer:
                        (<Buffer>operand).stamp = tape.stamp
    if reached == len(entries):
        return entries, None
    return (
        [entry for entry in entries if entry.target.stamp == tape.stamp],
        [entry for entry in entries if entry.target.stamp != tape.stamp],
    )


@cython.final
cdef class Batch:
    """Some entries, as their structure and the buffers, scalars and numbers that fill it."""

    cdef readonly list entries, buffers, scalars
    cdef readonly Numbers alias_pattern  # for each mention, its buffer; an entry's output is first
    cdef readonly Numbers numbers
    cdef readonly bytes live  # for each buffer, whether anything refers to it but these entries
    cdef readonly tuple request  # the reason, the wanted, the call's operands, and if accelerated

    cdef void mention(self, PyObject* mentioned) noexcept:
        cdef Buffer buffer = <Buffer>mentioned
        if buffer.stamp != tape.stamp:
            buffer.stamp, buffer.number, buffer.mentions = tape.stamp, len(self.buffers), 0
            self.buffers.append(buffer)
        buffer.mentions += 1
        self.alias_pattern.items[self.alias_pattern.count] = buffer.number
        self.alias_pattern.count += 1

    cdef tuple places_of(self, buffers, bint even_postponed):
        cdef Buffer buffer
        return tuple([
            buffer.number
            for buffer in buffers
            if buffer.stamp == tape.stamp and (even_postponed or not buffer.postponed)
        ])

    cdef tuple structure(self):
        cdef Py_ssize_t place, count = len(self.entries), mentions = self.alias_pattern.count
        cdef bytes key = PyBytes_FromStringAndSize(NULL, 8 * count + 4 * mentions)
        cdef char* content = key
        cdef int number
        for place in range(count):
            memcpy(content + 8 * place, &(<Entry>self.entries[place]).form.serial, 8)
        for place in range(mentions):
            number = <int>self.alias_pattern.items[place]
            memcpy(content + 8 * count + 4 * place, &number, 4)
        return count, key, self.live, self.request


cdef Batch batch_of(list entries):
    cdef Batch batch = Batch.__new__(Batch)
    cdef Py_ssize_t mentions = 0, count = 0, place
    cdef Entry entry
    cdef PyObject* buffer
    cdef char* live
    for entry in entries:
        mentions, count = mentions + 1 + len(entry.operands), count + entry.count
    batch.entries, batch.buffers, batch.scalars = entries, [], []
    batch.alias_pattern, batch.numbers = blank_numbers(mentions), blank_numbers(count)
    batch.alias_pattern.count = count = 0
    tape.stamp += 1
    for entry in entries:
        batch.mention(<PyObject*>entry.target)
        for place in range(len(entry.operands)):
            buffer = item_array(entry.operands)[place]
            if buffer.ob_type == <PyTypeObject*>Buffer:
                batch.mention(buffer)
            else:
                batch.scalars.append(<object>buffer)
        memcpy(batch.numbers.items + count, entry.numbers, entry.count * sizeof(npy_intp))
        count += entry.count
    batch.live = PyBytes_FromStringAndSize(NULL, len(batch.buffers))
    live = batch.live
    for place in range(len(batch.buffers)):
        # A stray reference can only make a dead buffer look live, which costs a store.
        buffer = item_array(batch.buffers)[place]
        live[place] = refcount(buffer) > 1 + (<Buffer>buffer).mentions
    return batch


cdef int start_run(int reason, linked_to, call_operands) except -1:
    cdef list taken = tape.entries[:], chosen = taken, others = None, kept = []
    cdef Py_ssize_t count = len(taken), staying = 0
    cdef Entry entry
    cdef Run run = None
    tape.observations += 1
    if linked_to:
        chosen, others = connected(taken, linked_to)
    if reason == EVERYTHING or reason == OBSERVATION:
        tape.limit = tape.first_limit
    elif count < (tape.max_entries if reason == FULL else tape.first_limit):
        return 0  # another thread came first
    if not chosen:
        return 0
    run = planned_run(chosen, kept, reason, linked_to, call_operands)
    if run is None:
        run = DirectRun(chosen)
    else:
        for entry in chosen:
            entry.claim(-1)
        for entry in kept:
            entry.claim(1)
    tape.run = run
    tape.entries[:count] = others + kept if others else kept
    for entry in chosen if type(run) is PlannedRun else ():
        if staying < len(kept) and entry is kept[staying]:
            staying += 1
        else:  # the run keeps it for its line alone
            entry.target, entry.operands = None, ()
    return 0


cdef inline double unpaid_load() noexcept:
    return tape.load_cost - max(tape.host_work, tape.unplanned_work)


cdef Run planned_run(list entries, list kept, int reason, linked_to, call_operands):
    """None if the entries are better run one by one. `kept` receives those that stay on the tape.

    That is only so on the host, where a structure is planned once the work done with it has paid
    for that.
    """
    device = (<Entry>entries[0]).form.device
    cdef bint accelerated = accelerator_for(device) is not None
    cdef double work = -1 if accelerated else direct_work(entries), cost
    cdef Variants variants
    cdef Batch batch
    cdef Plan plan
    if device is AUTO and tape.may_start:
        look_for_device(work if (<Entry>entries[0]).size >= MIN_SIZE else 0)
        if tape.target is not None:
            accelerated, work = True, -1
    if 0 <= work < max(tape.kernel_cost, unpaid_load()):
        tape.unplanned_work += work
        return None
    batch = batch_of(entries)
    batch.request = (
        reason, batch.places_of(linked_to, True), batch.places_of(call_operands, False), accelerated
    )
    key = batch.structure()
    variants = plans.get(key)
    if variants is None:
        variants = plans.put(key, Variants(), len(entries))
    found = variants.lookup(batch.numbers.items, batch.numbers.count)
    if found is None:
        variants.credit += work
        if work >= 0:
            cost = tape.plan_cost * len(entries) * (1 + 3 * len(variants))
            if variants.missed is None or variants.credit >= cost:
                variants.note_miss(batch.numbers)
            if variants.credit < cost:
                return None
        if len(variants):
            plans.misses += 1
            plans.put(key, variants, len(entries) * len(variants))
        hold_signals()
        found = general.plan(batch, variants)
    elif tape.on_hit is not None:
        hold_signals()
        tape.on_hit(batch, *found)
    plan = <Plan?>found[0]
    if 0 <= work < tape.kernel_cost * len(plan.steps):
        return None
    kept += [entries[place] for place in plan.kept]
    return PlannedRun(plan, batch, found[1])


cdef class Run:
    """Work that has left the tape and is still pending, so a failure loses and repeats nothing."""

    cdef int step(self) except -1:
        """Do the next piece, if there is one. True if more are left."""
        return False
