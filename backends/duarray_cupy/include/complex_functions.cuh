// Transcendental functions of complex numbers, with the special values and branch cuts of C99's
// Annex G, which NumPy takes from the C library. Part of complex.cuh.
#pragma once

namespace duarray {

using ::sqrt, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p;
using ::sin, ::cos, ::tan, ::sinh, ::cosh, ::tanh, ::asin, ::acos, ::atan, ::asinh, ::acosh, ::atanh;

template <class T> constexpr T EXP_LIMIT = sizeof(T) == 4 ? 88 : 709;  // exp overflows soon after
template <class T> constexpr T DWARFS_ONE = sizeof(T) == 4 ? 0x1p26 : 0x1p55;

template <class T> complex<T> scaled(complex<T> z, T factor) { return {z.re * factor, z.im * factor}; }
template <class T> T larger_part(complex<T> z) { return fmax(fabs(z.re), fabs(z.im)); }
template <class T> T smaller_part(complex<T> z) { return fmin(fabs(z.re), fabs(z.im)); }

// An odd circular function is its hyperbolic twin with the parts swapped before and after.
template <class T> complex<T> swapped(complex<T> z) { return {z.im, z.re}; }

template <class T> T modulus(complex<T> z) { return exact_hypot(z.re, z.im); }

// An even power of two that brings z away from overflow and from the subnormals.
template <class T> T safe_scale(complex<T> z) {
    const T size = larger_part(z);
    return size > T(0x1p100) ? T(0x1p-4) : size < T(0x1p-100) ? T(0x1p60) : T(1);
}

template <class T> complex<T> sqrt(complex<T> z) {
    if (isinf(z.im)) return {infinity<T>(), z.im};
    if (z.re == 0 && z.im == 0) return {0, z.im};
    const T scale = safe_scale(z), undo = scale < 1 ? T(4) : scale > 1 ? T(0x1p-30) : T(1);
    const T major = sqrt((fabs(z.re * scale) + modulus(scaled(z, scale))) / 2) * undo;
    const T minor = fabs(z.im) / (2 * major);
    return {z.re < 0 ? minor : major, copysign(z.re < 0 ? major : minor, z.im)};
}

template <class T> T log_modulus(complex<T> z) {
    const T x = larger_part(z), y = smaller_part(z), scale = safe_scale(z);
    if (x > T(0.5) && x < 2 && z == z) return log1p(fma(y, y, fma(x, x, T(-1)))) / 2;
    const T undo = T(scale < 1 ? 4 * LN_2 : scale > 1 ? -60 * LN_2 : 0);
    return log(hypot(z.re * scale, z.im * scale)) + undo;
}

template <class T> complex<T> log(complex<T> z) { return {log_modulus(z), atan2(z.im, z.re)}; }
template <class T> complex<T> log2(complex<T> z) { return scaled(log(z), T(LOG2_E)); }
template <class T> complex<T> log10(complex<T> z) { return scaled(log(z), T(LOG10_E)); }

// NumPy rounds 1 + z first, and so loses a small real part. This loses the same.
template <class T> complex<T> log1p(complex<T> z) {
    return {log(exact_hypot(z.re + 1, z.im)), atan2(z.im, z.re + 1)};
}

template <class T> complex<T> on_unit_circle(T angle) {
    complex<T> z;
    sincos(angle, &z.im, &z.re);
    return z;
}

// z * share * exp(x), which may be finite where exp(x) is not.
template <class T> complex<T> times_exp(complex<T> z, T share, T x) {
    for (int step = 0; step < 2 && x > EXP_LIMIT<T>; ++step) {
        z = scaled(z, share * exp(T(EXP_LIMIT<T>)));
        x -= EXP_LIMIT<T>;
        share = 1;
    }
    return scaled(z, share * exp(x));
}

template <class T> complex<T> exp(complex<T> z) {
    if (isinf(z.re) && !isfinite(z.im)) {
        return z.re < 0 ? complex<T>(0, copysign(T(0), z.im)) : complex<T>(z.re, z.im - z.im);
    }
    const complex<T> result = times_exp(on_unit_circle(z.im), T(1), z.re);
    return {result.re, z.im == 0 ? z.im : result.im};
}

template <class T> complex<T> exp2(complex<T> z) { return exp(scaled(z, T(LN_2))); }

template <class T> complex<T> expm1(complex<T> z) {
    const complex<T> turn = on_unit_circle(z.im);
    const T half_sine = sin(z.im / 2);
    return {expm1(z.re) * turn.re - 2 * half_sine * half_sine, exp(z.re) * turn.im};
}

template <class T> complex<T> sinh(complex<T> z) {
    if (z.im == 0) return {sinh(z.re), z.im};
    if (!isfinite(z.im) && (z.re == 0 || isinf(z.re))) return {z.re, z.im - z.im};
    const complex<T> turn = on_unit_circle(z.im);
    if (fabs(z.re) < EXP_LIMIT<T>) return {sinh(z.re) * turn.re, cosh(z.re) * turn.im};
    return times_exp(complex<T>(z.re < 0 ? -turn.re : turn.re, turn.im), T(0.5), fabs(z.re));
}

template <class T> complex<T> cosh(complex<T> z) {
    if (z.im == 0) return {cosh(z.re), z.re == z.re ? copysign(T(0), z.re) * z.im : z.im};
    if (!isfinite(z.im) && z.re == 0) return {z.im - z.im, 0};
    if (!isfinite(z.im) && isinf(z.re)) return {infinity<T>(), z.im - z.im};
    const complex<T> turn = on_unit_circle(z.im);
    if (fabs(z.re) < EXP_LIMIT<T>) return {cosh(z.re) * turn.re, sinh(z.re) * turn.im};
    return times_exp(complex<T>(turn.re, z.re < 0 ? -turn.im : turn.im), T(0.5), fabs(z.re));
}

template <class T> complex<T> tanh(complex<T> z) {
    if (z.im == 0) return {tanh(z.re), z.im};
    if (!isfinite(z.im)) {
        if (isinf(z.re)) return {copysign(T(1), z.re), copysign(T(0), z.im)};
        return {z.re == 0 ? z.re : z.im - z.im, z.im - z.im};
    }
    const complex<T> turn = on_unit_circle(z.im);
    if (fabs(z.re) > 20) return {copysign(T(1), z.re), 4 * turn.re * turn.im * exp(-2 * fabs(z.re))};
    const T rise = sinh(z.re), divisor = rise * rise + turn.re * turn.re;
    return {rise * cosh(z.re) / divisor, turn.re * turn.im / divisor};
}

template <class T> complex<T> sin(complex<T> z) { return swapped(sinh(swapped(z))); }
template <class T> complex<T> cos(complex<T> z) { return cosh(complex<T>(-z.im, z.re)); }
template <class T> complex<T> tan(complex<T> z) { return swapped(tanh(swapped(z))); }

// Kahan's forms, in the roots of 1 - z and 1 + z, do not cancel near the branch points.
template <class T> struct InverseSine {
    T arcsine, arccosine, height;  // two real parts, and the size of the imaginary part of both

    explicit InverseSine(complex<T> z) {
        if (larger_part(z) > DWARFS_ONE<T>) {
            arcsine = atan2(z.re, fabs(z.im));
            arccosine = atan2(fabs(z.im), z.re);
            height = log_modulus(z) + T(LN_2);
            return;
        }
        const complex<T> below = sqrt(complex<T>(1 - z.re, fabs(z.im)));
        const complex<T> above = sqrt(complex<T>(1 + z.re, fabs(z.im)));
        arcsine = z.re == 0 ? z.re : atan2(z.re, below.re * above.re + below.im * above.im);
        arccosine = z.re == 0 ? T(PI / 2) : 2 * atan2(below.re, above.re);
        height = asinh(below.re * above.im + below.im * above.re);
    }
};

template <class T> complex<T> asin(complex<T> z) {
    const InverseSine<T> parts(z);
    return {parts.arcsine, copysign(parts.height, z.im)};
}

template <class T> complex<T> acos(complex<T> z) {
    const InverseSine<T> parts(z);
    return {parts.arccosine, -copysign(parts.height, z.im)};
}

template <class T> complex<T> acosh(complex<T> z) {
    const InverseSine<T> parts(z);
    return {parts.height, copysign(parts.arccosine, z.im)};
}

template <class T> complex<T> atanh(complex<T> z) {
    const T x = fabs(z.re), y = fabs(z.im), right_angle = y == y ? copysign(T(PI / 2), z.im) : y;
    if (isinf(z)) return {copysign(T(0), z.re), right_angle};
    if (z != z) return {x == 0 ? z.re : x + y, x + y};
    if (larger_part(z) > DWARFS_ONE<T>) {
        const T half_size = hypot(x / 2, y / 2);
        return {z.re / half_size / half_size / 4, right_angle};
    }
    const T real = x == 1 && y < 1 / DWARFS_ONE<T>  // the square of y may underflow
        ? (T(LN_2) - log(y)) / 2
        : log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    return {copysign(real, z.re), atan2(2 * z.im, (1 - x) * (1 + x) - y * y) / 2};
}

template <class T> complex<T> asinh(complex<T> z) { return swapped(asin(swapped(z))); }
template <class T> complex<T> atan(complex<T> z) { return swapped(atanh(swapped(z))); }

// The products within NumPy's power round each term, unlike those of its `multiply`.
template <class T> complex<T> unfused_product(complex<T> a, complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Only the direction of an infinite number; otherwise the number with zeros for its NaNs.
template <class T> complex<T> heading(complex<T> z) {
    if (isinf(z)) return {copysign(T(isinf(z.re)), z.re), copysign(T(isinf(z.im)), z.im)};
    return {z.re == z.re ? z.re : 0, z.im == z.im ? z.im : 0};
}

// C's product, which is infinite if a factor or a term is, even beside a NaN.
template <class T> complex<T> infinite_product(complex<T> a, complex<T> b) {
    const complex<T> product = unfused_product(a, b);
    if (product.re == product.re || product.im == product.im) return product;
    if (!(isinf(a) || isinf(b) || isinf(larger_part(a) * larger_part(b)))) return product;
    return scaled(unfused_product(heading(a), heading(b)), infinity<T>());
}

template <class T> complex<T> whole_power(complex<T> base, int count) {
    if (count == 1) return base;
    if (count == 2) return unfused_product(base, base);
    if (count == 3) return unfused_product(base, unfused_product(base, base));
    complex<T> result(1, 0);
    for (unsigned rest = magnitude(count); rest; rest >>= 1) {
        if (rest & 1) result = unfused_product(result, base);
        base = unfused_product(base, base);
    }
    return count < 0 ? complex<T>(1, 0) / result : result;
}

// Called, not inlined: a few copies would take seconds to compile.
template <class T> __noinline__ complex<T> power(complex<T> base, complex<T> exponent) {
    if (exponent.re == 0 && exponent.im == 0) return {1, 0};
    if (base.re == 0 && base.im == 0) {
        const T part = exponent.re > 0 ? T(0) : not_a_number<T>();
        return {part, part};
    }
    if (exponent.im == 0 && fabs(exponent.re) < 100 && exponent.re == rint(exponent.re)) {
        return whole_power(base, int(exponent.re));
    }
    return exp(infinite_product(exponent, log(base)));
}

}
