"""From a planned kernel to CUDA source. Nothing here needs CuPy or a GPU."""

from __future__ import annotations

from string import Template
from typing import NamedTuple

from duarray.backend import Apply, Kernel, Reduce
from duarray_cupy._codegen import elementwise, geometry
from duarray_cupy._codegen.geometry import BLOCK
from duarray_cupy._codegen.parameters import Parameters
from duarray_cupy._codegen.rows import RowKernel
from duarray_cupy._codegen.writer import Writer

KERNEL = Template("""\
${includes}
namespace duarray {

using index_t = ${index_type};

extern "C" __global__ void __launch_bounds__(${bounds}) ${name}(
${parameters}
) {
${body}
}

}
""")


class Source(NamedTuple):
    text: str
    name: str
    parameters: Parameters
    grid: tuple[int, int]


def generate(kernel: Kernel, resident_threads: int) -> Source:
    """`resident_threads` is how many threads the GPU runs at once."""
    writer = Writer(kernel)
    if geometry.has_rows(kernel):
        by_rows = RowKernel(writer, resident_threads)
        grid, bounds = by_rows.write(), by_rows.bounds
    else:
        grid, bounds = (elementwise.write(writer), 1), str(BLOCK)
    ops = dict.fromkeys(s.op.name for s in kernel.steps if type(s) is Apply or type(s) is Reduce)
    name = "_".join(["fused", *list(ops)[:4]])
    is_complex = any(step.dtype.kind == "c" for step in kernel.steps)
    headers = ["memory", "arithmetic", *["complex"] * is_complex, "reduce"]
    declared = writer.parameters.declarations()
    lines = [", ".join(declared[start : start + 4]) for start in range(0, len(declared), 4)]
    text = KERNEL.substitute(
        includes="".join([f'#include "{header}.cuh"\n' for header in headers]),
        index_type="int" if writer.narrow else "long long",
        bounds=bounds,
        name=name,
        parameters="    " + ",\n    ".join(lines),
        body="\n".join(writer.lines),
    )
    return Source(text, name, writer.parameters, grid)
