// Complex arithmetic with NumPy's infinities, NaNs and ordering.
#pragma once
#include "arithmetic.cuh"

namespace duarray {

using ::fabs, ::isinf, ::isfinite;

template <class T> complex<T> operator+(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> complex<T> operator-(complex<T> a, complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> complex<T> operator-(complex<T> a) { return {-a.re, -a.im}; }
template <class T> complex<T> conjugate(complex<T> a) { return {a.re, -a.im}; }

template <class T> complex<T> operator*(complex<T> a, complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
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

template <class T> bool operator==(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> bool operator!=(complex<T> a, complex<T> b) { return !(a == b); }

// By real part and then by imaginary part; false if any part is NaN.
template <class T> bool operator<(complex<T> a, complex<T> b) {
    return (a.re < b.re && a.im == a.im && b.im == b.im) || (a.re == b.re && a.im < b.im);
}
template <class T> bool operator<=(complex<T> a, complex<T> b) { return a < b || a == b; }
template <class T> bool operator>(complex<T> a, complex<T> b) { return b < a; }
template <class T> bool operator>=(complex<T> a, complex<T> b) { return b <= a; }

template <class T> T fabs(complex<T> a) { return hypot(a.re, a.im); }
template <class T> bool isinf(complex<T> a) { return isinf(a.re) || isinf(a.im); }
template <class T> bool isfinite(complex<T> a) { return isfinite(a.re) && isfinite(a.im); }

}
