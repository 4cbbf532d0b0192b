# Runs NumPy's own inner loops over strided operands, without its dispatch and its iterator.

cdef enum:
    MAX_OPERANDS = 4  # with the output, which is last
    CAST_CHUNK = 512  # elements
    SHORT_RUN = 8  # an inner loop over fewer elements costs more to call than to run
    MANY_RUNS = 64
    PAGE = 4096  # bytes
    SHARES_PER_THREAD = 4
    SHARED_SIZE = 2048  # less never pays for a second thread
    UNLOCKED_SIZE = 8192  # longer work lets other threads run


@cython.final
cdef class Loop:
    """One inner loop. Without a function, it stands for a call that is left to NumPy."""

    cdef PyUFuncGenericFunction function
    cdef void* data
    cdef int inputs
    cdef int types[MAX_OPERANDS]
    cdef bint is_copy
    cdef bint is_exact  # so that its bits cannot depend on which of NumPy's paths the strides pick
    cdef bint is_urgent  # a timely warning is its only sign of a fault, and fusion gains it little
    cdef double weight  # the work for each element; 0 if no other thread may call it
    cdef bytes name


cdef frozenset EXACT = frozenset(
    "add subtract multiply divide floor_divide remainder sqrt square reciprocal absolute sign "
    "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor "
    "bitwise_and bitwise_or bitwise_xor left_shift right_shift floor ceil rint trunc".split()
)
cdef frozenset DIVIDING = frozenset([b"floor_divide", b"remainder", b"fmod"])
cdef frozenset FAIR = frozenset([b"divide", b"sqrt", b"reciprocal", b"sign"])
cdef frozenset CHEAP = frozenset(
    b"add subtract multiply square negative absolute maximum minimum equal not_equal less "
    b"less_equal greater greater_equal bitwise_and bitwise_or bitwise_xor invert floor".split()
)


cdef Loop find_loop(ufunc, dtypes):
    """The ufunc's loop for exactly these dtypes."""
    cdef PyUFuncObject* table = <PyUFuncObject*><PyObject*>ufunc
    cdef Loop loop = Loop.__new__(Loop)
    cdef int row, place
    if table.nout != 1 or table.nargs > MAX_OPERANDS or len(dtypes) != table.nargs:
        return loop
    loop.inputs, loop.name, loop.is_exact = table.nin, table.name, ufunc.__name__ in EXACT
    for place, dtype in enumerate(dtypes):
        loop.types[place] = type_of_dtype(<PyObject*>dtype)
        if loop.types[place] == NOT_NUMERIC:
            return loop
        loop.is_exact &= KINDS[loop.types[place]] != b"c" or loop.name in (b"add", b"subtract")
    for row in range(table.ntypes if table.functions != NULL else 0):
        for place in range(table.nargs):
            if table.types[row * table.nargs + place] != loop.types[place]:
                break
        else:
            loop.function = table.functions[row]
            loop.weight = 1 if loop.name in CHEAP else 3 if loop.name in FAIR else 8
            loop.weight *= ITEMSIZES[loop.types[0]] / 8.0
            if loop.name == b"power" and KINDS[loop.types[0]] != b"f":
                loop.weight = 0  # it may raise
            loop.is_urgent = loop.name in DIVIDING and KINDS[loop.types[0]] in b"iu"
            loop.data = NULL if table.data == NULL else table.data[row]
            break
    return loop


cdef Loop own_loop(int type, bint is_copy):
    """A copy, or `where`."""
    cdef Loop loop = Loop.__new__(Loop)
    loop.is_copy, loop.is_exact, loop.name = is_copy, True, b"cast"
    loop.inputs, loop.weight = 1 if is_copy else 3, ITEMSIZES[type] / 8.0
    loop.function = (copy_loop_for_size if is_copy else where_loop_for_size)(ITEMSIZES[type])
    loop.types[0] = type if is_copy else NPY_BOOL
    loop.types[1] = loop.types[2] = loop.types[3] = type
    return loop


cdef list COPIES = [own_loop(_type, True) for _type in range(WEAK_INT)]

cdef struct Walk:
    int count, rank
    npy_intp size
    int types[MAX_OPERANDS]
    char* data[MAX_OPERANDS]
    npy_intp shape[MAX_DIMS]
    npy_intp steps[MAX_OPERANDS][MAX_DIMS]  # zero where an operand is broadcast


cdef bint broadcast(Operand* operands, int count, Walk* walk) noexcept:
    """Set the walk's shape and steps. False if the shapes do not fit."""
    cdef int place, axis, rank = 0, skipped
    cdef npy_intp extent
    for place in range(count):
        rank = max(rank, operands[place].rank)
    walk.count, walk.rank, walk.size = count, rank, 1
    for axis in range(rank):
        walk.shape[axis] = 1
        for place in range(count):
            skipped = rank - operands[place].rank
            extent = 1 if axis < skipped else operands[place].extents[axis - skipped]
            walk.steps[place][axis] = 0 if extent == 1 else operands[place].steps[axis - skipped]
            if extent != 1:
                if walk.shape[axis] != 1 and walk.shape[axis] != extent:
                    return False
                walk.shape[axis] = extent
        walk.size = capped_product(walk.size, walk.shape[axis])
    return walk.size < LARGEST_SIZE


cdef void pack_result(Walk* walk, int itemsize) noexcept:
    """Add a new output, whose axes lie in the order that NumPy gives the result of a ufunc."""
    cdef int order[MAX_DIMS]  # the fastest first
    cdef int done, axis, spot, candidate, place, votes
    cdef bint is_against
    cdef npy_intp own, other, step = itemsize
    for done in range(walk.rank):
        axis, spot = walk.rank - 1 - done, done
        for candidate in range(done - 1, -1, -1):
            votes, is_against = 0, False
            for place in range(walk.count):
                own, other = walk.steps[place][axis], walk.steps[place][order[candidate]]
                if own and other:
                    votes += 1
                    is_against |= magnitude(other) <= magnitude(own)
            if is_against:
                break
            if votes:
                spot = candidate
        for candidate in range(done, spot, -1):
            order[candidate] = order[candidate - 1]
        order[spot] = axis
    for done in range(walk.rank):
        walk.steps[walk.count][order[done]] = step
        step *= walk.shape[order[done]]
    walk.count += 1


cdef inline void swap_axes(Walk* walk, int first, int second) noexcept nogil:
    cdef int place
    walk.shape[first], walk.shape[second] = walk.shape[second], walk.shape[first]
    for place in range(walk.count):
        walk.steps[place][first], walk.steps[place][second] = (
            walk.steps[place][second], walk.steps[place][first]
        )


cdef void merge_axes(Walk* walk) noexcept:
    """Put the axes in the output's order, and join those that run on. At least one is left."""
    cdef int axis, place, kept = 0, out = walk.count - 1
    for axis in range(1, walk.rank):
        while axis and magnitude(walk.steps[out][axis - 1]) < magnitude(walk.steps[out][axis]):
            swap_axes(walk, axis - 1, axis)
            axis -= 1
    for axis in range(walk.rank):
        if walk.shape[axis] == 1:
            continue
        for place in range(walk.count if kept else 0):
            if walk.steps[place][kept - 1] != walk.steps[place][axis] * walk.shape[axis]:
                break
        else:
            if kept:
                kept -= 1
                walk.shape[axis] *= walk.shape[kept]
        walk.shape[kept] = walk.shape[axis]
        for place in range(walk.count):
            walk.steps[place][kept] = walk.steps[place][axis]
        kept += 1
    walk.rank = kept or 1
    if not kept:  # with steps of zero, NumPy's loops would take an update for a reduction
        walk.shape[0] = 1
        for place in range(walk.count):
            walk.steps[place][0] = ITEMSIZES[walk.types[place]]


cdef bint is_injective(int rank, const npy_intp* shape, const npy_intp* steps, int size) noexcept:
    """True only if no two elements share memory."""
    cdef int axis, other
    cdef npy_intp below
    for axis in range(rank):
        below = size
        for other in range(rank):
            if other != axis and magnitude(steps[other]) <= magnitude(steps[axis]):
                below += magnitude(steps[other]) * (shape[other] - 1)
        if shape[axis] > 1 and magnitude(steps[axis]) < below:
            return False
    return True


cdef bint arrange(Loop loop, Walk* walk, npy_intp long_run=2 * SHORT_RUN) noexcept:
    """Choose the inner axis. False if NumPy would be quicker, or could give other bits."""
    cdef int place, last, longest = 0, out = walk.count - 1
    cdef npy_intp step
    cdef bint casts = False
    merge_axes(walk)
    last = walk.rank - 1
    for place in range(walk.count):
        if walk.types[place] != loop.types[place]:
            if CASTS[walk.types[place]][loop.types[place]] == NULL:
                return False
            if place == out and CASTS[loop.types[out]][walk.types[out]] == NULL:
                return False
            casts = True
    if not loop.is_exact:
        for place in range(walk.count):
            step = walk.steps[place][last]
            if step < 0 or ((last or casts) and step and step != ITEMSIZES[walk.types[place]]):
                return False
    if walk.shape[last] >= 2 * SHORT_RUN or walk.size <= MANY_RUNS * walk.shape[last]:
        return True
    if loop.is_exact and walk.shape[last] < SHORT_RUN:
        for place in range(last):
            if walk.shape[place] >= walk.shape[longest]:
                longest = place
        if walk.shape[longest] >= 4 * walk.shape[last] and (
            walk.shape[last] <= 4 or walk.size <= UNLOCKED_SIZE
        ) and magnitude(walk.steps[out][longest]) <= 4 * ALIGNMENT:
            swap_axes(walk, longest, last)
            return True
    return loop.is_copy or walk.shape[last] >= long_run


cdef bint clashes(Walk* walk, int place) noexcept:
    """Whether the output may overwrite an element of this input before it is read."""
    cdef int axis, out = walk.count - 1
    cdef int own_size = ITEMSIZES[walk.types[place]], out_size = ITEMSIZES[walk.types[out]]
    cdef npy_intp low, high, out_low, out_high, pitch = 0, gap
    cdef npy_intp distance = <npy_intp>(<uintptr_t>walk.data[place] - <uintptr_t>walk.data[out])
    cdef bint is_same = distance == 0 and own_size == out_size
    reach(walk.rank, walk.shape, walk.steps[place], own_size, &low, &high)
    reach(walk.rank, walk.shape, walk.steps[out], out_size, &out_low, &out_high)
    if distance >= out_high - low or distance <= out_low - high:
        return False
    for axis in range(walk.rank):
        is_same &= walk.steps[place][axis] == walk.steps[out][axis]
        if not pitch or magnitude(walk.steps[out][axis]) < pitch:
            pitch = magnitude(walk.steps[out][axis])
    if is_same:
        return False
    for axis in range(walk.rank):  # two columns of one array interleave
        if walk.steps[place][axis] % pitch or walk.steps[out][axis] % pitch:
            return True
    gap = (distance % pitch + pitch) % pitch
    return gap < out_size or gap + own_size > pitch


cdef Block set_aside(Walk* walk, int place, int type):
    """Point an input at a copy of itself, which has `type`."""
    cdef Walk copying
    cdef int axis
    cdef npy_intp nbytes = ITEMSIZES[type]
    cdef Block block
    copying.count, copying.rank = 2, walk.rank
    for axis in range(walk.rank - 1, -1, -1):
        copying.shape[axis] = walk.shape[axis] if walk.steps[place][axis] else 1
        copying.steps[0][axis], copying.steps[1][axis] = walk.steps[place][axis], nbytes
        nbytes *= copying.shape[axis]
    block = new_block(nbytes)
    copying.types[0], copying.types[1] = walk.types[place], type
    copying.data[0], copying.data[1] = walk.data[place], block.data
    run_rows(<Loop>COPIES[type], &copying)
    walk.data[place], walk.types[place] = block.data, type
    for axis in range(walk.rank):
        if walk.steps[place][axis]:
            walk.steps[place][axis] = copying.steps[1][axis]
    return block


cdef inline void move(
    char* source, npy_intp step, char* target, npy_intp target_step, npy_intp count, int type
) noexcept nogil:
    cdef char* data[2]
    cdef npy_intp steps[2]
    data[0], data[1], steps[0], steps[1] = source, target, step, target_step
    copy_loop_for_size(ITEMSIZES[type])(data, &count, steps, NULL)


cdef void run_casting(Loop loop, Walk* walk, char** row, npy_intp* row_steps) noexcept nogil:
    """One row, in chunks that are cast on their way to the loop and back."""
    cdef double cast[MAX_OPERANDS][2 * CAST_CHUNK]
    cdef double packed[2 * CAST_CHUNK]
    cdef char* data[MAX_OPERANDS]
    cdef npy_intp steps[MAX_OPERANDS]
    cdef npy_intp start = 0, count, total = walk.shape[walk.rank - 1], step
    cdef int place, own, wanted, out = walk.count - 1
    cdef char* source
    cdef bint is_one_cast = loop.is_copy and walk.types[1] == loop.types[1] and (
        row_steps[0] and row_steps[1] == ITEMSIZES[loop.types[1]]
    )
    while start < total:
        count = min(total - start, <npy_intp>CAST_CHUNK)
        for place in range(out, -1, -1):
            own, wanted, step = walk.types[place], loop.types[place], row_steps[place]
            data[place], steps[place] = row[place] + start * step, step
            if own == wanted:
                continue
            source = data[place]
            data[place] = data[out] if is_one_cast else <char*>cast[place]
            steps[place] = ITEMSIZES[wanted] if step else 0
            if place != out:
                if step and step != ITEMSIZES[own]:
                    move(source, step, <char*>packed, ITEMSIZES[own], count, own)
                    source = <char*>packed
                CASTS[own][wanted](source, data[place], count if step else 1)
        if not is_one_cast:
            loop.function(data, &count, steps, loop.data)
        own, step = walk.types[out], row_steps[out]
        if own != loop.types[out]:
            CASTS[loop.types[out]][own](cast[out], packed, count)
            move(<char*>packed, ITEMSIZES[own], row[out] + start * step, step, count, own)
        start += count


cdef void run_rows(Loop loop, Walk* walk) noexcept nogil:
    cdef char* start[MAX_OPERANDS]
    cdef char* row[MAX_OPERANDS]  # set for each call, since some loops move these pointers
    cdef npy_intp steps[MAX_OPERANDS]
    cdef npy_intp down[MAX_OPERANDS]
    cdef npy_intp position[MAX_DIMS]
    cdef int place, axis, last = walk.rank - 1, count = walk.count
    cdef npy_intp number, rows = walk.shape[last - 1] if last else 1
    cdef bint casts = False
    for place in range(count):
        start[place], steps[place] = walk.data[place], walk.steps[place][last]
        down[place] = walk.steps[place][last - 1] if last else 0
        casts |= walk.types[place] != loop.types[place]
    for axis in range(last - 1):
        position[axis] = 0
    while True:
        for number in range(rows):
            for place in range(count):
                row[place] = start[place] + number * down[place]
            if casts:
                run_casting(loop, walk, row, steps)
            else:
                loop.function(row, &walk.shape[last], steps, loop.data)
        axis = last - 2
        while axis >= 0 and position[axis] == walk.shape[axis] - 1:
            for place in range(count):
                start[place] -= position[axis] * walk.steps[place][axis]
            position[axis] = 0
            axis -= 1
        if axis < 0:
            return
        position[axis] += 1
        for place in range(count):
            start[place] += walk.steps[place][axis]


cdef int run_walk(Loop loop, Walk* walk, Operand* operands, bint is_new) except -1:
    """Run an arranged walk over operands that are ready. Gives the floating-point flags raised."""
    cdef int place, flags = 0, threads = 1, out = walk.count - 1
    cdef bint can_flag = not loop.is_copy or walk.types[0] != walk.types[1]
    cdef list held = None
    tape.observations += 1
    for place in range(walk.count):
        walk.data[place] = address_of(&operands[place])
    for place in range(0 if is_new else out):
        if operands[place].number == NULL and clashes(walk, place):
            held = (held or []) + [set_aside(walk, place, walk.types[place])]
    for place in range(out if walk.rank > 1 and not loop.is_copy else 0):
        if not walk.steps[place][0] and walk.shape[0] >= SHORT_RUN:  # it would be cast so often
            if walk.types[place] != loop.types[place] and KINDS[walk.types[place]] in b"biu":
                held = (held or []) + [set_aside(walk, place, loop.types[place])]
    if can_flag:
        PyUFunc_clearfperr()
    if walk.size >= SHARED_SIZE:
        threads = threads_for(work_of(loop, walk))
    if walk.size < UNLOCKED_SIZE and threads == 1:
        run_rows(loop, walk)
    else:
        held = [held, *hold_in_place(operands, walk.count)]
        flags = run_unlocked(loop, walk, threads)
    flags = flags | PyUFunc_getfperr() if can_flag else 0
    return -1 if PyErr_Occurred() != NULL else flags


cdef struct Shares:
    PyObject* loop
    Walk* walk
    int axis
    npy_intp extent  # of each
    unsigned char flags[MAX_THREADS]


cdef void run_share(void* context, int thread, Py_ssize_t index) noexcept nogil:
    cdef Shares* shares = <Shares*>context
    cdef Walk walk = shares.walk[0]
    cdef npy_intp start = index * shares.extent
    cdef int place
    walk.shape[shares.axis] = min(shares.extent, walk.shape[shares.axis] - start)
    for place in range(walk.count):
        walk.data[place] += start * walk.steps[place][shares.axis]
    PyUFunc_clearfperr()
    run_rows(<Loop>shares.loop, &walk)
    shares.flags[thread] |= PyUFunc_getfperr()


cdef double work_of(Loop loop, Walk* walk) noexcept:
    """Elements that lie apart come one by one, and most slowly if each has a page to itself."""
    cdef double weight = loop.weight
    cdef npy_intp step
    cdef int place
    for place in range(walk.count if weight else 0):
        step = magnitude(walk.steps[place][walk.rank - 1])
        if step > ITEMSIZES[walk.types[place]]:
            weight += 3 if step < ALIGNMENT else 12 if step < PAGE else 32
    return walk.size * weight


cdef int run_unlocked(Loop loop, Walk* walk, int threads) noexcept:
    """Gives the flags that the threads raised, if there are several."""
    cdef int axis, flags = 0
    cdef npy_intp extent
    cdef Shares shares
    if threads == 1:
        with nogil:
            run_rows(loop, walk)
        return 0
    shares.loop, shares.walk, shares.axis = <PyObject*>loop, walk, 0
    for axis in range(1, walk.rank):
        if walk.shape[shares.axis] < min(walk.shape[axis], SHARES_PER_THREAD * threads):
            shares.axis = axis
    extent = walk.shape[shares.axis]
    shares.extent = (extent - 1) // (SHARES_PER_THREAD * threads) + 1
    if shares.axis == walk.rank - 1:
        shares.extent += ALIGNMENT - 1 - (shares.extent - 1) % ALIGNMENT
    memset(shares.flags, 0, threads)
    with nogil:
        run_jobs(run_share, &shares, (extent - 1) // shares.extent + 1, threads)
    for axis in range(threads):
        flags |= shares.flags[axis]
    return flags


cdef list hold_in_place(Operand* operands, int count):
    """While these live, no other thread moves the operands' memory or defers a write to it."""
    cdef list leases = []
    cdef Lease lease
    cdef int place
    for place in range(count):
        if operands[place].buffer != NULL:
            lease = Lease.__new__(Lease)
            lease.buffer = <Buffer>operands[place].buffer
            lease.block, lease.is_writeable = lease.buffer.block, place == count - 1
            lease.buffer.leases += 1
            lease.buffer.writing_leases += lease.is_writeable
            leases.append(lease)
    return leases
