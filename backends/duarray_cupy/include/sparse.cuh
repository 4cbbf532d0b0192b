// Matrices that are mostly zeros: a product with compressed rows, and a solve with bands.
#pragma once
#include "jobs.cuh"

namespace duarray {

// One thread adds each row's terms in the order in which they are stored, as SciPy does.
template <class T, class Column, class Start> struct csr_product {
    const T* __restrict__ values;
    const Column* __restrict__ columns;
    const Start* __restrict__ starts;
    const T* __restrict__ dense;
    T* __restrict__ out;
    long long rows, width;

    void run() const {
        for (long long i = first_item(); i < rows * width; i += item_step()) {
            const long long row = i / width, place = i % width, stop = starts[row + 1];
            T total = convert<T>(0);
            for (long long k = starts[row]; k < stop; k++) {
                total = total + values[k] * dense[columns[k] * width + place];
            }
            out[i] = total;
        }
    }
};

// Solves in place with the factors from LAPACK's `gbtrf`. Each right-hand side has one thread.
template <class T> struct substitute_bands {
    const T* __restrict__ factors;  // for each column of the matrix: U's part, then L's
    const int* __restrict__ pivots;
    T* sides;
    long long order, width, below, above;

    void run() const {
        const long long diagonal = below + above, height = diagonal + below + 1;
        for (long long side = first_item(); side < width; side += item_step()) {
            T* const x = sides + side;
            for (long long j = 0; j < order; j++) {
                const T* const column = factors + j * height + diagonal;
                const T known = x[pivots[j] * width];
                x[pivots[j] * width] = x[j * width];
                x[j * width] = known;
                for (long long i = 1; i <= least(below, order - 1 - j); i++) {
                    x[(j + i) * width] = x[(j + i) * width] - column[i] * known;
                }
            }
            for (long long j = order - 1; j >= 0; j--) {
                const T* const column = factors + j * height + diagonal;
                const T known = x[j * width] / column[0];
                x[j * width] = known;
                for (long long i = 1; i <= least(diagonal, j); i++) {
                    x[(j - i) * width] = x[(j - i) * width] - column[-i] * known;
                }
            }
        }
    }
};

}
