// A job is a struct of arguments with a `run` method, which every thread of a kernel calls.
#pragma once
#include "complex.cuh"
#include "reduce.cuh"

namespace duarray {

inline long long first_item() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }
inline long long item_step() { return (long long)gridDim.x * blockDim.x; }

}
