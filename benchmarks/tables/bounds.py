"""The shortest time that each benchmarked shape could take on the H100."""

from benchmarks.tables.markdown import Table, markdown
from benchmarks.tables.results import H100, read
from tuner.definition.registry import find_kernel

# NVIDIA's rated speeds. bf16x3 needs three bf16 products for each one.
_TFLOPS = {"Ordinary cores": 67, "`bf16x3`": 989 / 3, "tf32": 495, "fp16": 989}
_COPY_GB_PER_S = 2951  # the device's own buffer copy


def lower_bounds() -> str:
    table: Table = [["Shape", "GFLOP", "MB", *_TFLOPS, "Memory"]]
    for family in ("convgemm", "gemm"):
        kernel = find_kernel(family)
        for row in read(family, H100)["shapes"]:
            work = kernel.work(kernel.shape(row["shape"]))
            times_us = [work.flops / (1e6 * rate) for rate in _TFLOPS.values()]
            times_us.append(work.bytes / (1e3 * _COPY_GB_PER_S))
            sizes = f"{work.flops / 1e9:.2f}", f"{work.bytes / 1e6:.0f}"
            table.append([f"{family}, {row['name']}", *sizes, *(f"{t:,.0f}" for t in times_us)])
    return markdown(table)
