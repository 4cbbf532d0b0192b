# A kernel for the host, as Python has written it, and its launch.

cdef extern from "tiles/program.h" nogil:
    enum:
        MAX_AXES, MAX_PLACES, SEGMENT, SEARCH
    ctypedef struct Cell:
        pass
    ctypedef struct List:
        int count
        int* items
    ctypedef struct Place:
        int kind, itemsize, index, layout
    ctypedef struct Operation:
        int kind
        void* loop
        void* search
        void* detail
        List places, axes, reduced, bounds
        int warns, takes_any_strides, identity, is_sweep, is_carried, is_real_sum, covers, lanes
        uint64_t uniform
    ctypedef struct Program:
        int rank
        List outer, inner, slots
        List* layouts
        Place* places
        Operation* operations
        int place_count, total_slots, body_end, leaf_end, count, halves_as_complex
    ctypedef struct Launch:
        const Program* program
        const npy_intp* numbers
        char** arrays
        const Cell* cells
        int threads, is_stopped, has_flags
        int (*is_interrupted)() noexcept nogil
    ctypedef struct CastDetail:
        Cast direct, widen, narrow
        char from_kind, to_kind
        int from_size, to_size
    npy_intp measure_launch(Launch* launch)
    void run_launch(Launch* launch, char* memory)
    int flags_of(const Launch* launch, int operation)
    void cast_loop(char**, const npy_intp*, const npy_intp*, void*)
    void position_loop(char**, const npy_intp*, const npy_intp*, void*)
    void lookup_loop(char**, const npy_intp*, const npy_intp*, void*)
    void* gather_loop_for_size(int itemsize)

cdef enum:
    SHARE_BESIDE_BLAS = 16
    ROW_COST = 32  # a call of an inner loop, in elements
    CREDITED_WORK = 1 << 22  # between two calls of `on_work`

cdef dict found_loops = {}  # by ufunc and dtypes, of which there are only so many


cdef inline int threads_for(double work) noexcept:
    cdef double share = tape.thread_work * (SHARE_BESIDE_BLAS if tape.work_beside_blas > 0 else 1)
    tape.work_beside_blas -= work
    return <int>max(min(work / share, <double>tape.threads), 1.0)


cdef inline void make_way_for_blas() noexcept:
    """Its threads go on spinning after a call, so for a while ours only wake for longer work."""
    rest_threads()
    tape.work_beside_blas = LONG_WORK * SHARE_BESIDE_BLAS


cdef int was_interrupted() noexcept with gil:
    try:
        PyErr_CheckSignals()
        check_for_ctrl_c()
    except BaseException as error:
        tape.interruption = error
        return True
    return False


@cython.final
cdef class TileProgram:
    """The arguments are as `program.h` has them, and are trusted. A launch's last number is its
    work. `on_work(program, launches)` is called now and then, until it gives False."""

    cdef Program program
    cdef list held  # the memory of its tables
    cdef list scalars  # for each, its cell, its place among a launch's, and its type
    cdef list culprits  # for each operation, its step and the name that a warning gives it
    cdef bytes cells
    cdef bint can_restart
    cdef public object on_work
    cdef public bint names_lines
    cdef double credit
    cdef npy_intp launches
    cdef const npy_intp* numbers  # of the launch in hand

    def __cinit__(
        self, int rank, outer, inner, list layouts, slots, int total_slots, list places,
        list operations, ends, list cells, bint halves_as_complex, bint can_restart,
    ):
        cdef Program* program = &self.program
        cdef Py_ssize_t number
        if rank >= MAX_AXES:
            raise ValueError(f"a kernel has {rank} axes, and the host takes {MAX_AXES - 1}")
        self.held, self.scalars, self.culprits, self.can_restart = [], [], [], can_restart
        program.rank, program.total_slots = rank, total_slots
        program.outer, program.inner = self.listed(outer), self.listed(inner)
        program.slots, program.halves_as_complex = self.listed(slots), halves_as_complex
        program.body_end, program.leaf_end, program.count = ends
        program.layouts = <List*>self.room(len(layouts) * sizeof(List))
        for number in range(len(layouts)):
            program.layouts[number] = self.listed(layouts[number])
        program.place_count = len(places)
        program.places = <Place*>self.listed([each for place in places for each in place]).items
        program.operations = <Operation*>self.room(len(operations) * sizeof(Operation))
        for number in range(len(operations)):
            self.describe(&program.operations[number], operations[number])
        constants = []
        for number, (dtype, slot, value) in enumerate(cells):
            if slot is not None:
                self.scalars.append((number, slot, dtype.num))
            content = b"" if slot is not None else numpy.array(value).astype(dtype).tobytes()
            constants.append(content.ljust(sizeof(Cell), b"\0"))
        self.cells = b"".join(constants)

    cdef void* room(self, npy_intp nbytes) except NULL:
        cdef Block block = new_block(nbytes, True)
        self.held.append(block)
        return block.data

    cdef List listed(self, numbers) except *:
        cdef List made = List(len(numbers), <int*>self.room(len(numbers) * sizeof(int)))
        for place, number in enumerate(numbers):
            made.items[<int>place] = number
        return made

    cdef int describe(self, Operation* operation, tuple row) except -1:
        operation.kind, places, axes, reduced, bounds, details = row
        operation.places, operation.axes = self.listed(places), self.listed(axes)
        operation.reduced, operation.bounds = self.listed(reduced), self.listed(bounds)
        operation.takes_any_strides = True
        if operation.kind == SEGMENT:
            operation.covers, operation.uniform = details
            self.culprits.append(None)
            return 0
        action, dtypes, step, operation.warns, operation.identity = details[:5]
        operation.is_sweep, operation.is_carried = details[5:]
        operation.is_real_sum = action is PLUS.real and dtypes[0].char in "fd"
        name = action if type(action) is str else action.__name__
        self.culprits.append((step, name if not reduced else "reduce"))
        if type(action) is str:
            return self.use_own_loop(operation, action, dtypes[0].num, dtypes[len(dtypes) - 1].num)
        loop = loop_like(action, dtypes)
        operation.loop, operation.detail = <void*>loop.function, loop.data
        operation.takes_any_strides = loop.is_exact or len(reduced)
        return 0

    cdef int use_own_loop(self, Operation* operation, str name, int first, int last) except -1:
        cdef PyArray_ArrFuncs* numpys = functions_of(DTYPES[first])
        cdef CastDetail* cast
        if name == "cast" and KINDS[first] == KINDS[last] and ITEMSIZES[first] == ITEMSIZES[last]:
            operation.loop = <void*>copy_loop_for_size(ITEMSIZES[last])
        elif name == "cast":
            operation.detail = cast = <CastDetail*>self.room(sizeof(CastDetail))
            cast.from_size, cast.to_size = ITEMSIZES[first], ITEMSIZES[last]
            cast.from_kind, cast.to_kind = KINDS[first], KINDS[last]
            cast.direct = CASTS[first][last]
            cast.widen, cast.narrow = CASTS[first][<int>NPY_DOUBLE], CASTS[<int>NPY_DOUBLE][last]
            operation.loop = <void*>cast_loop
        elif name == "where":
            operation.loop = <void*>where_loop_for_size(ITEMSIZES[last])
        elif name == "gather":
            operation.loop = gather_loop_for_size(ITEMSIZES[last])
        elif name in ("argmin", "argmax"):
            operation.search = <void*>(numpys.argmin if name == "argmin" else numpys.argmax)
        else:
            operation.loop = <void*>lookup_loop if name == "lookup" else <void*>position_loop
        return 0

    cdef Operation* segment_at(self, int place) except NULL:
        if not 0 <= place < self.program.count or self.program.operations[place].kind != SEGMENT:
            raise IndexError(f"operation {place} is not a segment")
        return &self.program.operations[place]

    def use_compiled(self, int place, uintptr_t address, int lanes):
        cdef Operation* segment = self.segment_at(place)
        segment.lanes, segment.loop = lanes, <void*>address

    def positions(self, int place):
        """How many a segment has in the launch that `on_work` is told of. A row counts as more."""
        cdef Operation* segment = self.segment_at(place)
        cdef const npy_intp* ends
        cdef npy_intp extent, total = self.numbers != NULL
        cdef int axis, bound
        for axis in segment.axes.items[:segment.axes.count if total else 0]:
            extent = self.numbers[axis]
            for bound in range(0, segment.bounds.count, 2):
                if segment.bounds.items[bound] == axis:
                    ends = self.numbers + segment.bounds.items[bound + 1]
                    extent = min(extent, ends[1] - ends[0])
            is_last = axis == segment.axes.items[segment.axes.count - 1]
            total = capped_product(total, extent + ROW_COST * is_last)
        return total

    def __call__(self, memories, scalars, numbers):
        cdef Numbers arrays = numbers_from([<npy_intp>real_data(each) for each in memories])
        self.run(<char**>arrays.items, list(scalars), numbers_from(numbers))

    cdef int run(self, char** arrays, list scalars, Numbers numbers) except -1:
        cdef double work = numbers.items[numbers.count - 1]
        cdef Launch launch
        cdef Block memory
        cdef Cell* cells
        cdef npy_intp nbytes
        cdef int number, flags
        if self.on_work is not None:
            self.note_work(work, numbers)
        launch.program, launch.numbers, launch.arrays = &self.program, numbers.items, arrays
        launch.threads, launch.is_interrupted = threads_for(work), NULL
        nbytes = measure_launch(&launch)
        memory = new_block(nbytes + ALIGNMENT + len(self.cells))
        launch.cells = cells = <Cell*>(memory.data + nbytes + ALIGNMENT - nbytes % ALIGNMENT)
        memcpy(cells, <char*>self.cells, len(self.cells))
        for number, slot, type in self.scalars:
            value = scalars[slot]
            if not convert_number(value, type_of_number(value), type, &cells[number]):
                pack_quietly(type, &cells[number], value)
        if work >= LONG_WORK and hold_signals() and self.can_restart:
            launch.is_interrupted = was_interrupted
        if launch.threads > 1 or work >= UNLOCKED_WORK:
            with nogil:
                run_launch(&launch, memory.data)
        else:
            run_launch(&launch, memory.data)
        if launch.is_stopped:
            interruption, tape.interruption = tape.interruption, None
            raise interruption
        for number in range(self.program.count if launch.has_flags else 0):
            flags = flags_of(&launch, number)
            if flags:
                step, name = self.culprits[number]
                warn_of(flags, name, running_entry(step) if self.names_lines else None)
        return 0

    cdef int note_work(self, double work, Numbers numbers) except -1:
        self.credit, self.launches = self.credit + work, self.launches + 1
        if self.credit >= CREDITED_WORK:
            hold_signals()
            launches, self.credit, self.launches, self.numbers = self.launches, 0, 0, numbers.items
            try:
                if not self.on_work(self, launches):
                    self.on_work = None
            finally:
                self.numbers = NULL
        return 0


cdef int pack_quietly(int type, void* cell, value) except -1:
    """A number that the tape holds has been converted before, with any warning."""
    hold_signals()
    with numpy.errstate(all="ignore"):
        return pack_element(DTYPES[type], cell, value)


cdef Loop loop_like(ufunc, dtypes):
    """The ufunc's loop for these dtypes, or for ones that only go by another name."""
    cdef PyUFuncObject* table = <PyUFuncObject*><PyObject*>ufunc
    cdef Loop loop
    cdef int row, place, own, wanted
    key = ufunc, *[dtype.num for dtype in dtypes]
    if key in found_loops:
        return found_loops[key]
    for row in range(table.ntypes if table.functions != NULL else 0):
        for place in range(table.nargs):
            own, wanted = table.types[row * table.nargs + place], key[1 + place]
            if own >= WEAK_INT or KINDS[own] != KINDS[wanted]:
                break
            if ITEMSIZES[own] != ITEMSIZES[wanted]:
                break
        else:
            loop = found_loops[key] = Loop.__new__(Loop)
            loop.function = table.functions[row]
            loop.data = NULL if table.data == NULL else table.data[row]
            loop.is_exact = find_loop(ufunc, dtypes).is_exact
            return loop
    raise NotImplementedError(f"NumPy {numpy.__version__} lends no loop of {ufunc} for {dtypes}")
