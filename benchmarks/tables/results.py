"""Reads the files in results/."""

import json
import statistics
from collections.abc import Sequence
from typing import Any

from benchmarks.output import ROOT

RESULTS = ROOT / "results"
H100 = "nvidia-h100-80gb-hbm3"
CPU = "amd-epyc"
MACHINES = {H100: "H100", CPU: "CPU"}
OURS = "tuner"
LONG_US = 20
"""Below this, the cost of an OpenCL launch decides a comparison with a CUDA graph."""
_PEER_NAMES = {
    "clblast": "CLBlast",
    "cudnn": "cuDNN",
    "cublas": "cuBLAS",
    "numpy": "OpenBLAS",
    "onnxruntime": "ONNX Runtime",
}

Report = dict[str, Any]


def read(subject: str, machine: str = "") -> Report:
    name = f"{subject}-{machine}" if machine else subject
    report: Report = json.loads((RESULTS / f"{name}.json").read_text())
    return report


def peer_name(peer: str) -> str:
    return _PEER_NAMES.get(peer, peer)


def rows_of(report: Report) -> list[dict[str, Any]]:
    """The rows of the report's own table by column, without the bold row of means."""
    header, *rows = report["table"]
    return [dict(zip(header, row, strict=True)) for row in rows if "**" not in str(row[0])]


def speedups(shapes: Sequence[Report], peer: str) -> list[float]:
    """The peer's time divided by ours, for each shape that the peer ran."""
    timings = [shape["timings"] for shape in shapes if peer in shape["timings"]]
    return [each[peer]["time_ms"] / each[OURS]["time_ms"] for each in timings]


def mean_and_worst(ratios: Sequence[float]) -> tuple[float, float]:
    return statistics.geometric_mean(ratios), min(ratios)
