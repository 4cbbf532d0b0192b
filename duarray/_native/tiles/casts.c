/* Casts between any two dtypes, which NumPy does not lend out. Those that `elements.h` lacks go
   through float64, which holds every float16, float32 and real part exactly. */

#include "program.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

enum { CAST_CHUNK = 256 };

/* Rounds to the nearest, and to even at a tie. */
static uint16_t to_half(double value) {
    const double size = fabs(value);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint16_t sign = bits >> 48 & 0x8000, payload = bits >> 42 & 0x3ff;
    if (isnan(value)) return sign | 0x7c00 | (payload ? payload : 1);
    if (size >= 65520) {
        if (!isinf(value)) feraiseexcept(FE_OVERFLOW);
        return sign | 0x7c00;
    }
    if (size < 0x1p-14) {
        const double units = rint(size * 0x1p24);
        if (units != size * 0x1p24) feraiseexcept(FE_UNDERFLOW);
        return sign | (uint16_t)units;
    }
    bits = (bits << 1 >> 1) - ((uint64_t)(1023 - 15) << 52);
    return sign | (uint16_t)((bits + ((uint64_t)1 << 41) - 1 + (bits >> 42 & 1)) >> 42);
}

static double from_half(uint16_t half) {
    const uint64_t exponent = half >> 10 & 31, fraction = half & 0x3ff;
    const uint64_t bits = (exponent == 31 ? 2047 : exponent + 1023 - 15) << 52 | fraction << 42;
    double size = fraction * 0x1p-24;
    if (exponent) memcpy(&size, &bits, sizeof size);
    return half >> 15 ? -size : size;
}

#define EACH(statement)                                                                            \
    for (Index i = 0; i < count; i++) statement

static void convert(const CastDetail *cast, const void *from, void *to, Index count) {
    double wide[CAST_CHUNK];
    const double *doubles = from;
    const float *floats = from;
    const int is_complex = cast->from_kind == 'c',
              is_wide = cast->from_size == (is_complex ? 16 : 8);
    if (cast->direct) {
        cast->direct(from, to, count);
        return;
    }
    if (is_complex && cast->to_kind == 'c') {
        count *= 2;
        if (is_wide) EACH(((float *)to)[i] = (float)doubles[i]);
        else EACH(((double *)to)[i] = floats[i]);
        return;
    }
    if (is_complex && cast->to_kind == 'b') {
        if (is_wide) EACH(((char *)to)[i] = doubles[2 * i] != 0 || doubles[2 * i + 1] != 0);
        else EACH(((char *)to)[i] = floats[2 * i] != 0 || floats[2 * i + 1] != 0);
        return;
    }
    if (cast->widen) cast->widen(from, wide, count);
    else if (is_complex) EACH(wide[i] = is_wide ? doubles[2 * i] : floats[2 * i]);
    else EACH(wide[i] = from_half(((const uint16_t *)from)[i]));
    if (cast->narrow) cast->narrow(wide, to, count);
    else if (cast->to_kind == 'f') EACH(((uint16_t *)to)[i] = to_half(wide[i]));
    else if (cast->to_size == 8) EACH(((uint64_t *)to)[i] = (uint64_t)wide[i]);
    else if (cast->to_size == 4) EACH(((uint32_t *)to)[i] = (uint32_t)wide[i]);
    else EACH(((uint16_t *)to)[i] = (uint16_t)wide[i]);
}

void cast_loop(char **data, const Index *count, const Index *steps, void *detail) {
    const CastDetail *cast = detail;
    const int reads_packed = steps[0] == cast->from_size, writes_packed = steps[1] == cast->to_size;
    const Index chunk = cast->direct && reads_packed && writes_packed ? *count : CAST_CHUNK;
    Cell given[CAST_CHUNK], made[CAST_CHUNK];
    for (Index start = 0; start < *count; start += chunk) {
        const Index length = Py_MIN(*count - start, chunk);
        char *from = data[0] + start * steps[0], *to = data[1] + start * steps[1];
        if (!reads_packed)
            spread((char *)given, cast->from_size, from, steps[0], length, cast->from_size);
        convert(cast, reads_packed ? from : (char *)given, writes_packed ? to : (char *)made,
                length);
        if (!writes_packed)
            spread(to, steps[1], (char *)made, cast->to_size, length, cast->to_size);
    }
}
