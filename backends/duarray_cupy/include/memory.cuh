// Element types, conversions, index arithmetic, and wide loads and stores.
#pragma once

namespace duarray {

// NumPy counts any non-zero byte as true, and computes float16 in float. These two types exist
// only in memory; registers hold a bool, or a float that has already been rounded.
struct boolean { unsigned char byte; };
struct half { unsigned short bits; };

template <class T> struct alignas(2 * sizeof(T)) complex {
    T re, im;
    complex() = default;
    complex(T real, T imaginary) : re(real), im(imaginary) {}
};

#ifdef __CUDACC__
inline half to_half(float x) { half h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h.bits) : "f"(x)); return h; }
inline half to_half(double x) { half h; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(h.bits) : "d"(x)); return h; }
inline float value_of(half h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h.bits)); return x; }
#else
// The tests run kernels through a host compiler too.
template <class T> half to_half(T x) { return {__builtin_bit_cast(unsigned short, (_Float16)x)}; }
inline float value_of(half h) { return __builtin_bit_cast(_Float16, h.bits); }
#endif

template <class T> float round_to_half(T x) { return value_of(to_half(x)); }

inline bool value_of(boolean b) { return b.byte != 0; }
template <class T> T value_of(T x) { return x; }

inline void store(boolean& cell, bool x) { cell.byte = x; }
inline void store(half& cell, float x) { cell = to_half(x); }
template <class T> void store(T& cell, T x) { cell = x; }

template <class T> constexpr bool is_float = false;
template <> constexpr bool is_float<float> = true;
template <> constexpr bool is_float<double> = true;
template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<complex<T>> = true;
template <class T> constexpr bool is_bool = false;
template <> constexpr bool is_bool<bool> = true;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <class To, class From> To convert(From x) {
    if constexpr (is_complex<To> && is_complex<From>) return To(x.re, x.im);
    else if constexpr (is_complex<To>) return To(x, 0);
    else if constexpr (is_complex<From> && is_bool<To>) return x.re != 0 || x.im != 0;
    else if constexpr (is_complex<From>) return convert<To>(x.re);
    else if constexpr (!is_float<From> || is_float<To> || is_bool<To>) return To(x);
    // A GPU would saturate. NumPy promises nothing out of range, but programs see it wrap.
    else if constexpr (sizeof(To) < 4) return To((int)x);
    else if constexpr (is_signed<To>) return To(x);
    else if constexpr (sizeof(To) == 4) return To((long long)x);
    else return x < 0 ? To((long long)x) : To(x);
}

template <class A, class B> A least(A a, B b) { return a < (A)b ? a : (A)b; }

// n / d for n below 2^31, by the multiplier and shift that the host worked out for d.
inline int quotient(unsigned n, unsigned magic, unsigned shift) { return (__umulhi(n, magic) + n) >> shift; }

inline bool within(int i, int start, int width) { return unsigned(i - start) < unsigned(width); }
inline bool within(long long i, long long start, long long width) { return i >= start && i < start + width; }

// Indices were checked when the statement ran. The clamp is for the lanes past a batch's end.
template <class Index> Index wrapped(long long index, Index extent) {
    const Index i = index < 0 ? index + extent : index;
    return within(i, Index(0), extent) ? i : 0;
}

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T item[N]; };

// An aligned pack never leaves its allocation, even where the array ends inside it.
template <int N, class V, class T> void load_pack(V* values, const T* from) {
    const Pack<T, N> pack = *(const Pack<T, N>*)from;
#pragma unroll
    for (int k = 0; k < N; ++k) values[k] = value_of(pack.item[k]);
}

template <int N, class V, class T, class Index> void store_pack(T* to, const V* values, Index room) {
    if (room >= N) {
        Pack<T, N> pack;
#pragma unroll
        for (int k = 0; k < N; ++k) store(pack.item[k], values[k]);
        *(Pack<T, N>*)to = pack;
    } else {
#pragma unroll
        for (int k = 0; k < N; ++k) if (k < room) store(to[k], values[k]);
    }
}

}
