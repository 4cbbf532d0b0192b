# The engine's lock, and what keeps signal handlers and the garbage collector out of a kernel and
# its bookkeeping. Either could raise between the two, or enter the engine again, and an update
# would then run twice.

cdef extern from *:
    """
    #include <signal.h>
    #ifdef _WIN32
    typedef PyOS_sighandler_t Disposition;
    #define read_disposition(number, into) (*(into) = PyOS_getsig(number))
    #define write_disposition(number, from) PyOS_setsig(number, *(from))
    #define is_same_disposition(a, b) (*(a) == *(b))
    #else
    typedef struct sigaction Disposition;
    #define read_disposition(number, into) sigaction(number, NULL, into)
    #define write_disposition(number, from) sigaction(number, from, NULL)
    static int is_same_disposition(Disposition *a, Disposition *b) {
        size_t used = Py_MIN(sizeof(sigset_t), 8); /* the rest of a mask is undefined */
        return a->sa_handler == b->sa_handler && a->sa_flags == b->sa_flags
            && !memcmp(&a->sa_mask, &b->sa_mask, used);
    }
    #endif
    """
    ctypedef struct Disposition:  # what the system does at a signal
        pass
    void read_disposition(int number, Disposition* into)
    void write_disposition(int number, Disposition* disposition)
    bint is_same_disposition(Disposition* first, Disposition* second)

cdef enum:
    LONG_WORK = 1 << 22  # cheap operations, between which Ctrl-C is looked for
    UNLOCKED_WORK = 1 << 16  # more lets other threads run

lock = _thread.RLock()
cdef object acquire_lock = lock.acquire, release_lock = lock.release

# The signals that programs handle in Python. Asking about all 64 would slow every flush.
cdef tuple SIGNALS = tuple([
    getattr(_signal, name)
    for name in "SIGINT SIGTERM SIGALRM SIGHUP SIGUSR1 SIGUSR2 SIGVTALRM SIGPROF".split()
    if hasattr(_signal, name)
])
cdef object get_handler = _signal.getsignal, install_handler = _signal.signal
cdef dict arrived = {}  # each signal's frame
cdef dict handlers = {}  # that are being held back
cdef object note_signal = arrived.__setitem__
cdef unsigned long main_thread = threading.main_thread().ident
cdef Disposition pythons_own  # what `signal` sets
cdef bint knows_pythons_own = False


cdef int set_handler(number, handler) except -1:
    """Change Python's handler alone. `signal` also drops one that C put ahead, and its flags."""
    global knows_pythons_own
    cdef Disposition before
    cdef int which = number
    read_disposition(which, &before)
    install_handler(number, handler)
    if not (knows_pythons_own and is_same_disposition(&before, &pythons_own)):
        read_disposition(which, &pythons_own)
        knows_pythons_own = True
        write_disposition(which, &before)
    return 0


class AbandonedError(Exception):
    """A kernel stopped for Ctrl-C. It can be run again from the start."""


def check_for_ctrl_c():
    """For a long kernel that changes none of its inputs to call now and then."""
    if _signal.SIGINT in arrived and handlers.get(_signal.SIGINT) is _signal.default_int_handler:
        raise AbandonedError


cdef struct Hold:
    bint has_signals, was_collecting
    unsigned long thread


cdef Hold* open_hold = NULL  # the outermost, of the thread that has the lock


cdef int begin_hold(Hold* hold) except -1:
    """`end_hold` must follow, even after a failure."""
    global open_hold
    hold.has_signals, hold.was_collecting = False, PyGC_Disable()
    if open_hold == NULL:
        open_hold, hold.thread = hold, PyThread_get_thread_ident()
    return 0


cdef inline bint is_flushing() noexcept:
    return open_hold != NULL and open_hold.thread == <unsigned long>PyThread_get_thread_ident()


cdef bint hold_signals() except -1:
    """Until the hold ends, signals are only noted. True on the thread that handles them.

    A handler runs only where Python code does, so short work within the core can do without this.
    """
    if <unsigned long>PyThread_get_thread_ident() != main_thread:
        return False
    if open_hold != NULL and open_hold.thread == main_thread:
        if not open_hold.has_signals:
            open_hold.has_signals = True
            for number in SIGNALS:
                handler = get_handler(number)
                if callable(handler):
                    handlers[number] = handler
                    set_handler(number, note_signal)
        return True
    return False


cdef int restore_handlers() except -1:
    for number in list(handlers):
        set_handler(number, handlers[number])
        del handlers[number]
    return 0


cdef int end_hold(Hold* hold) except -1:
    global open_hold
    if open_hold == hold:
        open_hold = NULL
    if hold.was_collecting:
        PyGC_Enable()
    if not hold.has_signals:
        return 0
    held = handlers.copy()
    try:
        restore_handlers()
    finally:
        if handlers:  # one that was already back has raised
            restore_handlers()
    while arrived:
        number, frame = arrived.popitem()
        try:
            held[number](number, frame)
        except KeyboardInterrupt as interrupt:
            interrupt.__suppress_context__ = True
            raise
    return 0


def _after_fork_in_child():
    global main_thread
    main_thread = _thread.get_ident()
    forget_threads()
    release_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=acquire_lock, after_in_parent=release_lock, after_in_child=_after_fork_in_child
    )
