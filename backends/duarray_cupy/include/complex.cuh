// Complex arithmetic with NumPy's infinities, NaNs and ordering.
#pragma once
#include "arithmetic.cuh"

namespace duarray {

using ::fabs, ::isinf, ::isfinite, ::rint;

template <class T> complex<T> operator+(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> complex<T> operator-(complex<T> a, complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> complex<T> operator-(complex<T> a) { return {-a.re, -a.im}; }
template <class T> complex<T> conjugate(complex<T> a) { return {a.re, -a.im}; }

// NumPy's vector loops fuse these same two products, so on most processors the bits agree.
template <class T> complex<T> operator*(complex<T> a, complex<T> b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

// Smith's method: scaling by the larger part keeps the divisor's square from overflowing.
template <class T> complex<T> operator/(complex<T> a, complex<T> b) {
    if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.im)};
    if (fabs(b.re) >= fabs(b.im)) {
        const T ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
        return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
    }
    const T ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
    return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
}

template <class T> complex<T> reciprocal(complex<T> a) {
    if (fabs(a.im) <= fabs(a.re)) {
        const T ratio = a.im / a.re, divisor = a.re + a.im * ratio;
        return {1 / divisor, -ratio / divisor};
    }
    const T ratio = a.re / a.im, divisor = a.re * ratio + a.im;
    return {ratio / divisor, -1 / divisor};
}

template <class T> bool operator==(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> bool operator!=(complex<T> a, complex<T> b) { return !(a == b); }

// By real part and then by imaginary part; false if any part is NaN.
template <class T> bool operator<(complex<T> a, complex<T> b) {
    return (a.re < b.re && a.im == a.im && b.im == b.im) || (a.re == b.re && a.im < b.im);
}
template <class T> bool operator<=(complex<T> a, complex<T> b) { return a < b || a == b; }
template <class T> bool operator>(complex<T> a, complex<T> b) { return b < a; }
template <class T> bool operator>=(complex<T> a, complex<T> b) { return b <= a; }

template <class T> bool isinf(complex<T> a) { return isinf(a.re) || isinf(a.im); }
template <class T> bool isfinite(complex<T> a) { return isfinite(a.re) && isfinite(a.im); }
template <class T> complex<T> rint(complex<T> a) { return {rint(a.re), rint(a.im)}; }

template <class T> T fabs(complex<T> a) {
    const T x = fabs(a.re), y = fabs(a.im), larger = x > y ? x : y, smaller = x > y ? y : x;
    if (isinf(a)) return infinity<T>();
    const T ratio = smaller == 0 ? smaller : smaller / larger;
    return larger * sqrt(fma(ratio, ratio, T(1)));
}

template <class T> complex<T> sign(complex<T> a) {
    const T size = exact_hypot(a.re, a.im);
    if (size == 0) return {0, 0};
    if (!isinf(size)) return {a.re / size, a.im / size};
    if (!isinf(a.re)) return {0, T(a.im > 0 ? 1 : -1)};
    if (!isinf(a.im)) return {T(a.re > 0 ? 1 : -1), 0};
    return {not_a_number<T>(), not_a_number<T>()};
}

// Here a bound's imaginary part counts only if the real parts are equal, even when it is NaN.
template <class T> complex<T> clip(complex<T> x, complex<T> low, complex<T> high) {
    if (x == x && !(x.re == low.re ? x.im > low.im : x.re > low.re)) x = low;
    if (x == x && !(x.re == high.re ? x.im < high.im : x.re < high.re)) x = high;
    return x;
}

}

#include "complex_functions.cuh"
