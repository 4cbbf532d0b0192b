// NumPy's arithmetic on integers and real floats, where C++ differs or has nothing.
#pragma once
#include "memory.cuh"

namespace duarray {

// Signed overflow is undefined in C++, and small types are promoted to a signed int.
template <class T, bool wide = (sizeof(T) > 4)> struct Unsigned { using type = unsigned; };
template <class T> struct Unsigned<T, true> { using type = unsigned long long; };
template <class T> typename Unsigned<T>::type bits_of(T x) { return x; }

template <class T> T wrapping_add(T a, T b) { return T(bits_of(a) + bits_of(b)); }
template <class T> T wrapping_subtract(T a, T b) { return T(bits_of(a) - bits_of(b)); }
template <class T> T wrapping_multiply(T a, T b) { return T(bits_of(a) * bits_of(b)); }
template <class T> T wrapping_negate(T a) { return T(0 - bits_of(a)); }

// -1, 0 or 1, also for an int64 beside a uint64.
template <class A, class B> int order(A a, B b) {
    if constexpr (is_signed<A> && !is_signed<B>) return a < 0 ? -1 : order(B(a), b);
    else if constexpr (!is_signed<A> && is_signed<B>) return b < 0 ? 1 : order(a, A(b));
    else return a < b ? -1 : a != b;
}

template <class T> T sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x == 0 ? T(0) : x; }

template <class T> T clip(T x, T low, T high) {
    const T raised = (x >= low || x != x) ? x : low;
    return (raised <= high || raised != raised) ? raised : high;
}

template <class T> T shift_left(T x, T count) {
    return (unsigned long long)count < 8 * sizeof(T) ? T(bits_of(x) << count) : T(0);
}

template <class T> T shift_right(T x, T count) {
    return (unsigned long long)count < 8 * sizeof(T) ? T(x >> count) : x < 0 ? T(-1) : T(0);
}

// 1 in place of the divisors that C++ leaves undefined. With a branch around the division instead,
// NVRTC 13 never finishes some kernels that divide by several scalars.
template <class T> T defined_divisor(T b) { return T(b + (b == 0) + 2 * (is_signed<T> & (b == T(-1)))); }

template <class T> T truncated_remainder(T a, T b) { return T(a % defined_divisor(b)); }

// Called, not inlined: a copy of fmod for each element of a batch would take seconds to compile.
template <class T> __noinline__ T long_remainder(T a, T b) { return fmod(a, b); }

template <class T> T float_remainder(T a, T b) { return fabs(a) < fabs(b) ? a : long_remainder(a, b); }

template <class T> T floor_remainder(T a, T b) {
    if constexpr (is_float<T>) {
        const T rest = float_remainder(a, b);
        if (rest == 0) return copysign(T(0), b);
        return (rest < 0) != (b < 0) ? rest + b : rest;
    } else {
        const T rest = truncated_remainder(a, b);
        return (rest != 0) & ((rest < 0) != (b < 0)) ? T(rest + b) : rest;
    }
}

template <class T> T floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0) return a / b;
        // The exact remainder keeps this consistent with `%`; floor(a / b) would not be.
        const T rest = float_remainder(a, b);
        T whole = (a - rest) / b;
        if (rest != 0 && (rest < 0) != (b < 0)) whole -= 1;
        if (whole == 0) return copysign(T(0), a / b);
        const T below = floor(whole);
        return whole - below > T(0.5) ? below + 1 : below;
    } else {
        const T by = defined_divisor(b), whole = T(a / by - ((a % by != 0) & ((a < 0) != (by < 0))));
        return wrapping_multiply(whole, by == b ? T(1) : b);  // 0 for b = 0, and -a for b = -1
    }
}

template <class T> typename Unsigned<T>::type magnitude(T x) { return x < 0 ? 0 - bits_of(x) : bits_of(x); }

template <class T> T gcd(T x, T y) {
    auto a = magnitude(x), b = magnitude(y);
    while (a != 0) {
        const auto rest = b % a;
        b = a;
        a = rest;
    }
    return T(b);
}

template <class T> T lcm(T x, T y) {
    return x == 0 || y == 0 ? T(0) : T(magnitude(x) / magnitude(gcd(x, y)) * magnitude(y));
}

// NumPy converts 1.0 / x. For zero that is out of range, and this is what x86 makes of it.
template <class T> T integer_reciprocal(T x) {
    if (x == 0) return is_signed<T> && sizeof(T) >= 4 ? T(1ull << (8 * sizeof(T) - 1)) : T(0);
    return magnitude(x) == 1 ? x : T(0);
}

// Negative exponents were refused when the statement ran.
template <class T> T integer_power(T base, T exponent) {
    T result = 1;
    for (auto rest = bits_of(exponent); rest; rest >>= 1) {
        if (rest & 1) result = wrapping_multiply(result, base);
        base = wrapping_multiply(base, base);
    }
    return result;
}

// Called, not inlined: a copy for each element of a batch would take seconds to compile.
template <class T> __noinline__ T any_power(T x, T exponent) {
    // CUDA's pow may be an ulp off even where the result is exact, as 10.0 ** 2 is.
    if (x == 2) return exp2(exponent);
    const T result = pow(x, exponent);
    const bool fits = fabs(result) < T(0x1p62) && fabs(result) > T(0x1p-62);
    if (fits && exponent == rint(exponent) && fabs(exponent) <= 64 && x == rint(x) && fabs(x) < T(0x1p62)) {
        const long long whole = integer_power((long long)x, (long long)fabs(exponent));
        return exponent < 0 ? T(1.0 / whole) : T(whole);
    }
    return result;
}

// The exponents that programs use most, at a fraction of pow's cost and within its error bound.
template <class T> T power(T x, T exponent) {
    const T size = fabs(x);
    if (size > T(1e-9) && size < T(1e9)) {
        if (exponent == 1) return x;
        if (exponent == 2) return x * x;
        if (exponent == 3) return x * x * x;
        if (exponent == 4) return (x * x) * (x * x);
        if (exponent == -2) return 1 / (x * x);
        if (exponent == T(0.5)) return sqrt(x);
        if (exponent == T(-0.5)) return 1 / sqrt(x);
        if (exponent == T(1.5)) return x * sqrt(x);
        if (exponent == T(-1.5)) return 1 / (x * sqrt(x));
    }
    return any_power(x, exponent);
}

constexpr double PI = 3.141592653589793, LN_2 = 0.6931471805599453;
constexpr double LOG2_E = 1.4426950408889634, LOG10_E = 0.4342944819032518;

template <class T> T infinity() { return T(__int_as_float(0x7f800000)); }
template <class T> T not_a_number() { return T(__int_as_float(0x7fc00000)); }

template <class T> T radians(T x) { return x * (T(PI) / 180); }
template <class T> T degrees(T x) { return x * (180 / T(PI)); }

// Equal operands are set apart because two infinities have no difference.
template <class T> T logaddexp(T a, T b) {
    return a == b ? a + T(LN_2) : (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

template <class T> T logaddexp2(T a, T b) {
    return a == b ? a + 1 : (a > b ? a : b) + T(LOG2_E) * log1p(exp2(-fabs(a - b)));
}

// Programs truncate these to count bits and digits, so a whole result must be exactly whole.
// CUDA's are not, for log2 in double and for the other two in float.
template <class T> bool is_nearly_whole(T x) { return fabs(x - rint(x)) <= fabs(x) * T(1e-6); }

template <class T> T exact_log2(T x) {
    int exponent;
    return frexp(x, &exponent) == T(0.5) ? T(exponent - 1) : log2(x);
}

template <class T> T exact_log10(T x) {
    const T result = log10(x);
    return sizeof(T) == 4 && is_nearly_whole(result) ? T(log10(double(x))) : result;
}

template <class T> T exact_cbrt(T x) {
    const T result = cbrt(x);
    return sizeof(T) == 4 && is_nearly_whole(result) ? T(cbrt(double(x))) : result;
}

// CUDA's hypot misses whole results, and overflows beside the largest double. At moderate sizes,
// a Newton step on the exact residual rounds it correctly.
template <class T> T exact_hypot(T a, T b) {
    const T x = fabs(a) > fabs(b) ? fabs(a) : fabs(b), y = fabs(a) > fabs(b) ? fabs(b) : fabs(a);
    if (y < x * T(0x1p-27)) return x;
    const T size = hypot(x, y), x2 = x * x, size2 = size * size;
    if (!(size > T(1e-9) && size < T(1e18))) return size;
    return size + (fma(y, y, x2 - size2) + (fma(x, x, -x2) - fma(size, size, -size2))) / (2 * size);
}

template <class T> T fractional_part(T x) { return copysign(isinf(x) ? T(0) : x - trunc(x), x); }

template <class T> T mantissa_of(T x) {
    int exponent;
    return frexp(x, &exponent);
}

template <class T> int exponent_of(T x) {
    int exponent = 0;
    if (isfinite(x)) frexp(x, &exponent);
    return exponent;
}

// Past this count every float has become zero or infinite, and an int64 would not fit `ldexp`.
template <class T, class Count> T times_power_of_two(T x, Count count) {
    return ldexp(x, int(clip(count, Count(-4096), Count(4096))));
}

// The step away from zero, or up from either zero. It is NaN for an infinity.
template <class T> T spacing(T x) { return nextafter(x, x < 0 ? -infinity<T>() : infinity<T>()) - x; }

// The two operands differ.
template <class T> T next_half(T x, T towards) {
    if (x != x || towards != towards) return x + towards;
    if (x == 0) return copysign(T(0x1p-24), towards);
    half next = to_half(x);
    next.bits += (x < towards) == (x > 0) ? 1 : -1;
    return value_of(next);
}

// Unlike the wider types, float16 always steps upwards.
template <class T> T half_spacing(T x) { return isinf(x) ? x - x : next_half(x, T(65536)) - x; }

}
