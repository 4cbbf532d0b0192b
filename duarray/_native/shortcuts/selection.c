/* `x[mask]` and `x[mask] = values`, for packed elements. No branch depends on one element of the
   mask, and eight that are all false or all true are taken at once. */

#include "selection.h"

#include <stdint.h>
#include <string.h>

#define ONES 0x0101010101010101

Py_ssize_t count_true(const char *mask, Py_ssize_t length) {
    Py_ssize_t count = 0, i = 0;
    for (; i + 240 <= length;
         i += 240) { /* a byte can count so many, and bytes make wide vectors */
        unsigned char some = 0;
        for (int k = 0; k < 240; k++) some += mask[i + k] != 0;
        count += some;
    }
    for (; i < length; i++) count += mask[i] != 0;
    return count;
}

typedef enum { TAKE, PUT, FILL } Move;

/* Of so many elements. For `FILL`, `chosen` holds eight copies of the value. */
static inline Py_ALWAYS_INLINE void move(Move how, char *own, char *chosen, Py_ssize_t done,
                                         int size, int count) {
    if (how == TAKE) memcpy(chosen + done * size, own, count * size);
    else memcpy(own, how == FILL ? chosen : chosen + done * size, count * size);
}

/* `count` bounds the chosen side, even if another thread changes the mask. */
static inline Py_ALWAYS_INLINE void sweep(Move how, const char *mask, Py_ssize_t length,
                                          Py_ssize_t count, char *all, char *chosen, int size) {
    char unwanted[16], *targets[2] = {unwanted, all};
    Py_ssize_t i = 0, done = 0;
    for (uint64_t word; i + 8 <= length && done < count; i += 8) {
        memcpy(&word, mask + i, 8);
        if (!word) continue;
        if (word == ONES && done + 8 <= count) {
            move(how, all + i * size, chosen, done, size, 8);
            done += 8;
            continue;
        }
        for (Py_ssize_t k = i; k < i + 8 && done < count; k++) {
            const int is_chosen = mask[k] != 0;
            char *own = how == TAKE ? all + k * size : targets[is_chosen] + (-is_chosen & k * size);
            move(how, own, chosen, done, size, 1);
            done += is_chosen;
        }
    }
    for (; i < length && done < count; i++)
        if (mask[i]) move(how, all + i * size, chosen, done++, size, 1);
}

/* With a constant size, each element moves by one instruction. */
static inline Py_ALWAYS_INLINE void sweep_by_size(Move how, const char *mask, Py_ssize_t length,
                                                  Py_ssize_t count, char *all, char *chosen,
                                                  int size) {
    if (size == 8) sweep(how, mask, length, count, all, chosen, 8);
    else if (size == 4) sweep(how, mask, length, count, all, chosen, 4);
    else if (size == 2) sweep(how, mask, length, count, all, chosen, 2);
    else if (size == 1) sweep(how, mask, length, count, all, chosen, 1);
    else sweep(how, mask, length, count, all, chosen, 16);
}

void take_chosen(const char *mask, Py_ssize_t length, Py_ssize_t count, char *all, char *chosen,
                 int size) {
    sweep_by_size(TAKE, mask, length, count, all, chosen, size);
}

void put_chosen(const char *mask, Py_ssize_t length, Py_ssize_t count, char *all, char *chosen,
                int size) {
    sweep_by_size(PUT, mask, length, count, all, chosen, size);
}

void fill_chosen(const char *mask, Py_ssize_t length, char *all, const char *cell, int size) {
    char values[8 * 16];
    for (int i = 0; i < 8; i++) memcpy(values + i * size, cell, size);
    sweep_by_size(FILL, mask, length, length, all, values, size);
}
