// Histograms of integers that lie in [0, bins).
#pragma once
#include "jobs.cuh"

namespace duarray {

// Each block counts in shared memory, with `copies` counters to a bin so that the lanes of a warp
// do not collide. With no copies there are too many bins for that, and counts go straight out.
template <class T> struct count_values {
    static constexpr int CELLS = 12288, WIDTH = 16 / sizeof(T);

    const T* __restrict__ in;
    unsigned long long* counts;
    long long size, bins, copies;

    template <class Count> void for_each_value(Count count) const {
        const long long head = least((long long)(-(unsigned long long)in % 16 / sizeof(T)), size);
        const long long packs = (size - head) / WIDTH, tail = head + packs * WIDTH;
        const long long first = first_item(), step = item_step();
#pragma unroll 2
        for (long long i = first; i < packs; i += step) {
            const uint4 words = __ldg((const uint4*)(in + head) + i);
            T values[WIDTH];
            memcpy(values, &words, 16);
#pragma unroll
            for (T value : values) count(value_of(value));
        }
        if (first < head) count(value_of(in[first]));
        if (tail + first < size) count(value_of(in[tail + first]));
    }

    void run() const {
        if (!copies) {
            for_each_value([&](long long bin) { atomicAdd(counts + bin, 1ull); });
            return;
        }
        __shared__ unsigned cells[CELLS];
        const int stride = copies, used = bins * copies;
        for (int cell = threadIdx.x; cell < used; cell += blockDim.x) cells[cell] = 0;
        __syncthreads();
        unsigned* const own = cells + (threadIdx.x & (stride - 1));
        for_each_value([&](int bin) { atomicAdd(own + bin * stride, 1u); });
        __syncthreads();
        for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) {
            unsigned long long total = 0;
            for (int k = 0; k < stride; ++k) total += cells[bin * stride + ((bin + k) & (stride - 1))];
            if (total) atomicAdd(counts + bin, total);
        }
    }
};

// Each warp sums weights into bins of its own, and lanes with equal keys take turns. Atomics would
// be simpler, but their order varies. `partials` has a row for each bin and a column for each block.
template <class Key> struct sum_in_warps {
    static constexpr int CELLS = 6144, AHEAD = 4;

    const Key* __restrict__ keys;
    const double* __restrict__ weights;
    double* __restrict__ partials;
    long long size, bins;

    void run() const {
        __shared__ double cells[CELLS];
        const int width = bins, warps = blockDim.x / 32, lane = threadIdx.x % 32;
        for (int cell = threadIdx.x; cell < warps * width; cell += blockDim.x) cells[cell] = 0;
        __syncthreads();
        double* const own = cells + threadIdx.x / 32 * width;
        for (long long start = (first_item() - lane) * AHEAD; start < size; start += item_step() * AHEAD) {
            int key[AHEAD];
            double weight[AHEAD];
#pragma unroll
            for (int k = 0; k < AHEAD; ++k) {
                const long long i = start + 32 * k + lane;
                key[k] = i < size ? keys[i] : 0, weight[k] = i < size ? weights[i] : 0;
            }
#pragma unroll
            for (int k = 0; k < AHEAD; ++k) {
                unsigned earlier = (1u << lane) - 1;  // narrowed to the lanes with the same key
                for (int bit = 1; bit < width; bit *= 2) {
                    const unsigned have_it = __ballot_sync(~0u, key[k] & bit);
                    earlier &= key[k] & bit ? have_it : ~have_it;
                }
                for (int wait = __popc(earlier); __any_sync(~0u, wait >= 0); --wait) {
                    if (!wait) own[key[k]] += weight[k];
                    __syncwarp();
                }
            }
        }
        __syncthreads();
        for (int bin = threadIdx.x; bin < width; bin += blockDim.x) {
            double total = 0;
            for (int warp = 0; warp < warps; ++warp) total += cells[warp * width + bin];
            partials[(long long)bin * gridDim.x + blockIdx.x] = total;
        }
    }
};

// A warp to each row.
template <class T> struct sum_rows {
    const T* __restrict__ in;
    T* __restrict__ sums;
    long long rows, length;

    void run() const {
        for (long long row = first_item() / 32; row < rows; row += item_step() / 32) {
            T total = 0;
#pragma unroll 8
            for (long long i = threadIdx.x % 32; i < length; i += 32) total += in[row * length + i];
            total = across_lanes(total, 31, nullptr, [](T a, T b) { return a + b; });
            if (threadIdx.x % 32 == 0) sums[row] = total;
        }
    }
};

// For more bins than that: sums the weights of each run of equal keys.
//
// A thread finishes the runs that lie inside its chunk. The first and the last may go on in other
// chunks, so it passes them to the next round. `order` sorts the first round's keys.
template <class Key> struct sum_runs {
    const Key* __restrict__ keys;
    const double* __restrict__ weights;
    const long long* __restrict__ order;
    double* __restrict__ sums;
    Key* __restrict__ next_keys;
    double* __restrict__ next_weights;
    long long size, chunk;

    void run() const {
        for (long long piece = first_item(); piece * chunk < size; piece += item_step()) {
            const long long start = piece * chunk, stop = least(start + chunk, size);
            const Key first = keys[order ? order[start] : start];
            Key current = first;
            double total = 0, first_total = 0;
#pragma unroll 4
            for (long long i = start; i < stop; ++i) {
                const long long at = order ? order[i] : i;
                const Key key = keys[at];
                if (key != current) {
                    if (next_keys && current == first) first_total = total;
                    else sums[current] = total;
                    current = key, total = 0;
                }
                total += weights[at];
            }
            if (next_keys) {
                next_keys[2 * piece] = first, next_weights[2 * piece] = first_total;
                next_keys[2 * piece + 1] = current, next_weights[2 * piece + 1] = total;
            } else {
                sums[current] = total;
            }
        }
    }
};

}
