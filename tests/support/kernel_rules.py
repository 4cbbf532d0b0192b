"""The rules that the docstrings in `duarray/backend/_kernel.py` state, as code.

`conftest.py` applies them to every kernel that the host or `sim` prepares. Those two forgive much
that a GPU does not, so a broken kernel may well give the right values there.
"""

import functools
import math

import numpy

from duarray.backend import Apply, Load, Position, Reduce, Window
from duarray.backend._ops import ARGMAX, ARGMIN, CAST, WHERE

MAX_ENUMERATED = 1 << 14  # positions; in a larger kernel, loads are not compared with stores


class BrokenKernelError(AssertionError):
    pass


def require(holds, rule, culprit):
    if not holds:
        raise BrokenKernelError(f"{rule}: {culprit}")


def check_kernel(kernel):
    try:
        _check_axes(kernel)
        for number, step in enumerate(kernel.steps):
            earlier = all(0 <= arg < number for arg in step.args)
            require(earlier, "arguments name earlier steps", step)
            if type(step) in _STEP_RULES:
                _STEP_RULES[type(step)](kernel, step, [kernel.steps[a].dtype for a in step.args])
        require(kernel.stores, "a kernel stores something", kernel.stores)
        for store in kernel.stores:
            _check_store(kernel, store)
        _check_loads_of_stored_elements(kernel)
        if kernel.matrix_factors:
            _check_product(kernel)
    except BrokenKernelError as error:
        head = f"shape {kernel.shape}, outer {kernel.outer}, inner {kernel.inner}"
        steps = [f"{number}: {step}" for number, step in enumerate(kernel.steps)]
        error.add_note("\n".join([head, *steps, *map(str, kernel.stores)]))
        raise


def _are_axes(kernel, axes):
    return len(set(axes)) == len(axes) and all(0 <= axis < len(kernel.shape) for axis in axes)


def _check_axes(kernel):
    main = kernel.outer + kernel.inner
    require(_are_axes(kernel, main), "outer and inner axes are distinct and in range", main)
    reduced = {axis for step in kernel.steps if type(step) is Reduce for axis in step.axes}
    others = set(range(len(kernel.shape))) - set(main) - reduced
    require(not others, "any other axis belongs to a reduction", others)


def _check_strides(kernel, access, dtypes=()):
    require(len(access.strides) == len(kernel.shape), "strides have the kernel's rank", access)


def _check_load(kernel, step, dtypes):
    _check_strides(kernel, step)
    require(all(dtype.kind in "iu" for dtype in dtypes), "a lookup is an integer", step)


@functools.cache
def _is_loop(op, dtypes, result):
    if op is CAST:
        return len(dtypes) == 1
    if op is WHERE:
        return dtypes == (numpy.dtype(bool), result, result)
    ufunc = op.ufunc
    if ufunc is None or len(dtypes) != ufunc.nin:
        return False
    try:
        loop = ufunc.resolve_dtypes(dtypes + (None,) * ufunc.nout)
    except TypeError:
        return False
    output = int(op.name[-1]) if ufunc.nout > 1 else 0
    return loop[: ufunc.nin] == dtypes and loop[ufunc.nin + output] == result


def _check_apply(kernel, step, dtypes):
    holds = _is_loop(step.op, tuple(dtypes), step.dtype)
    require(holds, "an op has the dtypes of NumPy's loop", step)


def _check_window(kernel, step, dtypes):
    axes = [axis for axis, _, _ in step.bounds]
    require(axes and _are_axes(kernel, axes), "a window bounds distinct axes", step)
    within = all(0 <= start < stop <= kernel.shape[axis] for axis, start, stop in step.bounds)
    require(within, "a window's bounds lie within the shape", step)
    require(dtypes == [step.dtype] * 2, "both sides of a window have its dtype", step)


def _check_reduce(kernel, step, dtypes):
    require(_are_axes(kernel, step.axes), "reduced axes are distinct and in range", step)
    require(all(kernel.shape[axis] for axis in step.axes), "reduced axes are not empty", step)
    is_short = set(step.axes).isdisjoint(kernel.outer + kernel.inner)
    holds = is_short or step.axes == kernel.inner
    require(holds, "a reduction is over the inner axes or over its own", step)
    require(len(dtypes) == 1, "a reduction has one argument", step)
    if step.op in (ARGMIN, ARGMAX):
        holds = len(step.axes) == 1 and step.dtype.kind == "i"
        require(holds, "argmin and argmax give a position along one axis", step)
    else:
        require(dtypes == [step.dtype], "a fold has the dtype of its argument", step)


_STEP_RULES = {
    Load: _check_load,
    Position: _check_strides,
    Apply: _check_apply,
    Window: _check_window,
    Reduce: _check_reduce,
}


def _check_store(kernel, store):
    require(0 <= store.value < len(kernel.steps), "a store names a step", store)
    _check_strides(kernel, store)
    long = {axis for axis, extent in enumerate(kernel.shape) if extent > 1}
    spanned = {axis for axis in long if store.strides[axis]}
    outer, inner = long.intersection(kernel.outer), long.intersection(kernel.inner)
    holds = spanned in (outer, outer | inner)
    require(holds, "a store spans the outer axes, and all inner ones or none", store)
    holds = kernel.varies[store.value] & long <= spanned
    require(holds, "a stored value varies only along the store's axes", store)
    require(_reach(kernel, store, 1)[0] >= 0, "a store starts within its array", store)


def _reach(kernel, access, itemsize):
    """The first byte, and the one after the last."""
    spans = [stride * (n - 1) for stride, n in zip(access.strides, kernel.shape, strict=True)]
    low = access.offset + sum(span for span in spans if span < 0)
    high = access.offset + sum(span for span in spans if span > 0)
    return low * itemsize, (high + 1) * itemsize


def _check_loads_of_stored_elements(kernel):
    """Not seen: gathers, large kernels, and two arrays that turn out to be one allocation."""
    if not 0 < math.prod(kernel.shape) <= MAX_ENUMERATED:
        return
    stored, used = {store.array for store in kernel.stores}, None
    for number, load in enumerate(kernel.steps):
        if type(load) is not Load or load.array not in stored or load.lookups:
            continue
        for store in kernel.stores:
            sizes = load.dtype.itemsize, kernel.steps[store.value].dtype.itemsize
            in_step = (load.offset, load.strides, sizes[0]) == (*store[1:3], sizes[1])
            if store.array != load.array or in_step:
                continue
            read, written = _reach(kernel, load, sizes[0]), _reach(kernel, store, sizes[1])
            if read[0] < written[1] and written[0] < read[1]:
                used = used or _where_used(kernel)
                require(
                    not _races(kernel, load, used[number], store, sizes),
                    "a stored element is loaded only at the position that stores it",
                    (load, store),
                )


def _where_used(kernel):
    """For each step, a mask of the positions at which a store depends on it."""
    grid = numpy.indices(kernel.shape, sparse=True)
    used = [numpy.False_] * len(kernel.steps)
    for store in kernel.stores:
        used[store.value] = numpy.True_
    for number, step in reversed(list(enumerate(kernel.steps))):
        masks = [used[number]] * len(step.args)
        if type(step) is Window:
            box = numpy.True_
            for axis, start, stop in step.bounds:
                box = box & (start <= grid[axis]) & (grid[axis] < stop)
            masks = [used[number] & box, used[number] & ~box]
        elif type(step) is Reduce and used[number].ndim:
            masks = [used[number].any(step.axes, keepdims=True)]
        for arg, mask in zip(step.args, masks, strict=True):
            used[arg] = used[arg] | mask
    return used


def _races(kernel, load, used, store, sizes):
    grid = numpy.indices(kernel.shape, sparse=True)

    def addresses(access):
        terms = [stride * along for stride, along in zip(access.strides, grid, strict=True)]
        return sum(terms, numpy.full(kernel.shape, access.offset))

    # A position is known by the address that it stores to. Mixed widths are compared in parts.
    unit = min(sizes)
    loaded, stored = addresses(load) * (sizes[0] // unit), addresses(store)
    used = numpy.broadcast_to(used, kernel.shape)
    for part in range(sizes[0] // unit):
        element = (loaded + part) // (sizes[1] // unit)
        if numpy.isin(element[used & (element != stored)], stored).any():
            return True
    return False


def _check_product(kernel):
    (left, right), shape = kernel.matrix_factors, kernel.shape
    holds = len(shape) == 3 and left.dtype == right.dtype and left.dtype.kind in "fc"
    require(holds, "a product has three axes and factors of one float dtype", (left, right))
    holds = not left.strides[1] and not right.strides[0]
    require(holds, "a product's axes are the rows, the columns and the summed one", (left, right))
    holds = [store.strides for store in kernel.stores] == [(shape[1], 1, 0)]
    require(holds, "a product has one store, in C order", kernel.stores)
