// Running totals. The order of operations depends only on the shape, so the bits never vary.
//
// A long axis is cut into chunks and passed over twice: first with `totals` set, for each chunk's
// own total, and then with the running totals of those as `carries`.
#pragma once
#include "jobs.cuh"

namespace duarray {

template <class Out, class Total> void store_total(Out& cell, Total total) {
    store(cell, convert<decltype(value_of(cell))>(total));
}

template <class In, class Out, class Total> struct Scan {
    const In* __restrict__ in;
    Out* __restrict__ out;
    Total* totals;
    const Total* carries;
    long long outer, length, inner, chunk, chunks;
};

// Each thread walks one chunk. Neighbouring threads have neighbouring columns.
template <class In, class Out, class Total, class Merge> struct scan_columns : Scan<In, Out, Total> {
    void run() const {
        const auto [in, out, totals, carries, outer, length, inner, chunk, chunks] = (Scan<In, Out, Total>)*this;
        constexpr int AHEAD = 8;
        for (long long job = first_item(); job < outer * chunks * inner; job += item_step()) {
            const long long piece = job / inner % chunks, row = job / inner / chunks;
            const long long count = least(chunk, length - piece * chunk);
            const long long start = (row * length + piece * chunk) * inner + job % inner;
            const bool carried = carries && piece;
            Total total = carried ? carries[job - inner] : Total();
            for (long long done = 0; done < count; done += AHEAD) {
                In values[AHEAD];
#pragma unroll
                for (int k = 0; k < AHEAD; ++k) values[k] = in[start + least(done + k, count - 1) * inner];
#pragma unroll
                for (int k = 0; k < AHEAD; ++k) {
                    if (done + k >= count) break;
                    const Total value = convert<Total>(value_of(values[k]));
                    total = carried || done + k ? Merge()(total, value) : value;
                    if (out) store_total(out[start + (done + k) * inner], total);
                }
            }
            if (totals) totals[job] = total;
        }
    }
};

// Each block stages `chunk` whole rows in shared memory, where a thread walks each of them.
template <class In, class Out, class Total, class Merge> struct scan_short_rows : Scan<In, Out, Total> {
    static constexpr int BYTES = 24576;

    void run() const {
        const auto [in, out, totals, carries, outer, length, inner, chunk, chunks] = (Scan<In, Out, Total>)*this;
        __shared__ Total tile[BYTES / sizeof(Total)];
        const unsigned width = length, padding = ~width & 1;  // an odd stride avoids bank conflicts
        for (long long top = blockIdx.x * chunk; top < outer; top += gridDim.x * chunk) {
            const unsigned rows = least(chunk, outer - top), cells = rows * width;
#pragma unroll 4
            for (unsigned cell = threadIdx.x; cell < cells; cell += blockDim.x) {
                tile[cell + cell / width * padding] = convert<Total>(value_of(in[top * length + cell]));
            }
            __syncthreads();
            for (unsigned row = threadIdx.x; row < rows; row += blockDim.x) {
                Total* const own = tile + row * (width + padding);
                Total total = own[0];
#pragma unroll 8
                for (unsigned k = 1; k < width; ++k) own[k] = total = Merge()(total, own[k]);
            }
            __syncthreads();
#pragma unroll 4
            for (unsigned cell = threadIdx.x; cell < cells; cell += blockDim.x) {
                store_total(out[top * length + cell], tile[cell + cell / width * padding]);
            }
            __syncthreads();
        }
    }
};

// Each block walks one chunk of a contiguous row, a tile at a time. Chunks are whole tiles.
template <class In, class Out, class Total, class Merge> struct scan_rows : Scan<In, Out, Total> {
    static constexpr int THREADS = 256, ITEMS = 8, TILE = THREADS * ITEMS;

    static int padded(int place) { return place + place / ITEMS; }  // avoids bank conflicts

    void run() const {
        const auto [in, out, totals, carries, outer, length, inner, chunk, chunks] = (Scan<In, Out, Total>)*this;
        __shared__ Total tile[TILE + THREADS], warps[THREADS / 32];
        const Merge merge;
        const int thread = threadIdx.x, lane = thread % 32, warp = thread / 32;
        Total* const own = tile + padded(thread * ITEMS);
        for (long long job = blockIdx.x; job < outer * chunks; job += gridDim.x) {
            const long long piece = job % chunks, start = job / chunks * length + piece * chunk;
            const long long count = least(chunk, length - piece * chunk);
            bool carried = carries && piece;
            Total carry = carried ? carries[job - 1] : Total();
            for (long long done = 0; done < count; done += TILE) {
                // Places past the end repeat the last element, and nothing that is kept uses them.
                const int last = least(count - done, TILE) - 1;
#pragma unroll
                for (int k = 0; k < ITEMS; ++k) {
                    const int place = k * THREADS + thread;
                    tile[padded(place)] = convert<Total>(value_of(in[start + done + least(place, last)]));
                }
                __syncthreads();
                Total values[ITEMS];
#pragma unroll
                for (int k = 0; k < ITEMS; ++k) values[k] = k ? merge(values[k - 1], own[k]) : own[0];
                Total through = values[ITEMS - 1];
#pragma unroll
                for (int distance = 1; distance < 32; distance *= 2) {
                    const Total lower = from_lane<Lane::lower>(through, distance);
                    if (lane >= distance) through = merge(lower, through);
                }
                if (lane == 31) warps[warp] = through;
                const Total lower_lanes = from_lane<Lane::lower>(through, 1);
                __syncthreads();
                Total before = carry;
                const bool is_first = !carried && !thread, warp_is_first = !carried && !warp;
#pragma unroll
                for (int other = 0; other < THREADS / 32; ++other) {
                    if (other == warp) before = carry;
                    carry = carried || other ? merge(carry, warps[other]) : warps[0];
                }
                carried = true;
                if (out) {
                    if (lane) before = warp_is_first ? lower_lanes : merge(before, lower_lanes);
#pragma unroll
                    for (int k = 0; k < ITEMS; ++k) own[k] = is_first ? values[k] : merge(before, values[k]);
                    __syncthreads();
#pragma unroll
                    for (int k = 0; k < ITEMS; ++k) {
                        const int place = k * THREADS + thread;
                        if (place <= last) store_total(out[start + done + place], tile[padded(place)]);
                    }
                }
                __syncthreads();
            }
            if (totals && !thread) totals[job] = carry;
        }
    }
};

}
