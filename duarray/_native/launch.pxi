# Runs a plan's kernels in order. One whose data is all on its device needs no Python of ours.


@cython.final
cdef class Step:
    """One kernel of a plan. Its numbers are a range of the plan's outputs: its size and work, each
    temporary's size, and then the kernel's open numbers."""

    cdef readonly object task
    cdef object device, streams
    cdef readonly tuple arguments  # (buffer, intent, whether it is written to new memory)
    cdef tuple scalars, temporaries, releases
    cdef Py_ssize_t start, stop
    cdef bint is_fill
    cdef readonly dict launches  # `Variants`, by place
    cdef readonly Account account

    def __cinit__(
        self, task, Py_ssize_t start, Py_ssize_t stop, dict launches, Account account not None
    ):
        self.account = account
        self.task, self.device, self.streams = task, task.device, task.streams
        self.arguments = tuple([(a.buffer, a.intent, a.out_of_place) for a in task.arguments])
        self.scalars, self.releases = tuple(task.scalars), tuple(task.releases)
        self.temporaries = tuple(task.temporaries)
        self.start, self.stop, self.launches, self.is_fill = start, stop, launches, task.is_fill


@cython.final
cdef class Plan:
    cdef readonly tuple steps
    cdef readonly tuple kept  # the entries that stay on the tape
    cdef readonly tuple touched  # the buffers that steps number; None for a temporary

    def __cinit__(self, tuple steps, tuple kept, tuple touched):
        self.steps, self.kept, self.touched = steps, kept, touched


@cython.final
cdef class PlannedRun(Run):
    cdef list steps  # the next is last
    cdef list held  # only what a kernel touches, so that dead inputs are freed as the run goes
    cdef list scalars, entries
    cdef Numbers numbers
    cdef bytearray is_written
    cdef bint ran_out_of_memory

    def __cinit__(self, Plan plan, Batch batch, Numbers numbers):
        cdef Py_ssize_t number
        cdef Step step
        self.steps, self.scalars, self.numbers = list(plan.steps), batch.scalars, numbers
        self.steps.reverse()
        self.entries = batch.entries
        self.held = [None if place is None else batch.buffers[place] for place in plan.touched]
        self.is_written = bytearray(len(self.held))
        for step in self.steps:
            for number, intent, _ in step.arguments:
                if intent is not READ and self.held[number] is not None:
                    self.is_written[number] = True
        for number in range(len(self.held)):
            self.claim(number, 1)

    cdef int claim(self, Py_ssize_t number, int change) except -1:
        cdef Buffer buffer = self.held[number]
        if buffer is not None:
            buffer.readers += change
            buffer.writers += change * self.is_written[number]
        return 0

    cdef int step(self) except -1:
        cdef Step step
        cdef npy_intp* numbers
        cdef Py_ssize_t place, number
        if self.ran_out_of_memory:
            self.drop_unwanted()
        if self.steps:
            step = self.steps[len(self.steps) - 1]
            numbers = self.numbers.items + step.start
            for place, number in enumerate(step.temporaries):
                if self.held[number] is None:
                    self.held[number] = blank_buffer(numbers[2 + place], step.device)
                    self.claim(number, 1)
            buffers = [self.held[(<tuple>argument)[0]] for argument in step.arguments]
            try:
                run_step(step, buffers, [self.scalars[place] for place in step.scalars], numbers)
            except MemoryError as error:
                import traceback

                self.ran_out_of_memory = True
                buffers.clear()  # a traceback that the user keeps must not make them look wanted
                traceback.clear_frames(error.__traceback__)
                raise
            self.steps.pop()
            for number in step.releases:
                self.claim(number, -1)
                self.held[number] = None
        if not self.steps:
            for number in range(len(self.held)):
                self.claim(number, -1)
            self.held = []
        return len(self.steps) > 0

    cdef int drop_unwanted(self) except -1:
        """Deleting a result that does not fit must let all other work go on."""
        cdef Step step
        cdef Py_ssize_t number
        wanted, kept = set(), []
        for number in range(len(self.held)):
            if self.held[number] is not None and refcount(item_array(self.held)[number]) > 1:
                wanted.add(number)
        for step in self.steps:
            written = [number for number, intent, _ in step.arguments if intent is not READ]
            if not wanted.isdisjoint(written):
                kept.append(step)
                wanted.update([argument[0] for argument in step.arguments])
        self.steps, self.ran_out_of_memory = kept, False
        return 0


def later_steps():
    """Those that follow the running kernel, each with its size, its work and its other numbers."""
    cdef PlannedRun run = tape.run if type(tape.run) is PlannedRun else None
    cdef Step step
    return [
        (step, as_tuple(run.numbers.items + step.start, step.stop - step.start))
        for step in ([] if run is None else run.steps[::-1][1:])
    ]


cdef Entry running_entry(int number):
    """The one that a step of the running kernel comes from."""
    cdef PlannedRun run = <PlannedRun?>tape.run
    task = (<Step>run.steps[len(run.steps) - 1]).task
    return run.entries[task.outline.steps[number].warns.entry]


cdef bint launch_on_host(Step step, list buffers, list scalars, npy_intp* numbers) except -1:
    """False if the launch needs a decision or some care."""
    cdef Py_ssize_t number, first = 2 + len(step.temporaries)
    cdef Variants launches = step.launches.get(None)
    cdef Numbers arrays
    cdef Buffer buffer
    cdef Block block
    cdef list blocks = []
    if launches is None or step.is_fill or step.streams or listeners_:
        return False
    for buffer in buffers:
        if not is_plain_host(buffer) or buffer.is_shared():
            return False
    found = launches.lookup(numbers + first, step.stop - step.start - first)
    if found is None or type(found[0]) is not TileProgram:
        return False
    arrays = blank_numbers(len(buffers))
    for number in range(len(buffers)):
        buffer, block = <Buffer>buffers[number], (<Buffer>buffers[number]).block
        if (<tuple>step.arguments[number])[2] is True:
            if block is not None and block.has_records:
                return False
            block = new_block(buffer.nbytes)
        elif block is None:
            block = buffer.block = new_block(buffer.nbytes)
        blocks.append(block)
        arrays.items[number] = <npy_intp>block.data
    (<TileProgram>found[0]).run(<char**>arrays.items, scalars, found[1])
    for number in range(len(buffers)):
        buffer = <Buffer>buffers[number]
        if (<tuple>step.arguments[number])[2] is True:
            buffer.block, buffer.watch = blocks[number], None
        if (<tuple>step.arguments[number])[1] is not READ or buffer.sync == UNINITIALIZED:
            buffer.become_only(None)
    if numbers[0] >= least_deferred:
        tape.small_streak = 0
    if numbers[0] >= MIN_SIZE and step.device is AUTO:
        tape.host_work += numbers[1]
    return True


cdef int run_step(Step step, list buffers, list scalars, npy_intp* numbers) except -1:
    cdef Py_ssize_t first = 2 + len(step.temporaries), count = step.stop - step.start
    cdef Variants launches
    if accelerator_for(step.device) is None and launch_on_host(step, buffers, scalars, numbers):
        return 0
    hold_signals()
    place, found, failure = resident_place(step, buffers, numbers[0]), None, None
    if place is not None:
        launches = step.launches.get(place)
        found = None if launches is None else launches.lookup(numbers + first, count - first)
    if found is not None and type(found[0]) is not str:
        try:
            launch_kernel(step, place, buffers, scalars, found[0], found[1])
            step.account.note_run(numbers[1])
            return 0
        except Exception as error:
            failure = error
    try:
        general.execute(step, buffers, scalars, as_tuple(numbers, count), failure)
    finally:
        failure = None  # its traceback leads back to this frame
    return 0


cdef object resident_place(Step step, list buffers, npy_intp size):
    """The accelerator that the step is sure to run on, if its launch needs no further care."""
    cdef Buffer buffer
    cdef Py_ssize_t number
    cdef bint has_input = False
    place = accelerator_for(step.device)
    if place is None or step.streams or listeners_:
        return None
    if step.account.gain < 0 and step.device is AUTO:
        return None
    for number in range(len(buffers)):
        buffer = <Buffer>buffers[number]
        if buffer.hook is not None or buffer.is_shared():
            return None
        if (<tuple>step.arguments[number])[1] is not OVERWRITE:
            if not buffer.is_current_on(place):
                return None
            has_input |= buffer.sync == DEVICE
    if size >= MIN_SIZE:
        tape.small_streak = 0
    return place if size >= MIN_SIZE or has_input or step.device is not AUTO else None


cpdef launch_kernel(Step step, place, list buffers, list scalars, launch, Numbers numbers):
    """`numbers` are for a launch that takes them, and are empty for any other."""
    cdef list memories = [], replacements = []
    cdef Buffer buffer
    cdef Py_ssize_t number
    for number in range(len(step.arguments)):
        buffer = <Buffer?>buffers[number]
        _, intent, out_of_place = <tuple>step.arguments[number]
        if not out_of_place:
            memories.append(buffer.acquire(place, intent, buffers))
        elif place is None:
            memories.append(blank_buffer(buffer.nbytes, buffer.device).acquire(None, OVERWRITE))
            replacements.append((buffer, memories[number]))
        else:
            copy = allocate(place, buffer.nbytes, buffers)
            memories.append(copy.memory)
            replacements.append((buffer, copy))
    if isinstance(launch, DriverLaunch):
        (<DriverLaunch>launch).run(memories, scalars, numbers)
    elif numbers is not None and numbers.count:
        launch(memories, scalars, numbers.tolist())
    else:
        launch(memories, scalars)
    for buffer, memory in replacements:
        buffer.replace(place, memory)
    for number in range(0 if place is None else len(step.arguments)):
        if (<tuple>step.arguments[number])[1] is not READ:
            (<Buffer>buffers[number]).maker = step.account
