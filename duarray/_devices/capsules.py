"""Corrects a DLPack capsule that another library has made for us, before anyone else has it."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

IS_COPIED = 2
VERSIONED = b"dltensor_versioned"

# Our own prototypes, since the functions on `ctypes.pythonapi` are shared with the whole process.
_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """`DLTensor`, with which an unversioned capsule starts."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """`DLManagedTensorVersioned`. DLPack keeps all up to the flags in place in every version."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def mark_as_copy(capsule: object) -> None:
    """An unversioned capsule has no flags."""
    if _name(capsule) == VERSIONED:
        _Versioned.from_address(_pointer(capsule, VERSIONED)).flags |= IS_COPIED


def set_strides(capsule: object, strides: Sequence[int]) -> None:
    """The strides count elements."""
    name = _name(capsule)
    address = _pointer(capsule, name) + (_Versioned.tensor.offset if name == VERSIONED else 0)
    tensor = _Tensor.from_address(address)
    if tensor.strides:  # null for a compact array
        for axis, stride in enumerate(strides):
            tensor.strides[axis] = stride
