// Filters and interpolation, in which each result comes from a few neighbours. All work in double.
#pragma once
#include "jobs.cuh"

namespace duarray {

enum Extension : long long { REFLECT, MIRROR, WRAP, NEAREST, CONSTANT };

// The index that stands for one beyond the ends, or -1 if a constant does.
inline __noinline__ long long folded(long long i, long long extent, Extension mode) {
    if (mode == CONSTANT) return -1;
    if (mode == NEAREST || extent == 1) return i < 0 ? 0 : extent - 1;
    const long long period = mode == WRAP ? extent : 2 * (extent - (mode == MIRROR));
    const long long rest = i % period, phase = rest < 0 ? rest + period : rest;
    return phase < extent ? phase : period - phase - (mode == REFLECT);
}

inline long long extended(long long i, long long extent, Extension mode) {
    return within(i, 0ll, extent) ? i : folded(i, extent, mode);
}

// An integer that is too large for its cell wraps, as SciPy's sums do.
template <class T> void store_double(T& cell, double x) {
    using Value = decltype(value_of(cell));
    if constexpr (is_float<Value>) store(cell, Value(x));
    else store(cell, Value((long long)x));
}

template <class In, class Out, int RANK> struct Neighbours {
    struct Tap { long long steps[RANK], distance; double weight; };
    // Between `first` and `last`, every tap lies within the input.
    struct Axis { long long extent, results, first, last; };
    struct Centre { long long at[RANK], place; bool is_inner; };

    const In* __restrict__ in;
    Out* __restrict__ out;
    const Tap* __restrict__ taps;
    long long size, count;
    Extension mode;
    double outside;
    Axis axes[RANK];

    Centre centre_of(long long item) const {
        Centre centre = {{}, 0, true};
        long long stride = 1;
#pragma unroll
        for (int a = RANK - 1; a >= 0; --a) {
            const long long at = centre.at[a] = a ? item % axes[a].results : item;
            item /= axes[a].results;
            centre.place += at * stride;
            centre.is_inner &= axes[a].first <= at && at <= axes[a].last;
            stride *= axes[a].extent;
        }
        return centre;
    }

    double value(const Centre& centre, long long tap) const {
        if (centre.is_inner) return value_of(in[centre.place + taps[tap].distance]);
        long long place = 0;
#pragma unroll
        for (int a = 0; a < RANK; ++a) {
            const long long at = extended(centre.at[a] + taps[tap].steps[a], axes[a].extent, mode);
            if (at < 0) return outside;
            place = place * axes[a].extent + at;
        }
        return value_of(in[place]);
    }
};

// With a `parity` of 1 or -1, the taps after the first come in pairs that share a weight.
template <class In, class Out, int RANK> struct weigh_neighbours : Neighbours<In, Out, RANK> {
    double start, parity, divisor;

    void run() const {
        for (long long i = first_item(); i < this->size; i += item_step()) {
            const auto centre = this->centre_of(i);
            double total = start;
#pragma unroll 1
            for (long long tap = 0; tap < this->count; ++tap) {
                const double weight = this->taps[tap].weight;
                double term = this->value(centre, tap);
                if (parity != 0 && tap) term += parity * this->value(centre, ++tap);
                total += term * weight;
            }
            store_double(this->out[i], total / divisor);
        }
    }
};

template <class In, class Out, int RANK> struct extreme_neighbour : Neighbours<In, Out, RANK> {
    long long is_largest;
    int* has_changed;  // or null

    void run() const {
        for (long long i = first_item(); i < this->size; i += item_step()) {
            const auto centre = this->centre_of(i);
            double best = 0;
#pragma unroll 1
            for (long long tap = 0; tap < this->count; ++tap) {
                const double x = this->value(centre, tap);
                if (!tap || (is_largest ? x > best : x < best)) best = x;
            }
            if (has_changed && best != value_of(this->in[i])) *has_changed = 1;
            store_double(this->out[i], best);
        }
    }
};

// Quickselect that reads the values again instead of moving them. The taps come shuffled.
template <class In, class Out, int RANK> struct ranked_neighbour : Neighbours<In, Out, RANK> {
    long long rank;

    void run() const {
        for (long long i = first_item(); i < this->size; i += item_step()) {
            const auto centre = this->centre_of(i);
            double pivot = this->value(centre, 0), low = lowest<double>(), high = -low;
            for (long long turn = 0; turn < this->count; ++turn) {
                long long below = 0, up_to = 0;
                double lower = pivot, higher = pivot;
#pragma unroll 1
                for (long long tap = 0; tap < this->count; ++tap) {
                    const double x = this->value(centre, tap);
                    below += x < pivot;
                    up_to += x <= pivot;
                    if (low < x && x < pivot) lower = x;
                    if (pivot < x && x < high) higher = x;
                }
                if (rank < below) high = pivot, pivot = lower;
                else if (rank >= up_to) low = pivot, pivot = higher;
                else break;
            }
            store_double(this->out[i], pivot);
        }
    }
};

// One more term of a sum over the axes, or of a Euclidean norm.
template <class T> struct add_term {
    T* total;
    const T* term;
    long long size, is_first, is_norm, is_last;

    void run() const {
        for (long long i = first_item(); i < size; i += item_step()) {
            const T own = is_norm ? term[i] * term[i] : term[i], sum = is_first ? own : total[i] + own;
            total[i] = is_norm && is_last ? T(sqrt(double(sum))) : sum;
        }
    }
};

// The spline with the coefficients `in`, at coordinates that count from the end of its `margin`.
template <class In, class Out, int RANK, int ORDER> struct sample_spline {
    const In* __restrict__ in;
    Out* __restrict__ out;
    const double* __restrict__ coordinates;
    long long size, margin, ends_at_edge;
    Extension mode;
    double outside;
    long long extents[RANK];

    struct Knots { long long at[ORDER + 1]; double weights[ORDER + 1]; };

    // By the recurrence of Cox and de Boor.
    Knots knots_at(double x, long long extent) const {
        const double shifted = ORDER % 2 ? x : x + 0.5, whole = floor(shifted), t = shifted - whole;
        Knots knots = {{}, {1}};
#pragma unroll
        for (int degree = 1; degree <= ORDER; ++degree) {
#pragma unroll
            for (int k = degree; k >= 0; --k) {
                const double rising = k ? (t + (degree - k)) * knots.weights[k - 1] : 0;
                knots.weights[k] = (rising + (k + 1 - t) * knots.weights[k]) * (1.0 / degree);
            }
        }
#pragma unroll
        for (int k = 0; k <= ORDER; ++k) knots.at[k] = extended((long long)whole - ORDER / 2 + k, extent, mode);
        return knots;
    }

    template <int AXIS> double summed(const Knots* knots, long long place) const {
        if constexpr (AXIS == RANK) {
            return value_of(in[place]);
        } else {
            double total = -0.0;
#pragma unroll(AXIS + 2 < RANK ? 1 : ORDER + 1)
            for (int k = 0; k <= ORDER; ++k) {
                const long long at = knots[AXIS].at[k];
                total += knots[AXIS].weights[k] * (at < 0 ? outside : summed<AXIS + 1>(knots, place * extents[AXIS] + at));
            }
            return total;
        }
    }

    void run() const {
        for (long long i = first_item(); i < size; i += item_step()) {
            Knots knots[RANK];
            bool is_beyond = false;
#pragma unroll
            for (int a = 0; a < RANK; ++a) {
                const double x = coordinates[a * size + i] + margin;
                is_beyond |= x < 0 || x > extents[a] - 1;
                knots[a] = knots_at(x, extents[a]);
            }
            store_double(out[i], ends_at_edge && is_beyond ? outside : summed<0>(knots, 0));
        }
    }
};

}
