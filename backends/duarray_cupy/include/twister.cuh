// NumPy's MT19937 stream. One block writes out its states, which any thread can then read.
#pragma once
#include "jobs.cuh"

namespace duarray {

template <class Half> struct run_twister {
    Half* halves;  // begins with the generator's key
    long long size;

    static constexpr int KEY = 624, REACH = 397, WIDTH = KEY - REACH, RING = 2048;

    static Half twisted(Half own, Half next) {
        const Half joined = (own & 0x80000000u) | (next & 0x7fffffffu);
        return joined >> 1 ^ (joined & 1 ? 0x9908b0dfu : 0);
    }

    // A number needs the one made `WIDTH` before it, which is this thread's last. The other two that
    // it needs are so much older that a thread makes two between barriers.
    void run() const {
        __shared__ Half ring[RING];
        const int lane = threadIdx.x;
        for (int place = lane; place < KEY; place += blockDim.x) ring[place] = halves[place];
        Half last = lane < WIDTH ? halves[lane + REACH] : 0;
        for (long long start = 0; start + KEY < size; start += 2 * WIDTH) {
            __syncthreads();
            if (lane >= WIDTH) continue;
            const unsigned own = start + lane, later = own + WIDTH;
            const Half first = last ^ twisted(ring[own % RING], ring[(own + 1) % RING]);
            last = first ^ twisted(ring[later % RING], ring[(later + 1) % RING]);
            ring[(own + KEY) % RING] = first;
            ring[(later + KEY) % RING] = last;
            const long long place = start + lane + KEY;
            if (place < size) halves[place] = first;
            if (place + WIDTH < size) halves[place + WIDTH] = last;
        }
    }
};

struct TwisterStream {
    const unsigned* halves;
    long long next;

    void skip(long long words) { next += 2 * words; }

    unsigned half() {
        unsigned bits = halves[next++];
        bits ^= bits >> 11;
        bits ^= bits << 7 & 0x9d2c5680u;
        bits ^= bits << 15 & 0xefc60000u;
        return bits ^ bits >> 18;
    }

    unsigned long long word() {
        const unsigned long long high = half();
        return high << 32 | half();
    }

    double unit() {
        const unsigned long long bits = word();
        return (bits >> 37 << 26 | (unsigned)bits >> 6) * 0x1p-53;
    }
};

}
