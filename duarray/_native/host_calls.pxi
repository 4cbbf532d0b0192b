# Calls NumPy itself on real views, when the work is too small for anything else to pay.

cdef enum:
    MAX_NESTING = 64
    FLOPS_PER_CHEAP_OP = 16  # a multiplication and an addition each

cdef enum:
    LARGEST, BROADCAST, OUTER, MATRIX_PRODUCT, INDEX, RESIZED, COUNTS, SHAPE, RANGE, SQUARE, NOTHING

cdef tuple SIZINGS = (
    "largest", "broadcast", "outer", "product", "index", "resized", "counts", "shape", "range",
    "square", "nothing",
)
cdef tuple OTHER_SIMPLE = (
    bytes, range, type, type(...), numpy.generic, numpy.dtype, type(numpy._NoValue)
)
cdef frozenset WRITING_OPTIONS = frozenset(["out", "copy", "inplace", "overwrite_input"])
cdef frozenset PLACING_OPTIONS = frozenset(["device", "like"])


@cython.final
cdef class Rule:
    """How to tell the size of a call's work from its arguments. See `_dispatch/sizing.py`."""

    cdef int sizing
    cdef Py_ssize_t readers
    cdef bint is_heavy, is_for_devices, is_one_pass, stops_early, converts, gives_values, falls_back
    cdef bint counts_itself  # only our version knows how much work a device would spare the host
    cdef double cost  # of one element, in cheap operations

    def __cinit__(
        self, str sizing="largest", Py_ssize_t readers=0, bint heavy=False, bint for_devices=False,
        bint stops_early=False, bint converts=False, bint gives_values=False,
        bint falls_back=False, double cost=4, bint one_pass=False, bint counts_itself=False,
    ):
        self.sizing, self.readers, self.is_heavy = SIZINGS.index(sizing), readers, heavy
        self.is_for_devices, self.stops_early = for_devices, stops_early
        self.converts, self.gives_values = converts, gives_values
        self.falls_back, self.cost, self.is_one_pass = falls_back, cost, one_pass
        self.counts_itself = counts_itself


cdef Rule UPDATING = Rule("broadcast")
cdef Rule GETTING = Rule("index", readers=2), SETTING = Rule("index")

cdef struct Survey:
    npy_intp largest, product, integers
    double most, least  # the magnitudes of the numbers
    int arrays, rank, itemsize  # the last is the largest among them
    npy_intp shape[MAX_DIMS]  # from the last axis
    bint writes, is_away, is_on_device, is_nested, has_mask, has_real


cdef void note_shape(Survey* survey, int rank, const npy_intp* shape) noexcept:
    cdef npy_intp size = 1
    cdef int axis
    for axis in range(rank):
        if axis >= survey.rank or shape[rank - 1 - axis] > survey.shape[axis]:
            survey.shape[axis] = shape[rank - 1 - axis]
        size = capped_product(size, shape[axis])
    survey.rank, survey.largest = max(survey.rank, rank), max(survey.largest, size)
    survey.product = capped_product(survey.product, max(size, 1))


cdef bint look_at(PyObject* item, Survey* survey, int depth, bint is_sized) except -1:
    """False if the argument is one that Python must see."""
    cdef PyTypeObject* kind = item.ob_type
    cdef Py_ssize_t place, whole
    cdef double size
    cdef Buffer buffer
    if kind == <PyTypeObject*>duarray:
        survey.arrays, survey.is_nested = survey.arrays + 1, survey.is_nested or depth
        buffer = (<duarray>item)._buffer
        if buffer is None:
            return is_real((<duarray>item).held)
        if buffer.device is not PLAIN:
            return False
        if not (buffer.is_writeable() if survey.writes else buffer.is_readable()):
            survey.is_away = True
            survey.is_on_device |= not is_plain_host(buffer)
        if is_sized:
            note_shape(survey, (<duarray>item).rank, (<duarray>item).extents)
            survey.itemsize = max(survey.itemsize, ITEMSIZES[(<duarray>item).type])
            survey.has_mask |= (<duarray>item).type == NPY_BOOL
    elif kind == <PyTypeObject*>float or kind == <PyTypeObject*>int or as_integer(item, &whole):
        if kind == <PyTypeObject*>float:
            size = fabs(PyFloat_AS_DOUBLE(<object>item))
        else:
            size = magnitude(whole) if as_integer(item, &whole) else LARGEST_SIZE
            survey.integers = capped_product(survey.integers, max(<npy_intp>size, 1))
        survey.most = max(survey.most, size)
        survey.least = min(survey.least, size) if size else survey.least
    elif kind == <PyTypeObject*>tuple or kind == <PyTypeObject*>list:
        for place in range(length(<object>item) if depth < MAX_NESTING else 0):
            if not look_at(item_array(<object>item)[place], survey, depth + 1, is_sized):
                return False
        return depth < MAX_NESTING
    elif kind == &PyArray_Type:
        survey.has_real = True
        if is_sized:
            note_shape(survey, real_ndim(<object>item), real_shape(<object>item))
    elif kind == <PyTypeObject*>slice:
        return (
            look_at((<PySliceObject*>item).start, survey, depth + 1, is_sized)
            and look_at((<PySliceObject*>item).stop, survey, depth + 1, is_sized)
            and look_at((<PySliceObject*>item).step, survey, depth + 1, is_sized)
        )
    elif not (
        item == <PyObject*>None
        or kind == <PyTypeObject*>str
        or type_of_number(<object>item) != NOT_NUMERIC
        or issubclass(<object>kind, OTHER_SIMPLE)  # `isinstance` could run code that alters a list
    ):
        return False
    return True


cdef npy_intp size_of_work(Rule rule, Survey* survey, PyObject** args, Py_ssize_t count) noexcept:
    cdef npy_intp size = 1
    cdef int axis
    cdef double steps
    if rule.sizing == LARGEST or rule.sizing == INDEX:
        return survey.largest
    if rule.sizing == RESIZED:
        return max(survey.largest, survey.integers)
    if rule.sizing == BROADCAST:
        for axis in range(survey.rank):
            size = capped_product(size, survey.shape[axis])
        return size
    if rule.sizing == COUNTS or rule.sizing == SHAPE:
        return capped_product(survey.integers, survey.product)
    if rule.sizing == RANGE or rule.sizing == SQUARE:
        steps = max(2 * survey.most / survey.least, <double>survey.largest)
        steps = steps * steps / 4 if rule.sizing == SQUARE else steps * max(survey.largest, 1)
        return <npy_intp>steps if steps < LARGEST_SIZE else LARGEST_SIZE
    if rule.sizing == MATRIX_PRODUCT and count >= 2:
        return max(survey.largest, product_work(args[0], args[1], survey.product))
    return 0 if rule.sizing == NOTHING else survey.product


cdef npy_intp product_work(PyObject* first, PyObject* second, npy_intp product) noexcept:
    """`product` is that of the two sizes."""
    cdef duarray a, b
    cdef npy_intp inner
    cdef int axis
    if first.ob_type != <PyTypeObject*>duarray or second.ob_type != <PyTypeObject*>duarray:
        return product
    a, b = <duarray>first, <duarray>second
    if not (a.rank and b.rank and a.count):
        return product
    inner = a.extents[a.rank - 1]
    for axis in range(a.rank - 2 if a.rank == b.rank else 0):
        if a.extents[axis] == b.extents[axis]:
            product //= a.extents[axis]
    return product // inner // min(inner, <npy_intp>FLOPS_PER_CHEAP_OP)


cdef object call_if_small(function, Rule rule, PyObject** args, Py_ssize_t count, PyObject* names):
    """NumPy's result, or `UNHANDLED` if Python must decide where the call goes."""
    cdef Py_ssize_t place, total = count + (0 if names == NULL else length(<object>names))
    cdef Survey survey
    cdef npy_intp size, gain, least
    cdef bint is_selective = False
    survey.largest = survey.arrays = survey.itemsize = survey.rank = survey.most = 0
    survey.product = survey.integers = survey.least = 1
    survey.is_away = survey.is_on_device = False
    survey.is_nested = survey.has_mask = survey.has_real = False
    survey.writes = count > rule.readers or not rule.readers  # a target may come by keyword
    for place in range(total - count):
        name = (<tuple>names)[place]
        if name in PLACING_OPTIONS or (name == "shape" and rule.sizing == LARGEST):
            return UNHANDLED
        survey.writes |= name in WRITING_OPTIONS
        is_selective |= name == "where" and <object>args[count + place] is not True
    for place in range(total):
        size = survey.integers
        if not look_at(args[place], &survey, 0, place or rule.sizing != INDEX):
            return UNHANDLED
        if place and rule.sizing == SHAPE:
            survey.integers = size
    if (rule.sizing >= COUNTS or not survey.arrays) and not context_is(current_device, PLAIN):
        return UNHANDLED
    size = size_of_work(rule, &survey, args, count)
    if rule.sizing == INDEX and count and args[0].ob_type == <PyTypeObject*>duarray:
        if (<duarray>args[0]).rank > 1 and (<duarray>args[0]).count >= MIN_SIZE:
            size = max(size, MIN_SIZE)  # each index may pick a long row
    if size >= MIN_SIZE or survey.is_away:
        if survey.is_on_device or not is_host_only(PLAIN) or (rule.falls_back and listeners_):
            return UNHANDLED  # Python reports a fallback
        if rule.counts_itself and tape.may_start:
            return UNHANDLED
        # NumPy's time follows what a mask selects. A kernel's would not.
        is_selective |= survey.has_mask and (
            rule.sizing == INDEX or (rule.stops_early and not survey.is_away)
        )
        if not (is_selective or rule.is_for_devices):
            # On the host a product only gains by fusing with the work on a long operand.
            gain = survey.largest if rule.sizing == MATRIX_PRODUCT else size
            if gain >= MIN_SIZE and rule.is_heavy:
                return UNHANDLED
            gain = gain // 8 * (survey.itemsize or 8)
            least = tape.function_size
            if rule.is_one_pass and (rule.sizing == MATRIX_PRODUCT or not survey.is_away):
                least = tape.one_pass_size
            if gain >= least and tape.host_work + gain * rule.cost >= tape.load_cost:
                return UNHANDLED
            pending = direct_work(tape.entries) if survey.is_away else -1
            if pending >= max(tape.function_cost, unpaid_load()):
                return UNHANDLED  # a flush would cut that work short, and store its temporaries
        if survey.is_away:
            if rule.sizing == NOTHING:
                return UNHANDLED
            for place in range(total):
                finish_within(<object>args[place], survey.writes, 0)
            survey.is_away = False
            for place in range(total):
                if not look_at(args[place], &survey, 0, False) or survey.is_away:
                    return UNHANDLED
    if size >= MIN_SIZE and rule.sizing == MATRIX_PRODUCT:
        make_way_for_blas()
    result = call_on_reals(function, rule, args, count, names, &survey)
    if size >= MIN_SIZE and not is_selective:
        if rule.sizing >= COUNTS or rule.sizing == INDEX:
            size = (<duarray>result).count if type(result) is duarray else 0
        tape.host_work += <double>size * rule.cost
    return result


cdef int finish_within(value, bint writes, int depth) except -1:
    if type(value) is duarray and (<duarray>value)._buffer is not None:
        if writes:
            release((<duarray>value)._buffer)
        else:
            compute(((<duarray>value)._buffer,))
    elif (type(value) is tuple or type(value) is list) and depth < MAX_NESTING:
        for item in value:
            finish_within(item, writes, depth + 1)
    return 0


cdef object as_real(value, Survey* survey, int depth):
    """The argument with real arrays for ours, all of which are ready."""
    cdef list items = None
    cdef Py_ssize_t place = 0
    cdef duarray array
    if type(value) is duarray:
        array = <duarray>value
        if array._buffer is None:
            return real_of(array)
        if array._buffer.is_writeable() if survey.writes else array._buffer.is_readable():
            return leased(array, survey.writes)
        return export(array, survey.writes)  # a finalizer or another thread has been at it
    if not survey.is_nested or depth >= MAX_NESTING or type(value) not in (tuple, list):
        return value
    for item in value:
        real = as_real(item, survey, depth + 1)
        if real is not item and items is None:
            items = list(value)
        if real is not item and place < len(items):
            items[place] = real
        place += 1
    return value if items is None else items if type(value) is list else tuple(items)


cdef object call_on_reals(
    function, Rule rule, PyObject** args, Py_ssize_t count, PyObject* names, Survey* survey
):
    cdef Py_ssize_t place, total = count + (0 if names == NULL else length(<object>names))
    cdef list reals = None
    cdef PyObject** given = args
    if survey.arrays:
        reals = [as_real(<object>args[place], survey, 0) for place in range(total)]
        given = item_array(reals)
    result = PyObject_Vectorcall(function, given, count, names)
    if rule.gives_values:
        return result
    if not survey.writes and is_real(result) and real_base(result) != NULL:
        if kernel_type(result) == NOT_NUMERIC and lease_under(result) is not None:
            survey.writes = True  # we would not see the writes through this view
            return call_on_reals(function, rule, args, count, names, survey)
    result = as_ours(result, args, given, total, PLAIN, 0)
    return wrap(result) if rule.converts and is_real(result) else result


cdef object as_ours(result, PyObject** args, PyObject** reals, Py_ssize_t count, device, int depth):
    """What NumPy returned for `reals`, as the caller who gave `args` must get it."""
    cdef Py_ssize_t place
    cdef duarray array, source
    cdef PyObject* base
    if not is_real(result):
        if not isinstance(result, (tuple, list)) or depth >= MAX_NESTING:
            return result
        kind = type(result)
        if kind is not tuple and kind is not list and not hasattr(kind, "_make"):
            return result
        items = [as_ours(item, args, reals, count, device, depth + 1) for item in result]
        if all(map(operator.is_, items, result)):
            return result  # which may be an element of an object array
        return items if kind is list else tuple(items) if kind is tuple else kind._make(items)
    for place in range(count):
        if reals[place] == <PyObject*>result:
            return <object>args[place]
        if reals[place].ob_type == <PyTypeObject*>tuple:  # as from `out=`
            for own, real in zip(<tuple>args[place], <tuple>reals[place]):
                if real is result:
                    return own
    array, base = over_real(result, device), real_base(result)
    if base == NULL:
        if array._buffer is None and holds_objects(array):
            restore_elements(result, args, count)
    elif array._base is None:
        for place in range(count):
            if args[place].ob_type == <PyTypeObject*>duarray and (
                base == reals[place] or base == real_base(<object>reals[place])
            ):
                source = <duarray>args[place]
                array._base = source if source._base is None else source._base
                break
    return array


cdef int restore_elements(objects, PyObject** args, Py_ssize_t count) except -1:
    """Where NumPy has put whole arguments into a new object array, put the caller's own."""
    nests = [<object>args[place] for place in range(count)]
    nests = [nest for nest in nests if type(nest) is tuple or type(nest) is list]
    if nests:
        general.restore_elements(objects, nests)
    return 0


def exported_from(real):
    """Our array that this very real array was made for, or None."""
    cdef PyObject* base = real_base(real) if is_real(real) else NULL
    return (<Lease>base).array if base != NULL and base.ob_type == <PyTypeObject*>Lease else None


def wrapped(result, given, reals, device):
    """What NumPy returned for `reals`, as the caller who wrote `given` must get it."""
    given, reals = tuple(given), tuple(reals)
    for own, real in zip(given, reals, strict=True):
        is_unlike = (type(own) is tuple) != (type(real) is tuple)
        if is_unlike or (type(own) is duarray and not is_real(real)):
            raise TypeError("an argument and its real form do not match")
    return as_ours(result, item_array(given), item_array(reals), len(given), device, 0)
