# Launches a compiled kernel through a driver's C function, with no Python in between.

ctypedef int (*LaunchFunction)(
    void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
    void**,
) noexcept nogil


cdef class DriverLaunch:
    """An `OpenLaunch` through a C function with the signature of `cuLaunchKernel`.

    The kernel's parameters are an address in each of `arrays`, the addresses in `fixed`, `scalars`
    (a complex one is two), and integers. A launch's numbers are the grid's two extents, each
    address's offset, and those integers; `numbers` serves a launch that is given none. An
    allocation has its address in `ptr`. A subclass has `recover(status)`, which may `send()` again.
    """

    cdef LaunchFunction entry
    cdef uintptr_t function, stream
    cdef unsigned threads
    cdef Numbers arrays, scalars, numbers
    cdef Block memory
    cdef Cell* cells  # one for each address, scalar and integer
    cdef void** table
    cdef Py_ssize_t first_scalar
    cdef unsigned columns, rows
    cdef public bint is_direct  # False if each launch has to go through `recover(0)`

    def __init__(
        self, uintptr_t entry, uintptr_t function, uintptr_t stream, unsigned threads, arrays,
        fixed, scalars, numbers,
    ):
        cdef Py_ssize_t place, filled = 0, count = len(fixed) + len(scalars) + len(numbers) - 2
        if len(numbers) < 2 + len(arrays):
            raise ValueError("a launch needs a grid, and an offset for each array")
        self.arrays, self.first_scalar = numbers_from(arrays), len(arrays) + len(fixed)
        self.scalars = numbers_from([n for s in scalars for n in (s.slot, s.dtype.num)])
        self.numbers = numbers_from([example(number) for number in numbers])
        self.memory = new_block(count * (sizeof(Cell) + 2 * sizeof(void*)), True)
        self.cells = <Cell*>self.memory.data
        self.table = <void**>(self.cells + count)
        for place in range(count):
            self.table[filled], filled = self.cells + place, filled + 1
            if 0 <= place - self.first_scalar < len(scalars):
                dtype = scalars[place - self.first_scalar].dtype
                if dtype.kind == "c":
                    self.table[filled] = <char*>(self.cells + place) + <int>dtype.itemsize // 2
                    filled += 1
            elif 0 <= place - len(arrays) < len(fixed):
                (<uintptr_t*>(self.cells + place))[0] = fixed[place - len(arrays)]
        self.function, self.stream, self.threads, self.is_direct = function, stream, threads, True
        self.entry = <LaunchFunction>entry

    def __call__(self, memories, scalars, numbers=()):
        self.run(list(memories), list(scalars), numbers_from(numbers))

    @cython.boundscheck(True)
    cdef int run(self, list memories, list scalars, Numbers given) except -1:
        cdef Numbers numbers = given if given is not None and given.count else self.numbers
        cdef Py_ssize_t place, count
        cdef Cell* cell
        cdef uintptr_t address
        cdef int type, status
        if self.entry == NULL or numbers.count != self.numbers.count:
            raise ValueError("the launch was not prepared for these numbers")
        count = self.arrays.count
        for place in range(count):
            address = memories[self.arrays.items[place]].ptr
            (<uintptr_t*>(self.cells + place))[0] = address + numbers.items[2 + place]
        cell = self.cells + self.first_scalar
        for place in range(0, self.scalars.count, 2):
            value, type = scalars[self.scalars.items[place]], self.scalars.items[place + 1]
            if not convert_number(value, type_of_number(value), type, cell):
                pack_quietly(type, cell, value)
            cell += 1
        for place in range(2 + count, numbers.count):
            (<int64_t*>cell)[0] = numbers.items[place]  # a narrower parameter takes the low bytes
            cell += 1
        self.columns, self.rows = numbers.items[0], numbers.items[1]
        status = self.send() if self.is_direct else 0
        if status or not self.is_direct:
            self.recover(status)
        return 0

    cpdef int send(self) except? -1:
        """Launch with the latest arguments. Gives the driver's status."""
        cdef int status
        if self.entry == NULL:
            raise ValueError("the launch was not prepared")
        with nogil:
            status = self.entry(
                <void*>self.function, self.columns, self.rows, 1, self.threads, 1, 1, 0,
                <void*>self.stream, self.table, NULL,
            )
        return status
