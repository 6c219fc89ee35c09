"""python -m benchmarks.fused DATABASE SHAPES.csv: what a fused bias and ReLU add to a convolution.

DATABASE holds the plain shapes, whose records answer for the fused calls too.
"""

import argparse
import statistics
import sys
from pathlib import Path

import pyopencl as cl

from benchmarks.databases import compete_calls
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import describe
from tuner.formats.tables.shapes import read_shapes
from tuner.runtime.queues import default_queue

_EPILOGUE = {"bias": 1, "activation": "relu"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    parser.add_argument("shapes", type=Path, help="a CSV file of convolution shapes")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--output", type=Path, help="default: results/fused-DEVICE.json")
    arguments = parser.parse_args()
    kernel, queue = find_kernel("convgemm"), cl.CommandQueue(default_queue().context)
    table, ratios, is_correct = [["Layer", "Plain, µs", "Bias and ReLU, µs", "Ratio"]], [], True
    for entry in read_shapes(arguments.shapes, kernel, arguments.precision):
        fused = kernel.shape(entry.shape.values | _EPILOGUE, arguments.precision)
        calls = {"plain": (entry.shape, arguments.database), "fused": (fused, arguments.database)}
        timings = compete_calls(kernel, calls, queue).values()
        plain_us, fused_us = (1e3 * each["time_ms"] for each in timings)
        is_correct &= all(each["correct"] for each in timings)
        ratios.append(fused_us / plain_us)
        table.append([entry.name, f"{plain_us:.1f}", f"{fused_us:.1f}", f"{ratios[-1]:.3f}"])
    table.append(["**geometric mean**", "", "", f"**{statistics.geometric_mean(ratios):.3f}**"])
    device = describe(queue.device)
    report = {"device": device_json(device), "all_correct": is_correct, "table": table}
    write_result(arguments.output or result_path("fused", device.name), report)
    print(*table, sep="\n")
    return 0 if is_correct else 1


if __name__ == "__main__":
    sys.exit(exit_code(main))
