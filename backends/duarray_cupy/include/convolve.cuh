// Direct convolution, which unlike one by FFT is exact for integers and keeps a NaN local.
#pragma once
#include "jobs.cuh"

namespace duarray {

template <class T> T plus(T a, T b) {
    if constexpr (is_bool<T>) return a || b;
    else if constexpr (is_float<T> || is_complex<T>) return a + b;
    else return wrapping_add(a, b);
}

template <class T> T times(T a, T b) {
    if constexpr (is_float<T> || is_complex<T>) return a * b;
    else return wrapping_multiply(a, b);
}

// Elements [start, start + size) of the full convolution. LANES threads share each of them.
template <class T, int LANES> struct convolve {
    using Value = decltype(value_of(T()));
    static constexpr int THREADS = 256, RUN = 128;  // summing in runs keeps rounding errors small

    const T* __restrict__ signal;
    const T* __restrict__ taps;
    T* __restrict__ out;
    long long signal_length, taps_length, start, size;

    void run() const {
        __shared__ Slot exchange[LANES > 1 ? THREADS : 1];
        for (long long i = first_item() / LANES; i < size; i += item_step() / LANES) {
            const long long place = start + i, stop = least(place + 1, taps_length);
            const long long first = place < signal_length ? 0 : place - signal_length + 1;
            Value total = convert<Value>(0);
            for (long long tap = first + threadIdx.x % LANES; tap < stop; tap += RUN * LANES) {
                const T *const forward = taps + tap, *const backward = signal + (place - tap);
                const int count = least(stop - tap, RUN * LANES);
                Value part = convert<Value>(0);
#pragma unroll 4
                for (int k = 0; k < count; k += LANES) {
                    part = plus(part, times(value_of(backward[-k]), value_of(forward[k])));
                }
                total = plus(total, part);
            }
            if constexpr (LANES > 1) {
                total = across_lanes(total, LANES - 1, exchange, [](Value a, Value b) { return plus(a, b); });
            }
            if (threadIdx.x % LANES == 0) store(out[i], total);
        }
    }
};

}
