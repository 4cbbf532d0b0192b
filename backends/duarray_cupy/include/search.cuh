// Binary searches in the order of NumPy's sorts.
#pragma once
#include "jobs.cuh"

namespace duarray {

template <class T> bool sorts_before(T a, T b) { return a < b || (b != b && a == a); }

// Whole numbers come first, then those with a NaN imaginary part, real part, and both.
template <class T> bool sorts_before(complex<T> a, complex<T> b) {
    const int a_rank = 2 * (a.re != a.re) + (a.im != a.im), b_rank = 2 * (b.re != b.re) + (b.im != b.im);
    if (a_rank != b_rank) return a_rank < b_rank;
    return a.re < b.re || (!(a.re > b.re) && a.im < b.im);
}

template <class T, class V> long long insertion_point(const T* sorted, long long length, V value, bool right) {
    long long low = 0, high = length;
    while (low < high) {
        const long long middle = (low + high) >> 1;
        const V there = value_of(sorted[middle]);
        if (right ? !sorts_before(value, there) : sorts_before(there, value)) low = middle + 1;
        else high = middle;
    }
    return low;
}

template <class T> struct search_sorted {
    const T* __restrict__ sorted;
    const T* __restrict__ values;
    long long* __restrict__ out;
    long long length, size, right;

    void run() const {
        for (long long i = first_item(); i < size; i += item_step()) {
            out[i] = insertion_point(sorted, length, value_of(values[i]), right);
        }
    }
};

template <class T> struct interpolate {
    const T* __restrict__ x;
    const T* __restrict__ xp;
    const T* __restrict__ fp;
    T* __restrict__ out;
    long long length, size;

    T at(T point) const {
        if (length == 1) return fp[0];
        if (point != point) return point;
        const long long j = insertion_point(xp, length, point, true) - 1;
        if (j < 0) return fp[0];
        if (j == length - 1 || xp[j] == point) return fp[j];
        // An infinite end gives NaN from its own side, but may give a value from the other.
        const T slope = (fp[j + 1] - fp[j]) / (xp[j + 1] - xp[j]);
        const T from_left = slope * (point - xp[j]) + fp[j];
        if (from_left == from_left) return from_left;
        const T from_right = slope * (point - xp[j + 1]) + fp[j + 1];
        return from_right != from_right && fp[j] == fp[j + 1] ? fp[j] : from_right;
    }

    void run() const {
        for (long long i = first_item(); i < size; i += item_step()) out[i] = at(x[i]);
    }
};

}
