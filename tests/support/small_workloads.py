"""Sizes at which the benchmark's programs are quick enough to test."""

SIZES = {"heat": 130, "gray_scott": 96, "mandelbrot": 100, "histogram_equalize": 120}
SIZES |= {"norm_softmax": 130, "nbody": 200, "pendulums_16": 16}
