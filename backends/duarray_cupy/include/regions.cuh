// The connected regions of a mask, by union and find. The stages share a kernel, to compile once.
//
// Element `i` is node `i + 1`, and node 0 is all that lies outside the array. A node's parent is
// never larger than it, so each search ends, and a region's root is its first element.
#pragma once
#include "jobs.cuh"

namespace duarray {

enum Stage : long long { PLANT, JOIN, COUNT_ROOTS, NUMBER_ROOTS, NUMBER_OTHERS, FILL };

template <int RANK> struct find_regions {
    Stage stage;
    const boolean* mask;
    int* parents;
    const long long* steps;  // to each neighbour, along each axis
    int* tallies;  // for each stretch: its roots, and then those before it
    void* out;
    long long size, neighbours, stretch, finds_holes;
    long long extents[RANK];

    bool is_member(long long i) const { return value_of(mask[i]) != bool(finds_holes); }
    bool is_root(long long i) const { return is_member(i) && parents[i + 1] == i + 1; }

    // Shortens the way as it goes. Whatever another thread writes meanwhile is an ancestor too.
    int root_of(int node) const {
        volatile int* const links = parents;
        for (int parent = links[node], next; parent < node; node = parent, parent = next) {
            next = links[parent];
            if (next < parent) links[node] = next;
        }
        return node;
    }

    void unite(int a, int b) const {
        while ((a = root_of(a)) != (b = root_of(b))) {
            const int larger = a > b ? a : b;
            b = least(a, b);
            a = atomicCAS(parents + larger, larger, b);
            if (a == larger) return;
        }
    }

    void join(int i) const {
#pragma unroll 1
        for (long long k = 0; k < neighbours; ++k) {
            int rest = i, other = i, stride = 1;
            bool is_inside = true;
#pragma unroll
            for (int a = RANK - 1; a >= 0; --a) {
                const int extent = extents[a], step = steps[k * RANK + a];
                is_inside &= within(rest % extent + step, 0, extent);
                other += is_inside * step * stride;
                rest /= extent;
                stride *= extent;
            }
            if (is_inside ? other < i && is_member(other) : finds_holes) unite(i + 1, is_inside ? other + 1 : 0);
        }
    }

    void number_roots(long long piece) const {
        int tally = stage == COUNT_ROOTS ? 0 : tallies[piece];
        for (long long i = piece * stretch; i < least((piece + 1) * stretch, size); ++i) {
            if (!is_root(i)) continue;
            ++tally;
            if (stage == NUMBER_ROOTS) ((int*)out)[i] = tally;
        }
        tallies[piece] = tally;
    }

    void run() const {
        const bool by_stretches = stage == COUNT_ROOTS || stage == NUMBER_ROOTS;
        const long long items = by_stretches ? (size + stretch - 1) / stretch : size + (stage == PLANT);
        for (long long i = first_item(); i < items; i += item_step()) {
            if (by_stretches) number_roots(i);
            else if (stage == PLANT) parents[i] = i;
            else if (stage == FILL) store(((boolean*)out)[i], root_of(i + 1) != 0);
            else if (stage == JOIN && is_member(i)) join(i);
            else if (stage == NUMBER_OTHERS && !is_root(i)) ((int*)out)[i] = is_member(i) ? ((int*)out)[root_of(i + 1) - 1] : 0;
        }
    }
};

}
