// What reductions need: identities, positions of extremes, and meeting across threads and blocks.
#pragma once
#include "arithmetic.cuh"

namespace duarray {

template <class T> T highest() {
    if constexpr (is_float<T>) return T(__int_as_float(0x7f800000));
    else if constexpr (is_bool<T>) return true;
    else return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}

template <class T> T lowest() {
    if constexpr (is_float<T>) return -highest<T>();
    else if constexpr (is_bool<T>) return false;
    else return T(~highest<T>());
}

template <class T> T nan_or(T otherwise) {
    if constexpr (is_float<T>) return T(__int_as_float(0x7fc00000));
    else return otherwise;
}

// A NaN is both the least and the greatest value.
template <class T> bool precedes_min(T a, T b) { return a < b || (a != a && b == b); }
template <class T> bool precedes_max(T a, T b) { return a > b || (a != a && b == b); }

template <class T, class Index> struct Best {
    T value;
    Index position;  // negative until an element has been seen
    Best() : value(), position(-1) {}
    Best(T found, Index at) : value(found), position(at) {}
};

template <class B> B better(B a, B b, bool a_precedes, bool b_precedes) {
    if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
    return a_precedes || (!b_precedes && a.position < b.position) ? a : b;
}

// Room for any accumulator.
struct alignas(16) Slot {
    unsigned words[8];
    template <class T> T& as() { return *(T*)words; }
};

enum class Lane { opposite, lower };

// The value of the lane whose number differs in the bit `distance`, or is lower by that much.
template <Lane which, class T> T from_lane(T value, int distance) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (unsigned& word : words) {
        if constexpr (which == Lane::lower) word = __shfl_up_sync(~0u, word, distance);
        else word = __shfl_xor_sync(~0u, word, distance);
    }
    memcpy(&value, words, sizeof(T));
    return value;
}

// Merges the values of the threads whose numbers differ only in `lane_bits`, for all of them.
template <class T, class Merge> T across_lanes(T value, unsigned lane_bits, Slot* exchange, Merge merge) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        if (lane_bits & distance) {
            const T other = from_lane<Lane::opposite>(value, distance);
            value = threadIdx.x & distance ? merge(other, value) : merge(value, other);
        }
    }
    const unsigned warp_bits = lane_bits & ~31u;
    if (warp_bits) {
        T* const cells = (T*)exchange;
        cells[threadIdx.x] = value;
        __syncthreads();
        const unsigned base = threadIdx.x & ~warp_bits, step = warp_bits & -warp_bits;
        value = cells[base];
        for (unsigned warp = step; warp <= warp_bits; warp += step) value = merge(value, cells[base + warp]);
        __syncthreads();
    }
    return value;
}

// True in the one of so many blocks that comes here last. It leaves their counter at 0.
inline bool is_last_block(unsigned* counter, unsigned blocks) {
    __threadfence();
    __syncthreads();
    const bool last = threadIdx.x == 0 && atomicInc(counter, blocks - 1) == blocks - 1;
    const bool verdict = __syncthreads_or(last);
    __threadfence();
    return verdict;
}

}
