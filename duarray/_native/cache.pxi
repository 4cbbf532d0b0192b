# The one kind of bounded cache.

caches = {}  # by name, for the profiler


@cython.final
cdef class Cache:
    """Keeps what was used in this generation or the last, and counts its misses."""

    cdef dict young, old
    cdef readonly Py_ssize_t misses
    cdef public Py_ssize_t capacity
    cdef Py_ssize_t weight

    def __cinit__(self, str name, Py_ssize_t capacity):
        self.young, self.old, self.capacity = {}, {}, capacity
        caches[name] = self

    cpdef get(self, key):
        found = self.young.get(key)
        if found is None:
            found = self.old.pop(key, None)
            if found is None:
                self.misses += 1
                return None
            self.put(key, (<tuple>found)[0], (<tuple>found)[1])
        return (<tuple>found)[0]

    cpdef put(self, key, value, Py_ssize_t weight=1):
        """`weight` is the value's share of the capacity. Gives the value."""
        if 2 * self.weight >= self.capacity:
            evicted, self.old, self.young, self.weight = self.old, self.young, {}, 0
            del evicted  # only now, since a finalizer may use the cache
        self.young[key] = value, weight
        self.weight += weight
        return value

    def clear(self):
        self.young, self.old, self.weight = {}, {}, 0

    def __len__(self):
        return len(self.young) + len(self.old)
