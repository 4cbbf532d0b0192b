/* Cuts a launch into jobs, and a job into boxes.

   A job is a tile of the outer axes. Where the inner axes are too long for a tile, they are
   flattened and halved as NumPy halves a sum, down to leaves, so that no result depends on the
   number of threads. A job may then be one subtree of a tile. */

#include "threads.h"
#include "worker.h"

#include <string.h>

enum { LINE = 64, POLLED_BOXES = 4096 };
enum { UNEVEN_DEPTH = 8 }; /* a later half may be 8 longer, which adds levels to the tree */

#define SHAPE(launch) ((launch)->numbers)
#define TILE(launch) ((launch)->numbers + (launch)->program->rank)
#define LEAF(launch) ((launch)->numbers[2 * (launch)->program->rank])
#define HALVINGS(launch) ((launch)->numbers[2 * (launch)->program->rank + 1])

static Index in_lines(Index bytes) {
    return (bytes + LINE - 1) / LINE * LINE;
}

/* With a line to spare, since NumPy takes a slower path for operands that touch. */
static Index slot_bytes(const Launch *launch, int slot) {
    const Program *program = launch->program;
    const List *layout = &program->layouts[program->slots.items[2 * slot]];
    double bytes = program->slots.items[2 * slot + 1], inner = 1;
    for (int each = 0; each < layout->count; each++) {
        const int axis = layout->items[each];
        int is_inner = axis == program->rank;
        for (int other = 0; other < program->inner.count; other++)
            is_inner |= program->inner.items[other] == axis;
        if (is_inner) inner *= axis == program->rank ? LEAF(launch) : SHAPE(launch)[axis];
        else bytes *= TILE(launch)[axis];
    }
    bytes *= Py_MIN(inner, Py_MAX(LEAF(launch), 1));
    return in_lines((Index)Py_MIN(bytes, PY_SSIZE_T_MAX >> 24)) + LINE;
}

static Index state_bytes(const Program *program) {
    const Index words = (program->place_count + 4) * (program->rank + 1) + program->place_count;
    return in_lines(sizeof(Worker) + words * sizeof(Index) + program->count);
}

Index measure_launch(Launch *launch) {
    const Program *program = launch->program;
    launch->tiles = launch->length = 1, launch->depth = 0;
    for (int each = 0; each < program->outer.count; each++) {
        const int axis = program->outer.items[each];
        launch->tiles *= (SHAPE(launch)[axis] + TILE(launch)[axis] - 1) / TILE(launch)[axis];
    }
    for (int each = 0; each < program->inner.count; each++)
        launch->length *= SHAPE(launch)[program->inner.items[each]];
    if (program->inner.count) launch->depth = UNEVEN_DEPTH;
    for (Index rest = launch->length; program->inner.count && rest; rest /= 2) launch->depth++;
    launch->parts = (Index)1 << HALVINGS(launch);
    launch->threads = (int)Py_MAX(Py_MIN(launch->threads, launch->tiles * launch->parts), 1);
    launch->scratch_bytes = launch->totals_bytes = 0;
    for (int slot = 0; slot < program->slots.count / 2; slot++) {
        launch->scratch_bytes += slot_bytes(launch, slot);
        if (slot < program->total_slots) launch->totals_bytes = launch->scratch_bytes;
    }
    launch->thread_bytes =
        state_bytes(program) + launch->scratch_bytes + launch->depth * launch->totals_bytes;
    const Index shares = launch->parts > 1 ? launch->tiles * launch->parts : 0;
    return launch->threads * launch->thread_bytes + shares * launch->totals_bytes +
           program->slots.count * sizeof(Index);
}

static Worker *worker_at(const Launch *launch, int thread) {
    return (Worker *)(launch->memory + thread * launch->thread_bytes);
}

static void set_up(Launch *launch, Worker *worker) {
    const Program *program = launch->program;
    const int rank = program->rank, axes = rank + 1;
    memset(worker, 0, state_bytes(program));
    worker->launch = launch, worker->axes = axes, worker->is_ready = 1;
    worker->origin = (Index *)(worker + 1), worker->extents = worker->origin + axes;
    worker->laid_out = worker->extents + axes, worker->flat_steps = worker->laid_out + axes;
    worker->steps = worker->flat_steps + axes;
    worker->bases = (char **)(worker->steps + program->place_count * axes);
    worker->flags = (unsigned char *)(worker->bases + program->place_count);
    worker->scratch = (char *)worker + state_bytes(program);
    worker->stack = worker->scratch + launch->scratch_bytes;
    memcpy(worker->extents, SHAPE(launch), rank * sizeof(Index));
    worker->extents[rank] = 1;
    Index step = 1;
    for (int each = program->inner.count - 1; each >= 0; each--) {
        worker->flat_steps[program->inner.items[each]] = step;
        step *= SHAPE(launch)[program->inner.items[each]];
    }
    for (int number = 0; number < program->place_count; number++) {
        const Place *place = &program->places[number];
        char **base = &worker->bases[number];
        if (place->kind == IN_SCRATCH) *base = worker->scratch + launch->slot_offsets[place->index];
        else if (place->kind == IN_CELL) *base = (char *)&launch->cells[place->index];
        else if (place->kind == IN_NUMBERS) *base = (char *)&launch->numbers[place->index];
        else {
            const Index *given = launch->numbers + place->layout;
            *base = moved(place->kind == COUNTED ? NULL : launch->arrays[place->index],
                          given[0] * place->itemsize);
            for (int axis = 0; axis < rank; axis++)
                worker->steps[number * axes + axis] = given[1 + axis] * place->itemsize;
        }
    }
    clear_flags();
}

/* Values in scratch are packed for the extents of the box in hand. */
static void run_box(Worker *worker, int first, int stop) {
    Launch *launch = worker->launch;
    const Program *program = launch->program;
    const int axes = worker->axes;
    if (memcmp(worker->laid_out, worker->extents, axes * sizeof(Index))) {
        memcpy(worker->laid_out, worker->extents, axes * sizeof(Index));
        for (int number = 0; number < program->place_count; number++) {
            const Place *place = &program->places[number];
            if (place->kind != IN_SCRATCH) continue;
            const List *layout = &program->layouts[place->layout];
            Index step = place->itemsize, *steps = worker->steps + number * axes;
            for (int each = layout->count - 1; each >= 0; each--) {
                steps[layout->items[each]] = step;
                step *= worker->extents[layout->items[each]];
            }
            for (int each = 0; steps[axes - 1] && each < program->inner.count; each++) {
                const int axis = program->inner.items[each];
                steps[axis] = steps[axes - 1] * worker->flat_steps[axis];
            }
        }
    }
    if (launch->is_interrupted && worker == worker_at(launch, 0) &&
        ++worker->unpolled == POLLED_BOXES) {
        worker->unpolled = 0;
        launch->is_stopped = launch->is_interrupted();
        clear_flags();
    }
    run_operations(worker, first, stop);
}

static void run_leaf(Worker *worker, Index start, Index stop) {
    const Program *program = worker->launch->program;
    const int flat = program->rank;
    worker->is_first_leaf = !start, worker->extents[flat] = stop - start;
    for (Index done = start; done < stop;) { /* each time, the largest box that begins there */
        Index before = done, taken = 0;
        for (int each = 0; each < program->inner.count; each++) {
            const int axis = program->inner.items[each];
            const Index step = worker->flat_steps[axis], extent = SHAPE(worker->launch)[axis];
            worker->origin[axis] = before / step, before %= step;
            if (taken) worker->extents[axis] = extent;
            else if (before || stop - done < step) worker->extents[axis] = 1;
            else {
                worker->extents[axis] = Py_MIN(extent - worker->origin[axis], (stop - done) / step);
                taken = worker->extents[axis] * step;
            }
        }
        worker->origin[flat] = done - start, done += taken;
        run_box(worker, 0, program->body_end);
    }
    worker->origin[flat] = 0;
    run_operations(worker, program->body_end, program->leaf_end);
}

static Index half_of(const Program *program, Index length) {
    if (length < 16) return length / 2;
    return program->halves_as_complex ? (length - length % 8) / 2 : length / 2 - length / 2 % 8;
}

static void sweep(Worker *worker, Index start, Index stop, char *stack) {
    const Launch *launch = worker->launch;
    if (launch->is_stopped) return;
    if (stop - start <= LEAF(launch)) {
        run_leaf(worker, start, stop);
        return;
    }
    const Index middle = start + half_of(launch->program, stop - start);
    sweep(worker, start, middle, stack);
    memcpy(stack, worker->scratch, launch->totals_bytes);
    sweep(worker, middle, stop, stack + launch->totals_bytes);
    if (!launch->is_stopped) join_totals(worker, stack);
}

static void enter_tile(Worker *worker, Index tile) {
    const Launch *launch = worker->launch;
    const List *outer = &launch->program->outer;
    for (int each = outer->count - 1; each >= 0; each--) {
        const int axis = outer->items[each];
        const Index extent = SHAPE(launch)[axis], own = TILE(launch)[axis];
        Index number = tile;
        if (each) {
            const Index count = own >= extent ? 1 : (extent + own - 1) / own;
            if (count == 1) number = 0;
            else number = tile % count, tile /= count;
        }
        worker->origin[axis] = number * own;
        worker->extents[axis] = Py_MIN(own, extent - number * own);
    }
}

static char *share_of(const Launch *launch, Index job) {
    return (char *)worker_at(launch, launch->threads) + job * launch->totals_bytes;
}

static void run_job(void *context, int thread, Index job) {
    Launch *launch = context;
    const Program *program = launch->program;
    Worker *worker = worker_at(launch, thread);
    Index start = 0, stop = launch->length;
    if (launch->is_stopped) return;
    if (!worker->is_ready) set_up(launch, worker);
    enter_tile(worker, job >> HALVINGS(launch));
    if (program->inner.count) {
        for (Index bit = launch->parts / 2; bit; bit /= 2) {
            const Index middle = start + half_of(program, stop - start);
            if (job & bit) start = middle;
            else stop = middle;
        }
        sweep(worker, start, stop, worker->stack);
    }
    if (launch->parts > 1) memcpy(share_of(launch, job), worker->scratch, launch->totals_bytes);
    else if (!launch->is_stopped) run_box(worker, program->leaf_end, program->count);
}

static void join_shares(Worker *worker, Index first, Index count) {
    const Launch *launch = worker->launch;
    if (count == 1) {
        memcpy(worker->scratch, share_of(launch, first), launch->totals_bytes);
        return;
    }
    join_shares(worker, first, count / 2);
    memcpy(share_of(launch, first), worker->scratch, launch->totals_bytes);
    join_shares(worker, first + count / 2, count / 2);
    join_totals(worker, share_of(launch, first));
}

void run_launch(Launch *launch, char *memory) {
    const Program *program = launch->program;
    const Index jobs = launch->tiles * launch->parts;
    launch->memory = memory, launch->is_stopped = launch->has_flags = 0;
    launch->slot_offsets = (Index *)share_of(launch, launch->parts > 1 ? jobs : 0);
    Index offset = 0;
    for (int slot = 0; slot < program->slots.count / 2; slot++)
        launch->slot_offsets[slot] = offset, offset += slot_bytes(launch, slot);
    for (int thread = 1; thread < launch->threads; thread++)
        worker_at(launch, thread)->is_ready = 0;
    Worker *worker = worker_at(launch, 0);
    set_up(launch, worker);
    run_jobs(run_job, launch, jobs, launch->threads);
    for (Index tile = 0; launch->parts > 1 && tile < launch->tiles && !launch->is_stopped; tile++) {
        enter_tile(worker, tile);
        join_shares(worker, tile * launch->parts, launch->parts);
        run_box(worker, program->leaf_end, program->count);
    }
}

int flags_of(const Launch *launch, int operation) {
    int flags = 0;
    for (int thread = 0; thread < launch->threads; thread++)
        if (worker_at(launch, thread)->is_ready)
            flags |= worker_at(launch, thread)->flags[operation];
    return flags;
}
