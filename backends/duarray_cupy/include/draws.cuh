// Draws that take a varying number of a stream's words, in NumPy's order.
//
// A thread takes the attempts that begin in its stretch of the stream. It finds the first by
// starting a little earlier: nearly all attempts take one word, so it soon falls into step.
#pragma once
#include "pcg64.cuh"
#include "twister.cuh"

namespace duarray {

constexpr int LEAD = 64;  // words; no attempt takes more

struct Attempt {
    int words, count;
    double values[2];
    bool is_close;  // so that rounding could have made NumPy decide otherwise
};

inline bool are_close(double a, double b) { return fabs(a - b) <= 0x1p-44 * b; }

struct Uniform {
    template <class Stream> static Attempt attempt(Stream& stream, const double*) {
        return {1, 1, {stream.unit()}, false};
    }
};

struct Polar {
    template <class Stream> static Attempt attempt(Stream& stream, const double*) {
        const double x = 2 * stream.unit() - 1, y = 2 * stream.unit() - 1, square = x * x + y * y;
        if (square >= 1 || square == 0) return {2, 0, {}, are_close(square, 1)};
        const double scale = sqrt(-2 * log(square) / square);
        return {2, 2, {scale * y, scale * x}, are_close(square, 1)};
    }
};

// For each layer of a ziggurat: the width of one step, how many steps lie wholly under the curve,
// and the curve's height at its end.
struct Layers {
    const double* table;
    double step(int layer) const { return table[layer]; }
    double inner(int layer) const { return table[256 + layer]; }
    double height(int layer) const { return table[512 + layer]; }

    Attempt in_wedge(int layer, double unit, double curve, double value, bool is_close) const {
        const double drawn = (height(layer - 1) - height(layer)) * unit + height(layer);
        return {2, drawn < curve, {value}, is_close || are_close(drawn, curve)};
    }
};

struct NormalZiggurat {
    template <class Stream> static Attempt attempt(Stream& stream, const double* table) {
        const Layers layers{table};
        const unsigned long long word = stream.word();
        const int layer = word & 255;
        const double steps = word << 3 >> 12, x = (word & 256 ? -steps : steps) * layers.step(layer);
        bool is_close = are_close(steps, layers.inner(layer));
        if (steps < layers.inner(layer)) return {1, 1, {x}, is_close};
        if (layer) return layers.in_wedge(layer, stream.unit(), exp(-0.5 * x * x), x, is_close);
        const double edge = layers.step(255) * 0x1p52;
        for (int words = 3; words <= LEAD; words += 2) {
            const double beyond = -log1p(-stream.unit()) / edge, limit = -2 * log1p(-stream.unit());
            is_close |= are_close(limit, beyond * beyond);
            if (limit > beyond * beyond) {
                return {words, 1, {word >> 17 & 1 ? -(edge + beyond) : edge + beyond}, is_close};
            }
        }
        return {LEAD - 1, 0, {}, true};
    }
};

struct ExponentialZiggurat {
    template <class Stream> static Attempt attempt(Stream& stream, const double* table) {
        const Layers layers{table};
        const unsigned long long word = stream.word();
        const int layer = word >> 3 & 255;
        const double steps = word >> 11, x = steps * layers.step(layer);
        const bool is_close = are_close(steps, layers.inner(layer));
        if (steps < layers.inner(layer)) return {1, 1, {x}, is_close};
        if (layer) return layers.in_wedge(layer, stream.unit(), exp(-x), x, is_close);
        return {2, 1, {layers.step(255) * 0x1p53 - log1p(-stream.unit())}, is_close};
    }
};

// Without `out`, this fills the tallies. With it, the counts have become their running sums.
template <class Stream, class Law> struct draw_stretches {
    double* out;
    long long count, stretches, stretch;
    long long* tallies;  // three rows: each stretch's first attempt, its count, and its end
    const double* table;
    Stream origin;

    void run() const {
        const long long own = first_item(), stop = (own + 1) * stretch;
        if (own >= stretches) return;
        long long place = out ? tallies[own] : own ? own * stretch - LEAD : 0, first = -1;
        long long made = out ? tallies[stretches + own] : 0;
        bool is_close = false;
        Stream stream = origin;
        stream.skip(place);
        while (place < stop && !(out && made >= count)) {
            const Attempt attempt = Law::attempt(stream, table);
            if (place >= own * stretch) {
                if (first < 0) first = place;
                if (out && attempt.count > 0) out[made] = attempt.values[0];
                if (out && attempt.count > 1 && made + 1 < count) out[made + 1] = attempt.values[1];
                made += attempt.count;
                is_close |= attempt.is_close;
            }
            place += attempt.words;
        }
        if (out) return;
        tallies[own] = is_close ? -1 : first;
        tallies[stretches + own] = made;
        tallies[2 * stretches + own] = place;
    }
};

}
