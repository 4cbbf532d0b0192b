// Sorts many short rows of integer keys, each within one block's shared memory.
#pragma once
#include "jobs.cuh"

namespace duarray {

// A bitonic network over rows that are padded to 2^`bits` places. Ties go by the original place,
// which makes it stable and keeps the padding last. Writes `sorted` or `order`, whichever is set.
template <class Key, int TILE> struct sort_rows {
    const Key* __restrict__ in;
    Key* __restrict__ sorted;
    long long* __restrict__ order;
    long long rows, length, bits;

    void run() const {
        __shared__ Key keys[TILE];
        __shared__ unsigned short places[TILE];
        const int shift = bits, width = 1 << shift, rows_in_tile = TILE >> shift;
        for (long long top = (long long)blockIdx.x * rows_in_tile; top < rows; top += (long long)gridDim.x * rows_in_tile) {
            for (int cell = threadIdx.x; cell < TILE; cell += blockDim.x) {
                const long long row = top + (cell >> shift);
                const int place = cell & (width - 1);
                keys[cell] = row < rows && place < length ? in[row * length + place] : highest<Key>();
                places[cell] = place;
            }
            __syncthreads();
            for (int run = 2; run <= width; run *= 2) {
                for (int gap = run / 2; gap; gap /= 2) {
                    // A merge begins by comparing mirrored places, so that every run ascends.
                    const int partner = 2 * gap == run ? run - 1 : gap;
                    for (int pair = threadIdx.x; pair < TILE / 2; pair += blockDim.x) {
                        const int low = 2 * pair - (pair & (gap - 1)), high = low ^ partner;
                        const Key a = keys[low], b = keys[high];
                        if (order) {
                            const unsigned short from_a = places[low], from_b = places[high];
                            if (b < a || (b == a && from_b < from_a)) places[low] = from_b, places[high] = from_a;
                        }
                        if (b < a) keys[low] = b, keys[high] = a;
                    }
                    __syncthreads();
                }
            }
            for (int cell = threadIdx.x; cell < TILE; cell += blockDim.x) {
                const long long row = top + (cell >> shift);
                const int place = cell & (width - 1);
                if (row >= rows || place >= length) continue;
                if (order) order[row * length + place] = places[cell];
                else sorted[row * length + place] = keys[cell];
            }
            __syncthreads();
        }
    }
};

}
