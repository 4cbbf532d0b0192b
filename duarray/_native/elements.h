/* The few inner loops that NumPy does not lend out, in the form of a ufunc's. */

#include <string.h>

/* GCC vectorizes these only if told to. */
#if defined(__GNUC__) && !defined(__clang__)
#define VECTORIZED __attribute__((optimize("tree-vectorize", "vect-cost-model=dynamic")))
#else
#define VECTORIZED
#endif

#define LOOP_ARGUMENTS char **data, const npy_intp *count, const npy_intp *steps, void *unused

typedef struct { npy_uint64 low, high; } bytes16;

/* Elements move by memcpy, which compiles to one instruction and assumes no alignment. */
#define COPY_LOOP(name, T)                                                                        \
    VECTORIZED static void name(LOOP_ARGUMENTS) {                                                 \
        char *from = data[0], *to = data[1];                                                      \
        const npy_intp n = count[0], from_step = steps[0], to_step = steps[1];                    \
        npy_intp i;                                                                               \
        T value;                                                                                  \
        if (to_step == sizeof(T) && from_step == sizeof(T)) {                                     \
            memmove(to, from, n * sizeof(T));                                                     \
        } else if (to_step == sizeof(T) && from_step == 0) {                                      \
            memcpy(&value, from, sizeof(T));                                                      \
            for (i = 0; i < n; i++) memcpy(to + i * sizeof(T), &value, sizeof(T));                \
        } else {                                                                                  \
            for (i = 0; i + 4 <= n; i += 4, from += 4 * from_step, to += 4 * to_step) {           \
                memcpy(to, from, sizeof(T));                                                      \
                memcpy(to + to_step, from + from_step, sizeof(T));                                \
                memcpy(to + 2 * to_step, from + 2 * from_step, sizeof(T));                        \
                memcpy(to + 3 * to_step, from + 3 * from_step, sizeof(T));                        \
            }                                                                                     \
            for (; i < n; i++, from += from_step, to += to_step) memcpy(to, from, sizeof(T));     \
        }                                                                                         \
    }

/* Bits are blended, so that no branch depends on the data. Constant steps let it vectorize. */
#define BLEND(T, s0, s1, s2, s3)                                                                  \
    for (i = 0; i < n; i++) {                                                                     \
        const T pick = (T)((T)0 - (T)(mask[i * (s0)] != 0));                                      \
        T first, second;                                                                          \
        memcpy(&first, yes + i * (s1), sizeof(T));                                                \
        memcpy(&second, no + i * (s2), sizeof(T));                                                \
        first = (T)((first & pick) | (second & ~pick));                                           \
        memcpy(to + i * (s3), &first, sizeof(T));                                                 \
    }

#define WHERE_LOOP(name, T)                                                                       \
    VECTORIZED static void name(LOOP_ARGUMENTS) {                                                 \
        const char *mask = data[0], *yes = data[1], *no = data[2];                                \
        char *to = data[3];                                                                       \
        const npy_intp n = count[0], s0 = steps[0], s1 = steps[1], s2 = steps[2], s3 = steps[3];  \
        const npy_intp w = sizeof(T);                                                             \
        const int is_packed = s0 == 1 && s3 == w;                                                 \
        npy_intp i;                                                                               \
        if (is_packed && s1 == w && s2 == w) BLEND(T, 1, w, w, w)                                 \
        else if (is_packed && s1 == w && s2 == 0) BLEND(T, 1, w, 0, w)                            \
        else if (is_packed && s1 == 0 && s2 == w) BLEND(T, 1, 0, w, w)                            \
        else BLEND(T, s0, s1, s2, s3)                                                             \
    }

#define FOR_EACH_SIZE(LOOP, stem)                                                                 \
    LOOP(stem##1, npy_uint8) LOOP(stem##2, npy_uint16) LOOP(stem##4, npy_uint32)                  \
    LOOP(stem##8, npy_uint64)                                                                     \
    static PyUFuncGenericFunction stem##for_size(int size) {                                      \
        return size == 8 ? stem##8 : size == 4 ? stem##4 : size == 1 ? stem##1                    \
             : size == 2 ? stem##2 : stem##16;                                                    \
    }

COPY_LOOP(copy_loop_16, bytes16)
FOR_EACH_SIZE(COPY_LOOP, copy_loop_)

static void where_loop_16(LOOP_ARGUMENTS);
FOR_EACH_SIZE(WHERE_LOOP, where_loop_)

static void where_loop_16(LOOP_ARGUMENTS) {
    char *second_halves[4] = {data[0], data[1] + 8, data[2] + 8, data[3] + 8};
    where_loop_8(data, count, steps, unused);
    where_loop_8(second_halves, count, steps, unused);
}

/* Casts of contiguous elements, which C does as it does for NumPy. */

typedef void (*Cast)(const void *, void *, npy_intp);

#define AS_IT_IS(value) (value)
#define AS_TRUTH(value) ((value) != 0)

#define CAST_LOOP(name, From, To, CONVERT)                                                        \
    VECTORIZED static void name(const void *from, void *to, npy_intp n) {                         \
        npy_intp i;                                                                               \
        for (i = 0; i < n; i++) ((To *)to)[i] = (To)CONVERT(((const From *)from)[i]);             \
    }

#define COMPLEX_LOOP(name, From, Part, CONVERT)                                                   \
    VECTORIZED static void name(const void *from, void *to, npy_intp n) {                         \
        npy_intp i;                                                                               \
        for (i = 0; i < n; i++) {                                                                 \
            ((Part *)to)[2 * i] = (Part)CONVERT(((const From *)from)[i]);                         \
            ((Part *)to)[2 * i + 1] = 0;                                                          \
        }                                                                                         \
    }

#define CASTS_FROM(stem, From, CONVERT)                                                           \
    CAST_LOOP(stem##_b1, From, npy_bool, AS_TRUTH)                                                \
    CAST_LOOP(stem##_i1, From, npy_int8, CONVERT) CAST_LOOP(stem##_i2, From, npy_int16, CONVERT)  \
    CAST_LOOP(stem##_i4, From, npy_int32, CONVERT) CAST_LOOP(stem##_i8, From, npy_int64, CONVERT) \
    CAST_LOOP(stem##_u1, From, npy_uint8, CONVERT) CAST_LOOP(stem##_f4, From, float, CONVERT)     \
    CAST_LOOP(stem##_f8, From, double, CONVERT)                                                   \
    COMPLEX_LOOP(stem##_c8, From, float, CONVERT) COMPLEX_LOOP(stem##_c16, From, double, CONVERT) \
    static Cast stem(char kind, int size) {                                                       \
        if (kind == 'b') return stem##_b1;                                                        \
        if (kind == 'c') return size == 8 ? stem##_c8 : stem##_c16;                               \
        if (kind == 'f') return size == 8 ? stem##_f8 : size == 4 ? stem##_f4 : NULL;             \
        if (size == 1) return kind == 'u' ? stem##_u1 : stem##_i1;                                \
        return size == 2 ? stem##_i2 : size == 4 ? stem##_i4 : stem##_i8;                         \
    }

CASTS_FROM(from_b1, npy_bool, AS_TRUTH)
CASTS_FROM(from_i1, npy_int8, AS_IT_IS) CASTS_FROM(from_u1, npy_uint8, AS_IT_IS)
CASTS_FROM(from_i2, npy_int16, AS_IT_IS) CASTS_FROM(from_u2, npy_uint16, AS_IT_IS)
CASTS_FROM(from_i4, npy_int32, AS_IT_IS) CASTS_FROM(from_u4, npy_uint32, AS_IT_IS)
CASTS_FROM(from_i8, npy_int64, AS_IT_IS) CASTS_FROM(from_u8, npy_uint64, AS_IT_IS)
CASTS_FROM(from_f4, float, AS_IT_IS) CASTS_FROM(from_f8, double, AS_IT_IS)

/* NULL for what is left to NumPy: float16, a complex source, and floats to wide unsigned integers,
   where a value that is out of range gives what the compiler chose. */
static Cast find_cast(char kind, int size, char to_kind, int to_size) {
    Cast (*from)(char, int);
    if (kind == 'c' || (kind == 'f' && (size == 2 || (to_kind == 'u' && to_size > 1)))) return NULL;
    if (kind == 'b') from = from_b1;
    else if (kind == 'f') from = size == 4 ? from_f4 : from_f8;
    else if (kind == 'i')
        from = size == 1 ? from_i1 : size == 2 ? from_i2 : size == 4 ? from_i4 : from_i8;
    else from = size == 1 ? from_u1 : size == 2 ? from_u2 : size == 4 ? from_u4 : from_u8;
    return from(to_kind, to_size);
}
