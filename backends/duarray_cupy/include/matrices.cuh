// The steps around cuBLAS and cuSOLVER.
#pragma once
#include "jobs.cuh"

namespace duarray {

template <class T> T conjugated(T x) {
    if constexpr (is_complex<T>) return conjugate(x);
    else return x;
}

template <class T> double modulus_of(T x) {
    if constexpr (is_complex<T>) return hypot(x.re, x.im);
    else return ::fabs(x);
}

template <class T> T divided(T x, double by) {
    if constexpr (is_complex<T>) return T(x.re / by, x.im / by);
    else return x / by;
}

// A C-ordered copy. Axes are listed fastest first, and positions from `present` on get zeros.
template <class To, class From> struct pack_array {
    static constexpr int max_rank = 12;
    To* to;
    const char* from;
    int* not_finite;
    long long size, rank, keeps_below, keeps_above, conjugates;
    struct { long long extent, present, stride; } axes[max_rank];

    void run() const {
        using Value = decltype(value_of(To()));
        for (long long i = first_item(); i < size; i += item_step()) {
            long long rest = i, offset = 0, past_diagonal = 0;
            bool kept = true;
#pragma unroll
            for (int axis = 0; axis < max_rank; ++axis) {
                if (axis >= rank) break;
                const long long outer = axis + 1 < rank ? rest / axes[axis].extent : 0;
                const long long position = rest - outer * axes[axis].extent;
                if (axis < 2) past_diagonal += axis ? -position : position;
                kept &= position < axes[axis].present;
                offset += position * axes[axis].stride;
                rest = outer;
            }
            kept &= (past_diagonal >= 0 || keeps_below) && (past_diagonal <= 0 || keeps_above);
            const Value x = kept ? convert<Value>(value_of(*(const From*)(from + offset))) : convert<Value>(0);
            if constexpr (is_float<Value> || is_complex<Value>) {
                if (not_finite && !isfinite(x)) *not_finite = 1;
            }
            store(to[i], conjugates ? conjugated(x) : x);
        }
    }
};

// Products of integers or booleans, modulo 2^64. Such sums are the same in any order, so blocks
// share a long inner axis and meet in atomic additions.
template <class T> struct exact_product {
    static constexpr int tile = 16;
    struct Operand { const T* first; long long batch, row, column; };
    unsigned long long* sums;
    Operand a, b;
    long long batches, rows, inner, columns, share;

    void run() const {
        __shared__ unsigned long long left[tile][tile], right[tile][tile];
        const int x = threadIdx.x % tile, y = threadIdx.x / tile;
        const long long across = (columns + tile - 1) / tile, down = (rows + tile - 1) / tile;
        const long long tiles = batches * down * across, shares = (inner + share - 1) / share;
        for (long long job = blockIdx.x; job < tiles * shares; job += gridDim.x) {
            const long long batch = job % tiles / (down * across), start = job / tiles * share;
            const long long row = job / across % down * tile + y, column = job % across * tile + x;
            const long long stop = least(start + share, inner);
            unsigned long long sum = 0;
            for (long long k = start; k < stop; k += tile) {
                left[y][x] = row < rows && k + x < stop ? element(a, batch, row, k + x) : 0;
                right[y][x] = column < columns && k + y < stop ? element(b, batch, k + y, column) : 0;
                __syncthreads();
#pragma unroll
                for (int j = 0; j < tile; ++j) sum += left[y][j] * right[j][x];
                __syncthreads();
            }
            if (row < rows && column < columns) atomicAdd(sums + (batch * rows + row) * columns + column, sum);
        }
    }

    static unsigned long long element(Operand m, long long batch, long long row, long long column) {
        return value_of(m.first[batch * m.batch + row * m.row + column * m.column]);
    }
};

// Whether any LU factorization is too nearly singular to solve with.
template <class T> struct check_pivots {
    const T* factors;
    int* singular;
    long long count, n;

    void run() const {
        for (long long matrix = first_item(); matrix < count; matrix += item_step()) {
            double smallest = 1e308, largest = 0;
#pragma unroll 16
            for (long long i = 0; i < n; ++i) {
                const double size = modulus_of(factors[(matrix * n + i) * n + i]);
                smallest = ::fmin(smallest, size), largest = ::fmax(largest, size);
            }
            if (smallest <= largest * n * 0x1p-52) *singular = 1;
        }
    }
};

// The determinant of each matrix, from the diagonal of its LU factorization.
template <class T> struct read_pivots {
    const T* factors;
    const int* swaps;
    T *signs, *determinants;
    double* logarithms;
    long long count, n;

    void run() const {
        for (long long matrix = first_item(); matrix < count; matrix += item_step()) {
            T sign = convert<T>(1);
            double logarithm = 0;
            for (long long i = 0; i < n; ++i) {
                const T pivot = factors[(matrix * n + i) * n + i];
                const double size = modulus_of(pivot);
                if (size == 0) {
                    sign = convert<T>(0), logarithm = ::log(size);
                    break;
                }
                sign = sign * divided(swaps[matrix * n + i] == i + 1 ? pivot : -pivot, size);
                logarithm += ::log(size);
            }
            signs[matrix] = sign, logarithms[matrix] = logarithm;
            determinants[matrix] = sign * convert<T>(::exp(logarithm));
        }
    }
};

// Householder's QR with LAPACK's conventions, one thread to each small column-major matrix.
template <class T> struct householder {
    T *matrices, *scales;
    long long count, rows, columns, steps, expands;

    void run() const {
        for (long long matrix = first_item(); matrix < count; matrix += item_step()) {
            T *const a = matrices + matrix * rows * columns, *const tau = scales + matrix * steps;
            if (expands) expand(a, tau);
            else factor(a, tau);
        }
    }

    void factor(T* a, T* tau) const {
        for (long long step = 0; step < steps; ++step) {
            T* const v = a + step * rows;
            double below = 0;
            for (long long i = step + 1; i < rows; ++i) below = ::hypot(below, modulus_of(v[i]));
            const T head = v[step];
            tau[step] = convert<T>(0);
            if (below == 0 && head == conjugated(head)) continue;
            const double beta = -::copysign(::hypot(modulus_of(head), below), convert<double>(head));
            v[step] = convert<T>(beta);
            tau[step] = divided(v[step] - head, beta);
            for (long long i = step + 1; i < rows; ++i) v[i] = v[i] / (head - v[step]);
            reflect(a, step, conjugated(tau[step]));
        }
    }

    void expand(T* a, const T* tau) const {
        for (long long step = columns - 1; step >= 0; --step) {
            T* const v = a + step * rows;
            const T scale = step < steps ? tau[step] : convert<T>(0);
            if (step < steps) reflect(a, step, scale);
            for (long long i = 0; i < rows; ++i) v[i] = i > step ? -(scale * v[i]) : convert<T>(0);
            v[step] = convert<T>(1) - scale;
        }
    }

    // Applies the reflection in column `step` to the columns after it.
    void reflect(T* a, long long step, T scale) const {
        const T* const v = a + step * rows;
        for (T* column = a + (step + 1) * rows; column < a + columns * rows; column += rows) {
            T overlap = column[step];
            for (long long i = step + 1; i < rows; ++i) overlap = overlap + conjugated(v[i]) * column[i];
            overlap = scale * overlap;
            column[step] = column[step] - overlap;
            for (long long i = step + 1; i < rows; ++i) column[i] = column[i] - v[i] * overlap;
        }
    }
};

}
