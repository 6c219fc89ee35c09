"""python -m benchmarks.gemm_quantized SHAPES.csv: decoding, beside cuBLAS or ONNX Runtime.

Each side runs back to back through copies of its weights that together exceed any cache.
"""

import sys
from collections.abc import Iterator
from typing import Any

import pyopencl.array

from benchmarks import vendor
from benchmarks.bandwidth import device_copy
from benchmarks.contest import Contender
from benchmarks.harness import OURS, Case, main
from search_spaces.gemm_quantized import dequantized
from tuner import ops
from tuner.definition import Work
from tuner.errors import InputError

_ALL_COPIES_BYTES, _MOST_COPIES = 768 << 20, 256


def _copies(size: int) -> int:
    return max(2, min(_MOST_COPIES, _ALL_COPIES_BYTES // size))


def _ours(case: Case, expected: Any, work: Work) -> Contender:
    def on_device(name: str) -> Any:
        return pyopencl.array.to_device(case.queue, case.problem.values[name])

    a, bits = on_device("a"), case.shape.bits
    calls = [
        ops.bind(ops.gemm_quantized, a, on_device("weights"), on_device("scales"), bits=bits)
        for _ in range(_copies(work.bytes))
    ]

    def run(count: int) -> None:
        for call in calls * count:
            call.enqueue()
        case.queue.finish()

    return Contender(OURS, run, calls[-1].out.get, expected, work, len(calls))


def contenders(case: Case) -> Iterator[Contender]:
    shape, values = case.shape, case.problem.values
    if shape.canonical.keys() & {"zeros", "bias", "residual", "activation"}:
        raise InputError(f"cannot benchmark {shape}; leave out zero points and the epilogue")
    assert case.problem.expected is not None
    # Every side is credited with the quantised bytes, so rates compare as times do.
    expected, work = case.problem.expected["c"], Work(0, case.work.bytes)
    yield _ours(case, expected, work)
    yield device_copy(case.queue, Work(0, _ALL_COPIES_BYTES))
    if torch := vendor.torch_on(case.device, shape.precision):
        whole = dequantized(shape, values, slice(None)).astype(shape.dtype)
        count = _copies(whole.nbytes)

        def products(a: Any, *copies: Any) -> Any:
            return [torch.matmul(a, each.mT) for each in copies][-1]

        inputs = values["a"], *[whole] * count
        yield vendor.graph_contender("cublas", torch, products, inputs, expected, work, count)
    if case.device.is_cpu and shape.precision == "fp32":
        node = {"K": shape.k, "N": shape.n, "bits": shape.bits, "block_size": shape.block}
        weights = values["weights"], values["scales"]
        node |= {"accuracy_level": 1, "domain": "com.microsoft", "copies": _copies(work.bytes)}
        yield vendor.onnx_runtime("MatMulNBits", values["a"], weights, expected, work, **node)


if __name__ == "__main__":
    sys.exit(main("gemm_quantized", contenders))
