"""`ElementwiseKernel`, `ReductionKernel` and `RawKernel`. Defining one needs no GPU."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy

from duarray._array.array import current_device, duarray
from duarray._tape import tape
from duarray._user_kernels.launching import checked_name, gpu_for, launch

FUNCTION_ATTRIBUTES = frozenset(
    "attributes binary_version cache_mode_ca const_size_bytes local_size_bytes num_regs "
    "max_dynamic_shared_size_bytes max_threads_per_block preferred_shared_memory_carveout "
    "ptx_version shared_size_bytes".split()
)
SETTABLE_ATTRIBUTES = ("max_dynamic_shared_size_bytes", "preferred_shared_memory_carveout")


class _Source:
    """`_definition` holds the arguments for CuPy's class, and `_built` each GPU's instance."""

    def __init__(self, name: str, **definition: Any) -> None:
        self.name = checked_name(name)
        self._definition = {**definition, "name": name}
        self._built: dict[int, Any] = {}

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_definition"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    def __repr__(self) -> str:
        return f"<duarray.{type(self).__name__} {self.name}>"


class _WithParameters(_Source):
    def __init__(self, name: str, in_params: str, out_params: str, **definition: Any) -> None:
        super().__init__(name, in_params=in_params, out_params=out_params, **definition)
        self.nin, self.nout = _count(in_params), _count(out_params)
        self.nargs = self.nin + self.nout

    def _run(
        self, routine: str, args: Sequence[Any], options: dict[str, Any], stream: Any
    ) -> Sequence[Any]:
        """The outputs: those among `args`, or else new ones."""
        if len(args) not in (self.nin, self.nargs):
            raise TypeError(
                f"Wrong number of arguments for {self.name!r}: it takes {self.nin}, or "
                f"{self.nargs} with the outputs, but was given {len(args)}."
            )
        outputs = args[self.nin :]
        if any(isinstance(out, numpy.ndarray) and not out.flags.writeable for out in outputs):
            raise ValueError("output array is read-only")
        made = launch(routine, self, args, range(self.nin, self.nargs), options, stream)
        return outputs or made


def _count(parameters: str) -> int:
    if not isinstance(parameters, str):
        raise TypeError(f"Parameters are a string such as 'T x, T y', not {parameters!r}.")
    return len(parameters.split(",")) if parameters.strip() else 0


class ElementwiseKernel(_WithParameters):
    """CUDA statements that run once for each element of the broadcast arguments, as in CuPy."""

    __module__ = "duarray"

    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            name,
            in_params,
            out_params,
            operation=operation,
            reduce_dims=reduce_dims,
            preamble=preamble,
            no_return=no_return,
            return_tuple=return_tuple,
            **kwargs,
        )

    def __call__(self, *args: Any, stream: Any = None, **kwargs: Any) -> Any:
        """Takes the inputs, then all outputs or none, and the keywords `size` and `block_size`."""
        outputs = self._run("ElementwiseKernel", args, kwargs, stream)
        if self.no_return:
            return None
        return outputs[0] if self.nout == 1 and not self.return_tuple else tuple(outputs)


class ReductionKernel(_WithParameters):
    """A map, a fold over axes and a last step, each a CUDA expression, as in CuPy."""

    __module__ = "duarray"

    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: str | None,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: tuple[str, ...] = (),
    ) -> None:
        super().__init__(
            name,
            in_params,
            out_params,
            map_expr=map_expr,
            reduce_expr=reduce_expr,
            post_map_expr=post_map_expr,
            identity=identity,
            reduce_type=reduce_type,
            reduce_dims=reduce_dims,
            preamble=preamble,
            options=options,
        )

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        axis: int | tuple[int, ...] | None = None,
        keepdims: bool = False,
        stream: Any = None,
    ) -> Any:
        """Gives an array even where no axis is left, as CuPy does."""
        if out is not None:
            if len(args) > self.nin:
                raise ValueError("cannot specify 'out' as both a positional and keyword argument")
            args = (*args, out)
        return self._run("ReductionKernel", args, {"axis": axis, "keepdims": keepdims}, stream)[0]


class RawKernel(_Source):
    """A whole `extern "C" __global__` function, launched on a grid of your choice, as in CuPy."""

    __module__ = "duarray"

    def __init__(
        self,
        code: str,
        name: str,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        *,
        enable_cooperative_groups: bool = False,
        jitify: bool | None = None,
    ) -> None:
        super().__init__(
            name,
            code=code,
            options=options,
            backend=backend,
            translate_cucomplex=translate_cucomplex,
            enable_cooperative_groups=enable_cooperative_groups,
            **({} if jitify is None else {"jitify": jitify}),
        )
        self._attributes: dict[str, int] = {}

    def __call__(
        self,
        grid: Sequence[int],
        block: Sequence[int],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Any = None,
        enable_cooperative_groups: bool | None = None,
    ) -> None:
        """Passes an array as a pointer to its first element. Any writeable one may be written."""
        if isinstance(args, numpy.ndarray):
            raise TypeError("args is a tuple of the kernel's arguments. For one, write (x,).")
        args = [*map(_by_value, args)]
        writes = {
            position
            for position, value in enumerate(args)
            if isinstance(value, numpy.ndarray) and value.flags.writeable
        }
        options = {
            "grid": _extents("grid", grid),
            "block": _extents("block", block),
            "shared_mem": operator.index(shared_mem or 0),
        }
        launch("RawKernel", self, args, writes, options, stream)

    def compile(self, log_stream: Any = None) -> None:
        """Compile now rather than at the first call, with the compiler's output to `log_stream`."""
        self._compiled(log_stream)

    def _compiled(self, log_stream: Any = None) -> dict[str, int]:
        attributes: dict[str, int] = {}
        with tape.lock:
            place = gpu_for(self.name, current_device.get())
            place.backend.call(place.index, "RawKernel.compile", [self, log_stream, attributes], {})
        return attributes

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTION_ATTRIBUTES:
            return super().__getattr__(name)
        return self._compiled() if name == "attributes" else self._compiled()[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in SETTABLE_ATTRIBUTES:
            self._attributes[name] = operator.index(value)  # each GPU gets it at its next use
        elif name in FUNCTION_ATTRIBUTES:
            raise AttributeError(f"{name} cannot be set")
        else:
            super().__setattr__(name, value)


def _by_value(value: Any) -> Any:
    """CuPy passes a host array of one element, such as a struct, as the value itself."""
    is_struct = type(value) is duarray and value.dtype.names is not None
    if (is_struct or type(value) is numpy.ndarray) and value.size == 1:
        return numpy.void(value.tobytes())
    return numpy.void(value.tobytes()) if type(value) is numpy.void else value


def _extents(what: str, extents: Sequence[int]) -> tuple[int, ...]:
    try:
        found = tuple(map(operator.index, extents))
    except TypeError:
        raise TypeError(f"{what} is a tuple of one to three integers, not {extents!r}.") from None
    if not 1 <= len(found) <= 3:
        raise ValueError(f"{what} is a tuple of one to three integers, not {extents!r}.")
    return found
