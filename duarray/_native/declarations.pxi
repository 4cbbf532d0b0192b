# What the core uses of CPython and NumPy, and the dtypes that it knows.

cimport cython
from cpython.buffer cimport PyBUF_ANY_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE
from cpython.buffer cimport PyBuffer_FillInfo, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject, PyTypeObject, Py_TYPE
from cpython.pyport cimport PY_SSIZE_T_MAX, PY_SSIZE_T_MIN
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF
from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

import _signal
import _thread
import gc
import operator
import os
import threading

import numpy

from duarray import _intent
from duarray._general import general as general_paths
from duarray._settings import settings

cdef extern from "Python.h":
    """
    #define item_array(sequence) PySequence_Fast_ITEMS(sequence)
    #define scalar_cell(scalar) ((char *)(scalar) + sizeof(PyObject))
    #ifdef __SANITIZE_ADDRESS__
    #define SANITIZED 1
    #else
    #define SANITIZED 0
    #endif

    static void use_vectorcall(PyObject *type, Py_ssize_t offset, int is_method) {
        PyTypeObject *kind = (PyTypeObject *)type;
        kind->tp_vectorcall_offset = offset;
        kind->tp_call = PyVectorcall_Call;
        kind->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
        if (is_method) kind->tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR;
    }

    static int set_member(PyObject *type, PyObject *name, PyObject *member) {
        int status = PyDict_SetItem(((PyTypeObject *)type)->tp_dict, name, member);
        PyType_Modified((PyTypeObject *)type);
        return status;
    }

    static int has_weak_references(PyObject *value) {
        Py_ssize_t offset = Py_TYPE(value)->tp_weaklistoffset;
        return offset && *(PyObject **)((char *)value + offset);
    }

    /* Views of a view share one reference to the exporter. */
    static PyObject *exporter_if_only_view(PyObject *view) {
        PyMemoryViewObject *own = (PyMemoryViewObject *)view;
        return Py_REFCNT(own->mbuf) == 1 ? own->mbuf->master.obj : NULL;
    }

    #define rename_type(type, name) (((PyTypeObject *)(type))->tp_name = (name))
    #define allocate_object(type) PyObject_New(PyObject, type)
    #if PY_VERSION_HEX >= 0x030E0000
    #define is_temporary(value) PyUnstable_Object_IsUniqueReferencedTemporary(value)
    #else
    #define is_temporary(value) (Py_REFCNT(value) == 1)
    #endif
    #if PY_VERSION_HEX >= 0x030C0000
    #define is_one_digit(number) PyUnstable_Long_IsCompact((PyLongObject *)(number))
    #define one_digit(number) PyUnstable_Long_CompactValue((PyLongObject *)(number))
    #else
    #define is_one_digit(number) ((size_t)(Py_SIZE(number) + 1) <= 2)
    #define one_digit(number) (Py_SIZE(number) * (Py_ssize_t)((PyLongObject *)number)->ob_digit[0])
    #endif
    """
    bint SANITIZED
    bint is_temporary(PyObject* value)
    bint has_weak_references(PyObject* value)
    PyObject* exporter_if_only_view(PyObject* view)
    bint is_one_digit(PyObject* number)
    Py_ssize_t one_digit(PyObject* number)
    PyObject* Py_False
    PyObject** item_array(object list_or_tuple)
    char* scalar_cell(object scalar)
    void use_vectorcall(object kind, Py_ssize_t offset, bint is_method)
    int set_member(object kind, object name, object member) except -1
    void rename_type(object kind, const char* name)
    object allocate_object(PyTypeObject* kind)
    Py_ssize_t refcount "Py_REFCNT" (PyObject* value)
    Py_ssize_t length "Py_SIZE" (object list_or_tuple)
    Py_ssize_t PyVectorcall_NARGS(size_t nargsf)
    object PyObject_Vectorcall(object function, PyObject** args, size_t nargs, PyObject* names)
    object PyVectorcall_Call(object function, object args, object options)
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow) except? -1
    double PyFloat_AS_DOUBLE(object number)
    int PySlice_Unpack(object key, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t* step) except -1
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t, Py_ssize_t* start, Py_ssize_t* stop, Py_ssize_t)
    int PyContextVar_Get(object variable, PyObject* default, PyObject** value) except -1
    void Py_XDECREF(PyObject* value)
    PyObject* PyErr_Occurred()
    int PyErr_CheckSignals() except -1
    void* PyEval_GetFrame()
    void* PyMem_RawMalloc(size_t nbytes)
    void* PyMem_RawCalloc(size_t count, size_t nbytes)
    void PyMem_RawFree(void* memory)
    int PyGC_Enable()
    int PyGC_Disable()
    object PyMethod_New(object function, object instance)

cdef extern from "numpy/arrayobject.h":
    """
    #define AS_ARRAY(array) ((PyArrayObject *)(array))
    #define real_data(array) PyArray_BYTES(AS_ARRAY(array))
    #define real_ndim(array) PyArray_NDIM(AS_ARRAY(array))
    #define real_shape(array) PyArray_DIMS(AS_ARRAY(array))
    #define real_strides(array) PyArray_STRIDES(AS_ARRAY(array))
    #define real_flags(array) PyArray_FLAGS(AS_ARRAY(array))
    #define real_base(array) PyArray_BASE(AS_ARRAY(array))
    #define real_dtype(array) ((PyObject *)PyArray_DESCR(AS_ARRAY(array)))
    #define set_real_base(array, base) PyArray_SetBaseObject(AS_ARRAY(array), base)
    #define type_number(dtype) (((PyArray_Descr *)(dtype))->type_num)
    #define functions_of(dtype) PyDataType_GetArrFuncs((PyArray_Descr *)(dtype))
    #define pack_element(dtype, cell, value) PyArray_Pack((PyArray_Descr *)(dtype), cell, value)
    #define new_real(dtype, ndim, shape, strides, data, flags) (Py_INCREF(dtype), \\
        PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)(dtype), ndim, shape, strides, \\
                             data, flags, NULL))
    """
    ctypedef Py_ssize_t npy_intp
    enum:
        NPY_BOOL, NPY_LONG, NPY_LONGLONG, NPY_FLOAT, NPY_DOUBLE, NPY_CFLOAT, NPY_CDOUBLE, NPY_HALF
        NPY_INTP, NPY_OBJECT, NPY_ARRAY_WRITEABLE, NPY_ARRAY_ALIGNED, NPY_ARRAY_OWNDATA
        NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEBACKIFCOPY
    ctypedef struct PyArray_ArrFuncs:
        int (*argmin)(void*, npy_intp, npy_intp*, void*) noexcept nogil
        int (*argmax)(void*, npy_intp, npy_intp*, void*) noexcept nogil
        void (*dotfunc)(void*, npy_intp, void*, npy_intp, void*, npy_intp, void*) noexcept nogil
    PyTypeObject PyArray_Type
    int _import_array() except -1
    char* real_data(object array)
    int real_ndim(object array)
    npy_intp* real_shape(object array)
    npy_intp* real_strides(object array)
    int real_flags(object array)
    PyObject* real_base(object array)
    PyObject* real_dtype(object array)
    int set_real_base(object array, object stolen) except -1
    int type_number(PyObject* dtype)
    PyArray_ArrFuncs* functions_of(PyObject* dtype) nogil
    int pack_element(PyObject* dtype, void* cell, object value) except -1
    object new_real(PyObject* dtype, int, npy_intp* shape, npy_intp* strides, void* data, int flags)

cdef extern from "numpy/ufuncobject.h":
    ctypedef void (*PyUFuncGenericFunction)(
        char**, const npy_intp*, const npy_intp*, void*
    ) noexcept nogil
    ctypedef struct PyUFuncObject:
        int nin, nout, nargs, ntypes, core_enabled
        PyUFuncGenericFunction* functions
        void** data
        const char* types
        const char* name
    enum:
        UFUNC_FPE_DIVIDEBYZERO, UFUNC_FPE_OVERFLOW, UFUNC_FPE_UNDERFLOW, UFUNC_FPE_INVALID
    int _import_umath() except -1
    void PyUFunc_clearfperr() nogil
    int PyUFunc_getfperr() nogil
    int PyUFunc_GiveFloatingpointErrors(const char* name, int errors) except -1

cdef extern from "elements.h" nogil:
    ctypedef void (*Cast)(const void* source, void* target, npy_intp count) noexcept
    Cast find_cast(char kind, int size, char to_kind, int to_size)
    PyUFuncGenericFunction copy_loop_for_size(int itemsize)
    PyUFuncGenericFunction where_loop_for_size(int itemsize)

cdef extern from "tiles/threads.h" nogil:
    enum:
        MAX_THREADS
    ctypedef void (*Job)(void* context, int thread, Py_ssize_t index) noexcept
    void run_jobs(Job job, void* context, Py_ssize_t count, int threads)
    void rest_threads()
    void forget_threads()

_import_array()
_import_umath()

cdef enum:
    MAX_DIMS = 64
    # A type is NumPy's number for a dtype that kernels can hold, or one of these.
    NOT_NUMERIC = -1
    WEAK_INT = 24
    WEAK_FLOAT = 25
    WEAK_COMPLEX = 26
    NO_TYPE = 31
    TYPE_BITS = 5
    NUMPY_BUFFER = 8192  # elements; some versions sum longer runs in pieces

cdef npy_intp LARGEST_SIZE = (<npy_intp>1) << (8 * sizeof(npy_intp) - 6)
cdef npy_intp MIN_SIZE = min(settings.min_size, LARGEST_SIZE)
cdef npy_intp least_deferred = MIN_SIZE  # less while no device runs; see `Tape.target`
cdef object UNHANDLED = object()  # in place of a result: ask the next, more general path
cdef object general = general_paths

cdef PyObject* DTYPES[WEAK_INT]
cdef PyTypeObject* SCALAR_TYPES[WEAK_INT]
cdef int ITEMSIZES[WEAK_INT]
cdef char KINDS[WEAK_INT]
cdef Cast CASTS[WEAK_INT][WEAK_INT]  # NULL for those that are left to NumPy
cdef unsigned char CASTS_SAFELY[WEAK_INT][WEAK_INT]
cdef unsigned char CASTS_WITHIN_KIND[WEAK_INT][WEAK_INT]
cdef list numeric_dtypes = [numpy.dtype(letter) for letter in "?bBhHiIlLqQefdFD"]
cdef object dtype_class = numpy.dtype

for _dtype in numeric_dtypes:
    DTYPES[<int>_dtype.num] = <PyObject*>_dtype
    _scalar_type = _dtype.type
    SCALAR_TYPES[<int>_dtype.num] = <PyTypeObject*>_scalar_type
    ITEMSIZES[<int>_dtype.num] = _dtype.itemsize
    KINDS[<int>_dtype.num] = ord(_dtype.kind)
    for _other in numeric_dtypes:
        CASTS[<int>_dtype.num][<int>_other.num] = find_cast(
            ord(_dtype.kind), _dtype.itemsize, ord(_other.kind), _other.itemsize
        )
        CASTS_SAFELY[<int>_dtype.num][<int>_other.num] = numpy.can_cast(_dtype, _other)
        CASTS_WITHIN_KIND[<int>_dtype.num][<int>_other.num] = numpy.can_cast(
            _dtype, _other, "same_kind"
        )


cdef inline int type_of_dtype(PyObject* dtype) except -2:
    cdef int number = type_number(dtype)
    if not 0 <= number < WEAK_INT or DTYPES[number] == NULL:
        return NOT_NUMERIC
    if dtype == DTYPES[number]:
        return number
    given = <object>dtype
    return number if given.isnative and not given.metadata and not given.names else NOT_NUMERIC


cdef inline int type_of_scalar_class(PyTypeObject* kind) noexcept:
    cdef int number
    if kind == SCALAR_TYPES[<int>NPY_DOUBLE]:
        return NPY_DOUBLE
    if kind == SCALAR_TYPES[<int>NPY_LONG]:
        return NPY_LONG
    for number in range(WEAK_INT):
        if kind == SCALAR_TYPES[number]:
            return number
    return NOT_NUMERIC


cdef inline bint is_real(object value) noexcept:
    return Py_TYPE(value) == &PyArray_Type


cdef inline npy_intp magnitude(npy_intp number) noexcept nogil:
    return -number if number < 0 else number


cdef inline npy_intp capped_product(npy_intp first, npy_intp second) noexcept nogil:
    """Of two counts. It stops at `LARGEST_SIZE`, which no array reaches."""
    return first * second if <double>first * second < LARGEST_SIZE else LARGEST_SIZE


cdef npy_intp* new_numbers(Py_ssize_t count) except NULL:
    cdef npy_intp* numbers = <npy_intp*>PyMem_Malloc((count + 1) * sizeof(npy_intp))
    if numbers == NULL:
        raise MemoryError
    return numbers


cdef tuple as_tuple(const npy_intp* numbers, Py_ssize_t count):
    if count == 1:
        return (numbers[0],)
    if count == 2:
        return (numbers[0], numbers[1])
    return tuple([numbers[place] for place in range(count)])


cdef inline bint context_is(object variable, object expected) except -1:
    cdef PyObject* value
    PyContextVar_Get(variable, NULL, &value)
    Py_XDECREF(value)
    return value == <PyObject*>expected


cdef class Callable:
    """Python calls `vectorcall` with the arguments as they lie on its stack."""

    cdef void* vectorcall

    def __call__(self, /, *args, **options):
        return PyVectorcall_Call(self, args, options)
