// NumPy's PCG64 stream. Each thread jumps to its first word, and then over the other threads' words.
#pragma once
#include "jobs.cuh"

namespace duarray {

struct Wide { unsigned long long low, high; };

inline Wide multiply_add(Wide a, Wide b, Wide c) {
    const unsigned long long low = a.low * b.low + c.low;
    return {low, __umul64hi(a.low, b.low) + a.low * b.high + a.high * b.low + c.high + (low < c.low)};
}

// Any number of the generator's steps is one map of the state.
struct Jump {
    Wide factor, addend;
    Wide from(Wide state) const { return multiply_add(state, factor, addend); }
    Jump twice() const { return {multiply_add(factor, factor, {0, 0}), from(addend)}; }
};

struct Pcg64Stream {
    Wide state;
    Jump step;

    static unsigned long long word_of(Wide state) {
        const unsigned long long folded = state.high ^ state.low, turn = state.high >> 58;
        return folded >> turn | folded << (-turn & 63);
    }

    void skip(long long words) {
        for (Jump jump = step; words > 0; words /= 2, jump = jump.twice()) {
            if (words & 1) state = jump.from(state);
        }
    }

    unsigned long long word() { return word_of(state = step.from(state)); }
    double unit() { return (word() >> 11) * 0x1p-53; }
};

template <class T> struct unit_draws {
    T* out;
    long long count, has_spare;
    unsigned long long spare;  // the half of a word that an earlier float32 draw left
    Wide seed;
    Jump step;

    // The number of threads is a power of two.
    void run() const {
        const long long first = first_item(), threads = item_step();
        Wide state = step.from(seed);
        Jump jump = step;
        for (long long bit = 1; bit < threads; bit *= 2, jump = jump.twice()) {
            if (first & bit) state = jump.from(state);
        }
        if (has_spare && first == 0) out[0] = from_half(spare);
        constexpr int per_word = 8 / sizeof(T);
        for (long long i = has_spare + per_word * first; i < count; i += per_word * threads) {
            const unsigned long long word = Pcg64Stream::word_of(state);
            if constexpr (per_word == 1) {
                out[i] = (word >> 11) * 0x1p-53;
            } else {
                out[i] = from_half(word);
                if (i + 1 < count) out[i + 1] = from_half(word >> 32);
            }
            state = jump.from(state);
        }
    }

    static float from_half(unsigned bits) { return (bits >> 8) * 0x1p-24f; }
};

}
