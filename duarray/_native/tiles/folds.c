/* Reductions, with their terms in NumPy's order. */

#include "worker.h"

enum { TOTALS = 8, BLOCK = 128, CHUNK = 128 };

typedef struct {
    Index size, step; /* of a term, and from one to the next */
    Index lanes, lane_step, total_step; /* the results that are made side by side */
} Fold;

#if defined(__GNUC__) && !defined(__clang__) && defined(__x86_64__) && defined(__GLIBC__)
#define VECTORIZED __attribute__((optimize("O3"), target_clones("avx2", "default")))
#elif defined(__GNUC__) && !defined(__clang__)
#define VECTORIZED __attribute__((optimize("O3")))
#else
#define VECTORIZED
#endif

#define T float
#define NAMED(stem) stem##_of_floats
#include "sums.h"
#define T double
#define NAMED(stem) stem##_of_doubles
#include "sums.h"

static void fold_lanes(const Operation *operation, const Fold *fold, char *terms, Index count,
                       char *totals) {
    const int kind = operation->kind, is_wide = fold->size == 8;
    const int lanes_are_quicker =
        fold->lanes > 1 && (fold->lanes >= count || (fold->lanes >= TOTALS &&
                                                     Py_ABS(fold->lane_step) < Py_ABS(fold->step)));
    if (operation->is_real_sum && kind == PAIRWISE) {
        (is_wide ? add_pairwise_of_doubles : add_pairwise_of_floats)(fold, terms, count, totals);
    } else if (operation->is_real_sum) {
        (is_wide ? add_in_turn_of_doubles : add_in_turn_of_floats)(fold, terms, count, totals);
    } else if (kind == ALONG || (kind != ACROSS && !lanes_are_quicker)) {
        const Index steps[3] = {0, fold->step, 0};
        for (Index lane = 0; lane < fold->lanes; lane++) {
            char *total = totals + lane * fold->total_step;
            char *data[3] = {total, terms + lane * fold->lane_step, total};
            operation->loop(data, &count, steps, operation->detail);
        }
    } else {
        const Index steps[3] = {fold->total_step, fold->lane_step, fold->total_step};
        for (Index term = 0; term < count; term++) {
            char *data[3] = {totals, terms + term * fold->step, totals};
            operation->loop(data, &fold->lanes, steps, operation->detail);
        }
    }
}

/* The places are the terms, the result and, for a search, the value that it found. */
void fold(Worker *worker, const Operation *operation, Walk *walk, char **data) {
    const Program *program = worker->launch->program;
    const int *places = operation->places.items, last = walk->count - 1;
    const List *reduced = &operation->reduced;
    Fold fold = {program->places[places[0]].itemsize};
    Index count = 1, start = 0, steps[3];
    for (int each = 0; each < reduced->count; each++) {
        count *= worker->extents[reduced->items[each]];
        start = worker->origin[reduced->items[each]];
        fold.step = step_of(worker, places[0], reduced->items[each]);
    }
    for (int each = 0; each < operation->places.count; each++)
        steps[each] = last < 0 ? program->places[places[each]].itemsize
                               : step_of(worker, places[each], walk->axis[last]);
    fold.lanes = last < 0 ? 1 : walk->extent[last], fold.lane_step = steps[0],
    fold.total_step = steps[1];
    do {
        if (operation->kind == SEARCH) {
            for (Index lane = 0; lane < fold.lanes; lane++) {
                char *terms = data[0] + lane * steps[0];
                Index found = 0;
                operation->search(terms, count, &found, NULL);
                spread(data[2] + lane * steps[2], 0, terms + found * fold.size, 0, 1, fold.size);
                *(Index *)(data[1] + lane * steps[1]) = start + found;
            }
            continue;
        }
        const int is_fresh = !operation->is_carried || worker->is_first_leaf;
        const int takes_first = is_fresh && operation->identity < 0;
        if (takes_first) spread(data[1], steps[1], data[0], steps[0], fold.lanes, fold.size);
        else if (is_fresh)
            spread(data[1], steps[1], (char *)&worker->launch->cells[operation->identity], 0,
                   fold.lanes, fold.size);
        if (count > takes_first)
            fold_lanes(operation, &fold, data[0] + takes_first * fold.step, count - takes_first,
                       data[1]);
    } while (advance(worker, &operation->places, walk, Py_MAX(last, 0), data));
}

/* Each sweep's totals become those of both halves, given a copy of the earlier half's. */
void join_totals(Worker *worker, const char *earlier) {
    const Program *program = worker->launch->program;
    for (int number = 0; number < program->leaf_end; number++) {
        const Operation *sweep = &program->operations[number];
        if (!sweep->is_sweep || sweep->is_carried) continue;
        const Index size = program->places[sweep->places.items[0]].itemsize;
        char *totals = worker->bases[sweep->places.items[1]];
        const char *before = earlier + (totals - worker->scratch);
        Index count = 1;
        for (int each = 0; each < sweep->axes.count; each++)
            count *= worker->extents[sweep->axes.items[each]];
        if (sweep->kind != SEARCH) {
            char *data[3] = {(char *)before, totals, totals};
            const Index steps[3] = {size, size, size};
            sweep->loop(data, &count, steps, sweep->detail);
        }
        for (Index each = 0; sweep->kind == SEARCH && each < count; each++) {
            char *value = worker->bases[sweep->places.items[2]] + each * size;
            Cell pair[2];
            Index found = 0;
            memcpy(pair, earlier + (value - worker->scratch), size);
            memcpy((char *)pair + size, value, size);
            sweep->search(pair, 2, &found, NULL);
            if (!found)
                memcpy(value, pair, size), ((Index *)totals)[each] = ((const Index *)before)[each];
        }
        note_flags(worker, sweep);
    }
}
