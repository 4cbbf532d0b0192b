/* The inner loops for positions and gathers. */

#include "program.h"

/* The first operand's address is the count itself. */
void position_loop(char **data, const Index *count, const Index *steps, void *detail) {
    const Index length = *count, step = steps[0], to_step = steps[1];
    const int64_t first = (intptr_t)data[0];
    char *to = data[1];
    for (Index i = 0; i < length; i++) *(int64_t *)(to + i * to_step) = first + i * step;
}

/* The operands are an index, its extent and its stride, the offset so far, a table, and the result.
 */
#define FOR_EACH_OFFSET(statement)                                                                 \
    const char *indices = data[0], *offsets = data[3], *table = data[4];                           \
    char *to = data[5];                                                                            \
    const Index length = *count, extent = *(Index *)data[1], stride = *(Index *)data[2];           \
    const Index index_step = steps[0], offset_step = steps[3], table_step = steps[4],              \
                to_step = steps[5];                                                                \
    for (Index i = 0; i < length; i++, to += to_step, table += table_step) {                       \
        int64_t index = *(const int64_t *)(indices + i * index_step);                              \
        if ((uint64_t)index >=                                                                     \
            (uint64_t)extent) /* another thread may have changed a checked one */                  \
            index = index < 0 && index >= -extent ? index + extent : 0;                            \
        const int64_t offset = *(const int64_t *)(offsets + i * offset_step) + index * stride;     \
        statement;                                                                                 \
    }

void lookup_loop(char **data, const Index *count, const Index *steps,
                 void *detail){FOR_EACH_OFFSET(*(int64_t *)to = offset)}

#define GATHER_LOOP(size)                                                                          \
    static void gather_##size(char **data, const Index *count, const Index *steps, void *detail) { \
        FOR_EACH_OFFSET(memcpy(to, table + offset * size, size))                                   \
    }

GATHER_LOOP(1)
GATHER_LOOP(2)
GATHER_LOOP(4)
GATHER_LOOP(8)
GATHER_LOOP(16)

InnerLoop gather_loop_for_size(int size) {
    return size == 8   ? gather_8
           : size == 4 ? gather_4
           : size == 1 ? gather_1
           : size == 2 ? gather_2
                       : gather_16;
}
