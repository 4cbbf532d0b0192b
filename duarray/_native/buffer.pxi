# A buffer's header: its copies, which are current, and who else uses it. Copies between the two
# sides are made by `_memory/buffer.py`.

from weakref import ref as weak_reference

cdef enum:
    UNINITIALIZED, HOST, DEVICE, SYNCED

cdef tuple STATES = tuple(_intent.SyncState)
cdef object READ = _intent.READ, WRITE = _intent.WRITE, OVERWRITE = _intent.OVERWRITE


@cython.final
@cython.no_gc
cdef class Account:
    """What placement knows of one kernel or library routine, in cheap operations on the host."""

    cdef public double work  # that it has done on the host, with a device at hand
    cdef public double gain  # of its runs on the device, less the downloads of their results
    cdef public Py_ssize_t era  # an earlier one's losses are forgiven
    cdef public double saving  # the share of its work that the device saves

    cpdef void note_run(self, double work) noexcept:
        self.gain = min(self.gain + work * self.saving, tape.start_cost)


@cython.final
@cython.no_gc
cdef class DeviceCopy:
    """An allocation, counted against its device's limit for as long as it lives."""

    cdef readonly object place, memory
    cdef readonly npy_intp nbytes
    cdef public object traffic
    cdef object key  # among its device's residents

    def __cinit__(self, place, memory, npy_intp nbytes):
        place.used += nbytes
        note_allocation(nbytes)
        self.place, self.memory, self.nbytes = place, memory, nbytes
        self.key = <uintptr_t><PyObject*>self

    def __dealloc__(self):
        if self.place is not None:
            self.place.used -= self.nbytes
            self.place.residents.pop(self.key, None)


cpdef DeviceCopy allocate(place, npy_intp nbytes, keep=()):
    """Device memory. Buffers that are not in `keep` are evicted until it fits."""
    if place.limit is None and place.used + nbytes <= place.info.total_memory:
        try:
            return DeviceCopy(place, place.backend.allocate(place.index, nbytes), nbytes)
        except MemoryError:
            pass
    return general.allocate_evicting(place, nbytes, keep)


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Buffer:
    cdef object __weakref__
    cdef readonly Block block
    cdef readonly npy_intp nbytes
    cdef int sync
    cdef int writers, readers  # pending
    cdef readonly int leases  # real arrays over the host copy
    cdef readonly int writing_leases
    cdef public bint is_borrowed  # from a real array that somebody else may still hold
    cdef public bint is_addressed  # the host copy's address was handed out, and never comes back
    cdef public bint is_anchored  # shared on a device
    cdef public bint postponed  # a flush has already computed this value without storing it
    cdef public object device
    cdef public DeviceCopy copy
    cdef public object hook
    cdef public object finding  # a view's bounds or true positions, until the next write
    cdef public double host_work  # done with this data, that a device would have done sooner
    cdef public Account maker  # of the work that last wrote it on a device
    cdef public object watch  # see `reaper`
    cdef public object shared_at  # the user's line, if the buffer is worth a warning
    cdef public int repeated_uploads
    cdef uint64_t stamp  # the latest pass over the tape that met it
    cdef Py_ssize_t number, mentions  # in that pass

    def __init__(self, npy_intp nbytes, device):
        if nbytes < 0 or self.device is not None:
            raise ValueError("a buffer is made once, with a size that is not negative")
        self.nbytes, self.device = nbytes, device

    @property
    def state(self):
        return STATES[self.sync]

    @state.setter
    def state(self, state):
        self.sync = STATES.index(state)

    @property
    def host(self):
        """The host copy's bytes, current or not."""
        cdef npy_intp step = 1
        if self.block is None:
            return None
        host = new_real(
            <PyObject*>BYTE, 1, &self.nbytes, &step, self.block.data, NPY_ARRAY_WRITEABLE
        )
        Py_INCREF(self.block)
        set_real_base(host, self.block)
        return host

    @host.setter
    def host(self, host):
        if host is not None and not (
            is_real(host)
            and real_flags(host) & NPY_ARRAY_C_CONTIGUOUS
            and host.nbytes >= self.nbytes
        ):
            raise ValueError("a host copy is a contiguous real array that is long enough")
        if self.block is None or not self.block.has_records:
            self.block = None if host is None else lent_block(host, real_data(host))
            self.watch, self.is_borrowed = None, False
            note_allocation(self.nbytes)
        elif host is not None:
            self.host[:] = host

    cpdef bint is_shared(self) noexcept:
        """Whether outside code can reach the host copy. Adopts memory that it no longer can."""
        if self.is_borrowed and self.block.is_ours_alone():
            self.is_borrowed = False
        return self.leases or self.is_borrowed or self.is_addressed

    @property
    def has_aliases(self):
        return self.is_anchored or self.is_shared()

    cpdef bint is_pending(self, bint readers_too) noexcept:
        """Whether deferred work will write the buffer or, with `readers_too`, use it at all."""
        return self.writers or (readers_too and self.readers)

    cdef inline bint is_readable(self) noexcept:
        return not self.writers and (self.sync == HOST or self.sync == SYNCED)

    cdef inline bint is_writeable(self) noexcept:
        return self.sync == HOST and not (self.writers or self.readers) and self.hook is None

    cpdef bint is_current_on(self, place) noexcept:
        if place is None:
            return self.sync != DEVICE
        return self.copy is not None and self.copy.place is place

    cpdef acquire(self, place, intent, keep=()):
        """The memory on `place` (None is the host), made current unless it will be overwritten.

        Buffers in `keep` are not evicted to make room.
        """
        cdef DeviceCopy copy
        tape.observations += 1
        if self.hook is not None:
            found = self.hook.intercept(self, place, intent, keep)
            if found is not None:
                return found
        if place is None:
            if self.block is None:
                self.block = new_block(self.nbytes)
            if self.sync == DEVICE and intent is not OVERWRITE:
                general.read_device(self, 0, self.host)
                self.sync = SYNCED
                if self.maker is not None:  # what the host writes will have to go back, too
                    self.maker.gain -= self.nbytes * (0.5 if intent is READ else 1)
            if intent is not READ or self.sync == UNINITIALIZED:
                self.become_only(None)
            return self.host
        copy = self.copy
        if copy is not None and copy.place is place:
            place.residents.move_to_end(copy.key)
        elif intent is OVERWRITE or self.sync == UNINITIALIZED:
            copy = allocate(place, self.nbytes, keep)
            self.settle_in(copy)
            intent = OVERWRITE
        else:
            self.readers += 1  # or another thread could write the host copy during the upload
            try:
                copy = general.upload(self, place, keep)
                if intent is not READ:
                    self.sync = SYNCED
                    self.become_only(place)
            finally:
                self.readers -= 1
        if intent is not READ:
            self.become_only(place)
        return copy.memory

    cdef int become_only(self, place) except -1:
        if place is None:
            # The pool hands memory out again at no cost, so a stale device copy is not kept.
            self.sync, self.copy = HOST, None
        elif self.sync != DEVICE:
            self.sync = DEVICE
            if self.block is not None:
                place.backend.outdate(self.host)
        self.finding = None
        return 0

    cpdef settle_in(self, DeviceCopy copy):
        copy.place.residents[copy.key] = weak_reference(self)
        self.copy = copy

    cpdef replace(self, place, memory):
        """Take `memory`, a host array or a `DeviceCopy`, as the new contents."""
        if self.hook is not None and self.hook.replace(self, place, memory):
            return
        if place is not None:
            self.settle_in(<DeviceCopy?>memory)
        elif self.block is not None and self.is_shared():
            self.host[:] = memory
        else:
            self.host = memory
        self.become_only(place)

    def evict(self):
        """Leave the contents on the host alone."""
        self.acquire(None, WRITE)


@cython.final
cdef class Claim:
    """Within it, no other thread starts to write these host copies without taking the lock."""

    cdef list buffers

    def __cinit__(self, buffers):
        self.buffers = [<Buffer?>buffer for buffer in buffers if buffer is not None]

    def __enter__(self):
        for buffer in self.buffers:
            (<Buffer>buffer).readers += 1

    def __exit__(self, *exception):
        while self.buffers:
            buffer = self.buffers.pop()
            (<Buffer>buffer).readers -= 1


cdef inline Buffer blank_buffer(npy_intp nbytes, device):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.nbytes, buffer.device = nbytes, device
    return buffer


cdef inline Buffer host_buffer(npy_intp nbytes, device, Block block):
    cdef Buffer buffer = blank_buffer(nbytes, device)
    buffer.block, buffer.sync = block, HOST
    return buffer
