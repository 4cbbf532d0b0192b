"""What the CUDA backend's routines use of CuPy and its arrays, in host memory."""

import types

import numpy


class OnGpu(numpy.ndarray):
    data = property(lambda self: types.SimpleNamespace(ptr=self.ctypes.data))

    def get(self):
        return numpy.array(self)

    def set(self, values):
        self[...] = values


arrays_on_gpu = types.SimpleNamespace(
    empty=lambda shape, dtype: numpy.full(shape, 77, dtype).view(OnGpu),
    zeros=lambda shape, dtype: numpy.zeros(shape, dtype).view(OnGpu),
    asarray=lambda values: values.view(OnGpu),
)
