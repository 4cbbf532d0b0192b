"""Compiles formulas with llvmlite, for this processor. Nothing else imports llvmlite."""

from __future__ import annotations

import functools
import importlib
from typing import Any, NamedTuple

from duarray import _events
from duarray._host import ir
from duarray._host.segments import Formula
from duarray.backend import kernel_cache


class Compiled(NamedTuple):
    address: int
    lanes: int


_engines: list[Any] = []  # programs hold bare addresses into their code, so none may be freed


class Compiler:
    def __init__(self) -> None:
        self._llvm = llvm = importlib.import_module("llvmlite.binding")
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.check_jit_execution()
        triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
        self.processor = llvm.get_host_cpu_name()
        self.version = importlib.import_module("llvmlite").__version__
        # Home folders are shared between machines, so the key names all that the code may use.
        self._identity = triple, self.processor, features.flatten(), self.version
        self._triple, self._vector_bytes = triple, 64 if features.get("avx2") else 32
        # Without SSE4.1, rounding would call the C library, which loaded code cannot reach.
        if "sse4.1" in features and not features["sse4.1"]:
            raise RuntimeError("the processor has no SSE4.1")

        def machine() -> Any:
            return llvm.Target.from_triple(triple).create_target_machine(
                self.processor, features.flatten(), opt=2, jit=True
            )

        self._machine = machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
        _engines.append(self._engine)

    def build(self, formula: Formula, *, may_compile: bool) -> Compiled | None:
        """From the disk cache if it is there."""
        lanes = ir.lanes_for(formula, self._vector_bytes)
        source = ir.source(formula, "kernel", lanes)
        key = kernel_cache.key_for(source, *self._identity)
        binary, name = kernel_cache.load(key), f"kernel_{key}"
        if binary is None and not may_compile:
            return None
        _events.show_source(source)
        if binary is None:
            module = self._llvm.parse_assembly(ir.source(formula, name, lanes))
            module.triple = self._triple
            module.verify()
            binary = self._machine.emit_object(module)
            kernel_cache.store(key, binary)
            _events.report("compile")
        else:
            _events.report("cache_hit")
        self._engine.add_object_file(self._llvm.ObjectFileRef.from_data(binary))
        self._engine.finalize_object()
        address = self._engine.get_function_address(name)
        if not address:
            raise RuntimeError("its code did not load")
        return Compiled(address, lanes)


@functools.cache
def compiler() -> Compiler | str:
    """The compiler, or why there is none."""
    try:
        return Compiler()
    except Exception as error:  # whatever a broken install raises, NumPy's loops can do the work
        return " ".join(f"{type(error).__name__}: {error}".split())
