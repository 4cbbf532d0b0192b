/* One thread's state in a launch. */

#include "program.h"

typedef struct {
    Launch *launch;
    char *scratch, *stack;
    char **bases; /* for each place */
    Index *steps; /* for each place and axis, in bytes */
    Index *origin, *extents; /* of the box in hand */
    Index *laid_out; /* the extents for which the steps in scratch hold */
    Index *flat_steps; /* how far each inner axis moves along the flattened one */
    unsigned char *flags; /* for each operation, those that it has raised */
    Index unpolled;
    int axes, is_ready, is_first_leaf;
} Worker;

/* The axes of one call, joined where they run on in memory. */
typedef struct {
    int count, axis[MAX_AXES];
    Index extent[MAX_AXES], position[MAX_AXES];
} Walk;

static inline Index step_of(const Worker *worker, int place, int axis) {
    return worker->steps[place * worker->axes + axis];
}

static inline char *moved(const char *address, Index bytes) {
    return (char *)((uintptr_t)address + (uintptr_t)bytes); /* a count is held as an address */
}

/* Moves `data` to the next position of the walk's first `count` axes. 0 after the last. */
static inline int advance(const Worker *worker, const List *places, Walk *walk, int count,
                          char **data) {
    while (count--) {
        const int is_last = ++walk->position[count] == walk->extent[count];
        const Index by = is_last ? 1 - walk->extent[count] : 1;
        for (int each = 0; each < places->count; each++)
            data[each] =
                moved(data[each], by * step_of(worker, places->items[each], walk->axis[count]));
        if (!is_last) return 1;
        walk->position[count] = 0;
    }
    return 0;
}

void run_operations(Worker *worker, int first, int stop);
void note_flags(Worker *worker, const Operation *operation);
void clear_flags(void);
void fold(Worker *worker, const Operation *operation, Walk *walk, char **data);
void join_totals(Worker *worker, const char *earlier);
