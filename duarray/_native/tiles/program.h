/* A kernel as the host runs it: instructions over one tile, each a call of an inner loop.
   `_host/program.py` writes these, and says what each field is for. */

#include <Python.h>
#include <stdint.h>
#include <string.h>

#define MAX_AXES 256
#define MAX_PLACES 64 /* of one instruction */

typedef Py_ssize_t Index;
typedef void (*InnerLoop)(char **data, const Index *count, const Index *steps, void *detail);
typedef int (*Search)(void *data, Index count, Index *found, void *unused);
typedef struct {
    double parts[2];
} Cell;

enum { IN_MEMORY, IN_SCRATCH, IN_CELL, IN_NUMBERS, COUNTED };
enum { CALL, SEGMENT, ANY_WAY, PAIRWISE, ALONG, ACROSS, SEARCH }; /* the last five are folds */
enum { DIVIDED_BY_ZERO = 1, OVERFLOWED = 2, UNDERFLOWED = 4, WAS_INVALID = 8 }; /* as NumPy's */

typedef struct {
    int count, *items;
} List;

typedef struct {
    int kind, itemsize;
    int index; /* of its array, slot, cell or number */
    int layout; /* in scratch, which; otherwise where its offset and strides are in the numbers */
} Place;

typedef struct {
    int kind;
    InnerLoop loop; /* of a segment, NULL until it is compiled */
    Search search;
    void *detail;
    List places, axes, reduced;
    List bounds; /* pairs: an axis, and where its start and stop are in the numbers */
    int warns; /* the flags that are worth a warning */
    int takes_any_strides;
    int identity; /* a cell, or -1 */
    int is_sweep, is_carried, is_real_sum;
    int covers, lanes; /* a segment stands for so many instructions, in vectors of so many lanes */
    uint64_t uniform; /* and has a bit for each of its operands that must have a step of zero */
} Operation;

typedef struct {
    int rank; /* one more axis follows: the flattened inner ones */
    List outer, inner; /* the axes that are cut into tiles, and into leaves; slowest first */
    List slots; /* pairs of a layout and an itemsize; the sweeps' come first */
    List *layouts;
    Place *places;
    Operation *operations;
    int layout_count, place_count, total_slots;
    int body_end, leaf_end, count; /* for each box, then for each leaf, then for each tile */
    int halves_as_complex;
} Program;

/* Its numbers are the shape, the tile's extents, the longest leaf, how often a sweep is halved
   among jobs, and then those that places and bounds name. */
typedef struct {
    const Program *program;
    const Index *numbers;
    char **arrays;
    const Cell *cells;
    int threads;
    int (*is_interrupted)(void); /* the caller's thread asks now and then; may be NULL */
    /* `measure_launch` sets these */
    Index tiles, length, parts, totals_bytes, thread_bytes, scratch_bytes;
    int depth;
    /* and `run_launch` these */
    char *memory;
    Index *slot_offsets;
    volatile int is_stopped, has_flags;
} Launch;

/* The bytes of memory that it needs. */
Index measure_launch(Launch *launch);
void run_launch(Launch *launch, char *memory);
int flags_of(const Launch *launch, int operation);

#define SPREAD(size)                                                                               \
    for (Index i = 0; i < count; i++) memcpy(to + i * to_step, from + i * step, size)

static inline void spread(char *to, Index to_step, const char *from, Index step, Index count,
                          Index size) {
    if (size == 8) SPREAD(8);
    else if (size == 4) SPREAD(4);
    else if (size == 1) SPREAD(1);
    else SPREAD(size);
}

typedef void (*PackedCast)(const void *, void *, Index);

typedef struct {
    PackedCast direct, widen, narrow; /* the last two to and from float64; any may be NULL */
    char from_kind, to_kind;
    int from_size, to_size;
} CastDetail;

void cast_loop(char **data, const Index *count, const Index *steps, void *detail);
void position_loop(char **data, const Index *count, const Index *steps, void *detail);
void lookup_loop(char **data, const Index *count, const Index *steps, void *detail);
InnerLoop gather_loop_for_size(int itemsize);
