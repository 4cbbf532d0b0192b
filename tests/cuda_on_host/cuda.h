// What NVRTC gives a kernel, for a host compiler. It includes nothing, which keeps compiles quick.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct Dimensions { unsigned x, y, z; };

// These live in blocks.cpp.
extern "C" {
extern Dimensions threadIdx, blockIdx, blockDim, gridDim;
int __syncthreads_or(int vote);
unsigned long long exchange_in_warp(unsigned long long value, unsigned lane);
void* memcpy(void* to, const void* from, decltype(sizeof 0) bytes) noexcept;
}

inline void __syncthreads() { __syncthreads_or(0); }
inline void __threadfence() {}

template <class T> T __shfl_up_sync(unsigned, T value, int distance);  // only scans call it
template <class T> T __shfl_xor_sync(unsigned, T value, int distance) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = exchange_in_warp(bits, (threadIdx.x ^ distance) % 32);
    memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned atomicInc(unsigned* counter, unsigned limit) {
    const unsigned old = *counter;
    *counter = old >= limit ? 0 : old + 1;
    return old;
}

template <class T> T __ldg(const T* from) { return *from; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
template <class T, class U> T atomicAdd(T* at, U more) { return __atomic_fetch_add(at, more, __ATOMIC_RELAXED); }
inline int atomicCAS(int* at, int expected, int value) { return __sync_val_compare_and_swap(at, expected, value); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

#define OVERLOAD(name, parameters, arguments)                                                \
    namespace floats { using T = float; inline T name parameters { return __builtin_##name##f arguments; } } \
    namespace doubles { using T = double; inline T name parameters { return __builtin_##name arguments; } }  \
    using floats::name, doubles::name;
#define UNARY(name) OVERLOAD(name, (T x), (x))
#define BINARY(name) OVERLOAD(name, (T x, T y), (x, y))
#define PREDICATE(name)                                        \
    inline bool name(float x) { return __builtin_##name(x); } \
    inline bool name(double x) { return __builtin_##name(x); }

UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt) UNARY(cbrt)
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(tgamma) UNARY(lgamma)
BINARY(fmod) BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(nextafter)
BINARY(fmin) BINARY(fmax)
OVERLOAD(fma, (T x, T y, T z), (x, y, z))
OVERLOAD(ldexp, (T x, int count), (x, count))
OVERLOAD(frexp, (T x, int* exponent), (x, exponent))
PREDICATE(isnan) PREDICATE(isinf) PREDICATE(isfinite) PREDICATE(signbit)

template <class T> void sincos(T angle, T* sine, T* cosine) {
    *sine = sin(angle);
    *cosine = cos(angle);
}

// Calls a kernel, given a pointer to each argument. Braces read them from left to right.
class Arguments {
    void** place;

    template <class T> T next() {
        T value;
        memcpy(&value, *place++, sizeof value);
        return value;
    }

    struct Call {
        template <class... T> Call(void (*kernel)(T...), T... values) { kernel(values...); }
    };

public:
    explicit Arguments(void** places) : place(places) {}
    template <class... T> void pass_to(void (*kernel)(T...)) { Call{kernel, next<T>()...}; }
};
