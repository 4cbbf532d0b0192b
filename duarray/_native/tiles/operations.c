/* Runs a program's operations over one box. */

#include "worker.h"

#include <fenv.h>

enum { SHORT_ROW = 8 };

#if defined(__x86_64__) || defined(_M_X64)
/* The library's functions take several times as long, since they mind the x87 unit too. */
#include <xmmintrin.h>
enum { INVALID_BIT = 1, ZERO_BIT = 4, OVERFLOW_BIT = 8, UNDERFLOW_BIT = 16 };
#define ALL_BITS (INVALID_BIT | ZERO_BIT | OVERFLOW_BIT | UNDERFLOW_BIT)
#if defined(__GNUC__)
static inline int x87_status(void) {
    unsigned short status;
    __asm__ volatile("fnstsw %0" : "=a"(status));
    return status; /* `feraiseexcept` leaves some flags there */
}
#else
#define x87_status() 0
#endif
#define raised_bits() ((_mm_getcsr() | x87_status()) & ALL_BITS)
#else
enum { INVALID_BIT = FE_INVALID, ZERO_BIT = FE_DIVBYZERO };
enum { OVERFLOW_BIT = FE_OVERFLOW, UNDERFLOW_BIT = FE_UNDERFLOW };
#define raised_bits() fetestexcept(INVALID_BIT | ZERO_BIT | OVERFLOW_BIT | UNDERFLOW_BIT)
#endif

static inline int take_flags(void) {
    const int bits = raised_bits();
    if (!bits) return 0;
    feclearexcept(FE_ALL_EXCEPT);
    return (bits & ZERO_BIT ? DIVIDED_BY_ZERO : 0) | (bits & OVERFLOW_BIT ? OVERFLOWED : 0) |
           (bits & UNDERFLOW_BIT ? UNDERFLOWED : 0) | (bits & INVALID_BIT ? WAS_INVALID : 0);
}

void clear_flags(void) {
    take_flags();
}

void note_flags(Worker *worker, const Operation *operation) {
    const int flags = take_flags() & operation->warns;
    if (flags) {
        worker->flags[operation - worker->launch->program->operations] |= flags;
        worker->launch->has_flags = 1;
    }
}

/* Finds the operands' first elements, and the axes to walk. 0 if the bounds leave nothing. */
static int arrange(const Worker *worker, const Operation *operation, Walk *walk, char **data) {
    const Program *program = worker->launch->program;
    const int rank = program->rank, count = operation->places.count;
    const int *places = operation->places.items;
    Index skipped[MAX_AXES], narrowed[MAX_AXES];
    const Index *extents = worker->extents;
    if (operation->bounds.count) {
        for (int axis = 0; axis < rank; axis++) skipped[axis] = 0, narrowed[axis] = extents[axis];
        for (int each = 0; each < operation->bounds.count; each += 2) {
            const int axis = operation->bounds.items[each];
            const Index *ends = worker->launch->numbers + operation->bounds.items[each + 1];
            const Index origin = worker->origin[axis];
            const Index stop = Py_MIN(ends[1] - origin, skipped[axis] + narrowed[axis]);
            skipped[axis] = Py_MAX(ends[0] - origin, skipped[axis]);
            if ((narrowed[axis] = stop - skipped[axis]) <= 0) return 0;
        }
        extents = narrowed;
    }
    for (int each = 0; each < count; each++) {
        const Index *steps = worker->steps + places[each] * worker->axes;
        const int kind = program->places[places[each]].kind;
        Index offset = 0;
        if (kind == IN_SCRATCH) offset = worker->origin[rank] * steps[rank];
        else if (kind == IN_MEMORY || kind == COUNTED)
            for (int axis = 0; axis < rank; axis++) offset += worker->origin[axis] * steps[axis];
        if (operation->bounds.count)
            for (int axis = 0; axis < rank; axis++) offset += skipped[axis] * steps[axis];
        data[each] = moved(worker->bases[places[each]], offset);
    }
    walk->count = 0;
    for (int number = 0; number < operation->axes.count; number++) {
        const int axis = operation->axes.items[number];
        Index extent = extents[axis];
        /* Some of NumPy's loops round otherwise if their steps are not those of the last axis. */
        if (extent == 1 && (operation->takes_any_strides || number < operation->axes.count - 1))
            continue;
        int joins = walk->count > 0;
        for (int each = 0; joins && each < count; each++)
            joins = step_of(worker, places[each], walk->axis[walk->count - 1]) ==
                    step_of(worker, places[each], axis) * extent;
        if (joins) extent *= walk->extent[--walk->count];
        walk->axis[walk->count] = axis, walk->extent[walk->count] = extent;
        walk->position[walk->count++] = 0;
    }
    return 1;
}

static void call(const Worker *worker, const Operation *operation, Walk *walk, char **data) {
    const List *places = &operation->places;
    char *row[MAX_PLACES]; /* set for each call, since some loops move these pointers */
    Index steps[MAX_PLACES], down[MAX_PLACES], length = 1, rows = 1;
    int last = walk->count - 1, before = last - 1;
    if (before >= 0 && operation->takes_any_strides && walk->extent[last] < SHORT_ROW &&
        walk->extent[before] > 2 * walk->extent[last])
        last--, before++;
    for (int each = 0; each < places->count; each++) {
        const int place = places->items[each];
        steps[each] = last < 0 ? worker->launch->program->places[place].itemsize
                               : step_of(worker, place, walk->axis[last]);
        down[each] = before < 0 ? 0 : step_of(worker, place, walk->axis[before]);
    }
    if (last >= 0) length = walk->extent[last];
    if (before >= 0) rows = walk->extent[before];
    do {
        for (Index number = 0; number < rows; number++) {
            for (int each = 0; each < places->count; each++)
                row[each] = moved(data[each], number * down[each]);
            operation->loop(row, &length, steps, operation->detail);
        }
    } while (advance(worker, places, walk, Py_MAX(walk->count - 2, 0), data));
}

/* 0 if the segment's own operations must run instead. A segment never writes what it reads, so
   they may also run after it, to tell which of them raised a flag. */
static int call_compiled(Worker *worker, const Operation *segment, Walk *walk, char **data) {
    const Program *program = worker->launch->program;
    const List *places = &segment->places;
    const int last = walk->count - 1;
    Index down[MAX_PLACES], counts[2];
    if (last < 0 || walk->extent[last] < segment->lanes) return 0;
    counts[0] = walk->extent[last], counts[1] = last ? walk->extent[last - 1] : 1;
    for (int each = 0; each < places->count; each++) {
        const int place = places->items[each];
        const Index step = segment->uniform >> each & 1 ? 0 : program->places[place].itemsize;
        if (step_of(worker, place, walk->axis[last]) != step) return 0;
        down[each] = last ? step_of(worker, place, walk->axis[last - 1]) : 0;
    }
    do segment->loop(data, counts, down, NULL);
    while (advance(worker, places, walk, Py_MAX(last - 1, 0), data));
    const int flags = take_flags();
    for (int number = 1; flags && number <= segment->covers; number++)
        if (flags & segment[number].warns & ~worker->flags[segment + number - program->operations])
            return 0;
    return 1;
}

void run_operations(Worker *worker, int first, int stop) {
    const Operation *operations = worker->launch->program->operations;
    char *data[MAX_PLACES];
    Walk walk;
    for (int number = first; number < stop; number++) {
        const Operation *operation = &operations[number];
        if (operation->kind == SEGMENT) {
            if (operation->loop != NULL && (!arrange(worker, operation, &walk, data) ||
                                            call_compiled(worker, operation, &walk, data)))
                number += operation->covers;
        } else if (arrange(worker, operation, &walk, data)) {
            if (operation->kind == CALL) call(worker, operation, &walk, data);
            else fold(worker, operation, &walk, data);
            note_flags(worker, operation);
        }
    }
}
