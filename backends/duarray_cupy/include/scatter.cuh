// Writes through an index array, with the same result on every run.
#pragma once
#include "jobs.cuh"

namespace duarray {

// A strided array, read in C order. The fastest axis comes first, and strides count elements.
struct StridedAxes {
    static constexpr int MAX_RANK = 8;
    long long rank, extent[MAX_RANK], stride[MAX_RANK];

    long long offset(long long item) const {
        long long total = 0;
#pragma unroll
        for (int axis = 0; axis < MAX_RANK; ++axis) {
            if (axis + 1 == rank) return total + item * stride[axis];
            const long long rest = item / extent[axis];
            total += (item - rest * extent[axis]) * stride[axis];
            item = rest;
        }
        return total;
    }
};

// `count` positions among `slots`. A negative one counts back from the end.
struct Places {
    const long long* given;
    long long count, slots;

    long long operator[](long long i) const { return given[i] < 0 ? given[i] + slots : given[i]; }
};

// Row i of `values` belongs at row places[i] of `target`.
template <class Cell, class Value> struct ScatteredRows {
    Cell* target;
    const Value* values;
    long long width, value_stride;
    StridedAxes slot_axes, column_axes, value_column_axes;

    Cell& cell(long long place, long long column) const {
        return target[slot_axes.offset(place) + column_axes.offset(column)];
    }
    const Value* values_in(long long column) const { return values + value_column_axes.offset(column); }
    Value value(long long i, long long column) const { return values_in(column)[i * value_stride]; }

    template <class Visit> void each(long long count, Visit visit) const {
        for (long long item = first_item(); item < count * width; item += item_step()) {
            visit(item / width, item % width);
        }
    }
};

// A claim is 1 + the last i that names a place. With fewer claims than slots, places are hashed.
template <class Claim> struct ClaimPlaces {
    Places places;
    Claim* claims;
    long long capacity;

    bool is_hashed() const { return capacity < places.slots; }
    bool is_on(Claim claim, long long place) const { return !is_hashed() || places[claim - 1] == place; }
    long long next(long long probe) const { return probe + 1 < capacity ? probe + 1 : 0; }
    long long first_probe(long long place) const {
        return is_hashed() ? __umul64hi(place * 0x9e3779b97f4a7c15ull, capacity) : place;
    }

    void run() const {
        // Later indices go first, so that most of the earlier ones need only read.
        for (long long i = places.count - 1 - first_item(); i >= 0; i -= item_step()) {
            const long long place = places[i];
            const Claim mine = i + 1;
            for (long long probe = first_probe(place);; probe = next(probe)) {
                Claim seen = *(volatile Claim*)(claims + probe);
                if (!seen && !(seen = atomicCAS(claims + probe, Claim(0), mine))) break;
                if (!is_on(seen, place)) continue;
                if (seen < mine) atomicMax(claims + probe, mine);
                break;
            }
        }
    }

    bool is_last(long long i, long long place) const {
        long long probe = first_probe(place);
        while (!is_on(claims[probe], place)) probe = next(probe);
        return claims[probe] == i + 1;
    }
};

// Without claims, any of the rows that share a place may win.
template <class Bits, class Claim> struct Scatter {
    ScatteredRows<Bits, Bits> rows;
    ClaimPlaces<Claim> claimed;

    void run() const {
        rows.each(claimed.places.count, [&](long long i, long long column) {
            const long long place = claimed.places[i];
            if (!claimed.claims || claimed.is_last(i, place)) rows.cell(place, column) = rows.value(i, column);
        });
    }
};

template <class Bits> struct ScatterAdd {
    ScatteredRows<Bits, Bits> rows;
    Places places;

    void run() const {
        rows.each(places.count, [&](long long i, long long column) {
            atomicAdd(&rows.cell(places[i], column), rows.value(i, column));
        });
    }
};

// `order` sorts the places stably, and each run of equal ones is folded in turn: NumPy's order.
template <class Cell, class Value, class Update> struct ScatterInOrder {
    ScatteredRows<Cell, Value> rows;
    Places places;
    const long long* order;

    static constexpr int LANES = 32, WARPS = 8, DEPTH = 16, LONG_RUN = 256;
    static constexpr unsigned EVERY_LANE = 0xffffffff;

    // The last position of the run that starts at j, or -1 if none starts there.
    long long end_of_run(long long j) const {
        const long long place = places[order[j]];
        const auto in_run = [&](long long k) { return k >= 0 && k < places.count && places[order[k]] == place; };
        if (in_run(j - 1)) return -1;
        long long jump = 1;
        for (; in_run(j + jump); jump *= 2) j += jump;
        while (jump /= 2) j += in_run(j + jump) ? jump : 0;
        return j;
    }

    void fold_alone(long long j, long long last, long long column) const {
        const Value* values = rows.values_in(column);
        Cell& home = rows.cell(places[order[j]], column);
        Cell cell = home;
        for (; j + DEPTH - 1 <= last; j += DEPTH) {
            long long sources[DEPTH];
            Value batch[DEPTH];
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) sources[k] = order[j + k];
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) batch[k] = values[sources[k] * rows.value_stride];
#pragma unroll
            for (int k = 0; k < DEPTH; ++k) Update::apply(cell, batch[k]);
        }
        for (; j <= last; ++j) Update::apply(cell, values[order[j] * rows.value_stride]);
        home = cell;
    }

    // One thread would spend its time waiting for memory, so the whole warp fetches ahead.
    void fold_together(long long j, long long last) const {
        __shared__ Value stages[WARPS][LONG_RUN];
        Value* stage = stages[threadIdx.x / LANES];
        const int lane = threadIdx.x % LANES;
        Value ahead[LONG_RUN / LANES];
        const auto fetch = [&](long long start) {
#pragma unroll
            for (int k = 0; k < LONG_RUN / LANES; ++k) {
                ahead[k] = rows.values[order[least(start + k * LANES + lane, last)] * rows.value_stride];
            }
        };
        Cell& home = rows.target[rows.slot_axes.offset(places[order[j]])];
        Cell cell = home;
        for (fetch(j); j <= last; j += LONG_RUN) {
#pragma unroll
            for (int k = 0; k < LONG_RUN / LANES; ++k) stage[k * LANES + lane] = ahead[k];
            __syncwarp();
            fetch(j + LONG_RUN);
            const int count = least(last + 1 - j, LONG_RUN);
#pragma unroll 8
            for (int k = 0; k < count; ++k) Update::apply(cell, stage[k]);
            __syncwarp();
        }
        if (lane == 0) home = cell;
    }

    void run() const {
        const long long items = places.count * rows.width, lane = threadIdx.x % LANES;
        for (long long item = first_item(); item - lane < items; item += item_step()) {
            const long long j = item / rows.width, last = item < items ? end_of_run(j) : -1;
            // A long run covers the rest of its warp's items, so a warp meets at most one.
            const bool is_long = rows.width == 1 && last - j >= LONG_RUN;
            if (last >= 0 && !is_long) fold_alone(j, last, item % rows.width);
            if (const unsigned votes = __ballot_sync(EVERY_LANE, is_long)) {
                const int owner = __ffs(votes) - 1;
                fold_together(__shfl_sync(EVERY_LANE, j, owner), __shfl_sync(EVERY_LANE, last, owner));
            }
        }
    }
};

}
