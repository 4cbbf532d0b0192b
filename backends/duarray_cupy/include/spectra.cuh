// The step before cuFFT's inverse real transform.
#pragma once
#include "jobs.cuh"

namespace duarray {

// NumPy ignores the part of the first and the highest frequency that no real signal can have, and
// cuFFT may not. This removes it from half spectra of `planes` x `rows` x `columns`.
template <class T> struct make_hermitian {
    T* spectra;
    long long count, planes, rows, columns, has_highest;

    void run() const {
        const long long lines = planes * rows, ends = 1 + has_highest;
        for (long long i = first_item(); i < count * lines * ends; i += item_step()) {
            const long long line = i / ends % lines, column = i % ends * (columns - 1);
            const long long mirror = (planes - line / rows) % planes * rows + (rows - line % rows) % rows;
            T* const spectrum = spectra + i / ends / lines * lines * columns + column;
            T &own = spectrum[line * columns], &other = spectrum[mirror * columns];
            if (line == mirror) {
                own.im = 0;
            } else if (line < mirror) {
                own = T(own.re / 2 + other.re / 2, own.im / 2 - other.im / 2);
                other = conjugate(own);
            }
        }
    }
};

}
