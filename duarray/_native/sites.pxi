# Which line of the user's recorded an entry, for a warning that comes only when it has run.

cdef extern from "Python.h":
    """
    #define code_of(frame) ((PyObject *)PyFrame_GetCode(frame))
    """
    object code_of(void* frame)
    object PyFrame_GetGlobals(void* frame)
    int PyFrame_GetLasti(void* frame)
    int PyCode_Addr2Line(void* code, int offset)

cdef dict FLOAT_ERRORS = {
    UFUNC_FPE_DIVIDEBYZERO: ("divide", "divide by zero"),
    UFUNC_FPE_OVERFLOW: ("over", "overflow"),
    UFUNC_FPE_UNDERFLOW: ("under", "underflow"),
    UFUNC_FPE_INVALID: ("invalid", "invalid value"),
}
# NumPy's own Python code runs on our arrays, so its frames are not the user's either.
cdef tuple LIBRARY_FOLDERS = tuple([
    os.path.dirname(module.__file__) + os.sep for module in (_intent, numpy)
])
cdef Cache files = Cache("files", 1024)
cdef object latest_user_code = None


cpdef bint is_library(str filename) except -1:
    found = files.get(filename)
    if found is None:
        folders = filename.split(os.sep)[::-1][1:3]
        if filename.startswith(LIBRARY_FOLDERS):
            found = folders[0] != "tests"
        else:
            found = "duarray_numpy" in folders or "duarray_cupy" in folders
        files.put(filename, found)
    return found


cdef inline int note_site(Entry entry) except -1:
    global latest_user_code
    cdef void* innermost = PyEval_GetFrame()
    if innermost == NULL:
        return 0
    frame = <object>innermost
    code = code_of(innermost)
    while code is not latest_user_code and is_library(code.co_filename) and frame.f_back:
        frame = frame.f_back
        code = frame.f_code
    entry.code = latest_user_code = code
    entry.scope = PyFrame_GetGlobals(<void*>frame)
    entry.instruction = PyFrame_GetLasti(<void*>frame)
    return 0


cpdef warn_of(int flags, str name, Entry entry):
    """Hold NumPy's warnings for the flags, if the entry's `errstate` wants them."""
    for flag, (key, words) in FLOAT_ERRORS.items():
        if flags & flag and (entry is None or key in entry.form.modes.warns):
            message = f"{words} encountered in {name}"
            if entry is None or entry.code is None:
                held_warnings_[message] = None
            else:
                line = PyCode_Addr2Line(<void*>entry.code, entry.instruction)
                held_warnings_[message, entry.code.co_filename, line] = entry.scope
