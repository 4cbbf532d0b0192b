// The positions of a mask's true elements. Each warp counts its stretch, and then lists it.
#pragma once
#include "jobs.cuh"

namespace duarray {

template <class Flag> struct Stretches {
    const Flag* mask;
    long long size, stretch;
    long long* tallies;  // the total, which starts at zero, and then each warp's count
    long long* positions;

    static constexpr int LANES = 32, DEPTH = 16;
    static constexpr unsigned EVERY_LANE = 0xffffffff;

    // Calls `visit(position, flag)` on all lanes together. Loading ahead keeps the bus busy.
    template <class Visit> void sweep(long long warp, Visit visit) const {
        const long long stop = least((warp + 1) * stretch, size);
        for (long long start = warp * stretch; start < stop; start += LANES * DEPTH) {
            const long long first = start + threadIdx.x % LANES;
            bool flags[DEPTH];
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) flags[k] = value_of(mask[least(first + k * LANES, stop - 1)]);
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) visit(first + k * LANES, flags[k] && first + k * LANES < stop);
        }
    }
};

template <class Flag> struct CountTrue : Stretches<Flag> {
    void run() const {
        const long long warp = first_item() / this->LANES;
        if (warp * this->stretch >= this->size) return;
        long long count = 0;
        this->sweep(warp, [&](long long, bool flag) { count += flag; });
        for (int gap = this->LANES / 2; gap; gap /= 2) count += __shfl_down_sync(this->EVERY_LANE, count, gap);
        if (threadIdx.x % this->LANES) return;
        this->tallies[1 + warp] = count;
        atomicAdd((unsigned long long*)this->tallies, (unsigned long long)count);
    }
};

template <class Flag> struct ListTrue : Stretches<Flag> {
    void run() const {
        const long long warp = first_item() / this->LANES;
        if (warp * this->stretch >= this->size) return;
        const unsigned earlier_lanes = (1u << threadIdx.x % this->LANES) - 1;
        long long before = 0;
#pragma unroll 8
        for (long long other = threadIdx.x % this->LANES; other < warp; other += this->LANES) {
            before += this->tallies[1 + other];
        }
        for (int gap = this->LANES / 2; gap; gap /= 2) before += __shfl_xor_sync(this->EVERY_LANE, before, gap);
        long long* next = this->positions + before;
        this->sweep(warp, [&](long long position, bool flag) {
            const unsigned votes = __ballot_sync(this->EVERY_LANE, flag);
            if (flag) next[__popc(votes & earlier_lanes)] = position;
            next += __popc(votes);
        });
    }
};

}
