"""The 48 matrix products of all-MiniLM-L6-v2 on the device, beside ONNX Runtime on the CPU.

Each product includes its bias, GELU or residual. Softmax and layer norm are left out on both sides,
and the weights are random. It needs onnx and onnxruntime:

    python examples/python/minilm_products.py --tune 20
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pyopencl as cl
from onnx import TensorProto, helper, numpy_helper
from pyopencl.array import empty, to_device

import tuner
from tuner import ops

LAYERS, WIDTH, HEADS, INNER = 6, 384, 12, 1536
SCALE = (WIDTH // HEADS) ** -0.5
SIZES = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"up": (WIDTH, INNER), "down": (INNER, WIDTH)}
Weights = list[dict[str, tuple[Any, Any]]]


def tune(seconds: float, most_tokens: int) -> None:
    """One range serves every sentence length. The attention products run untuned."""
    linear = {"m": range(1, most_tokens + 1), "prepared": 1, "bias": 1}
    shapes = [
        linear | {"k": WIDTH, "n": WIDTH},
        linear | {"k": WIDTH, "n": INNER, "activation": "gelu"},
        linear | {"k": INNER, "n": WIDTH, "residual": 1},
    ]
    # The model's weights exceed the cache, so each product finds its own in memory.
    tuner.tune_kernel("gemm", shapes, budget=seconds, cache="cold")


def bound_layers(queue: cl.CommandQueue, weights: Weights, x: Any) -> list[ops.BoundCall[Any]]:
    """Each product's result is the `out` of its call."""
    calls: list[ops.BoundCall[Any]] = []

    def product(*arrays: Any, **options: Any) -> Any:
        calls.append(ops.bind(ops.gemm, *arrays, **options))
        return calls[-1].out

    def linear(source: Any, weight: Any, bias: Any, **options: Any) -> Any:
        return product(source, weight, bias=bias, **options)

    def by_head(array: Any) -> Any:
        return array.reshape(len(array), HEADS, -1).transpose((1, 0, 2))

    for layer in weights:
        q, k, v = (by_head(linear(x, *layer[name])) for name in "qkv")
        context = empty(queue, x.shape, x.dtype)
        product(product(q, k, trans_b=True, alpha=SCALE), v, by_head(context))
        x = linear(context, *layer["o"], residual=x)
        x = linear(linear(x, *layer["up"], activation="gelu"), *layer["down"], residual=x)
    return calls


def onnx_runtime(weights: Weights, x: Any, ours: list[Any]) -> tuple[Callable[[], object], Any]:
    """It gets its heads ready-made from our results, so that it pays for no transpose."""
    nodes, constants, feeds, outputs = [], [], {"x": x}, []

    def node(kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], **attributes))
        return f"t{len(nodes) - 1}"

    def constant(array: Any) -> str:
        constants.append(numpy_helper.from_array(array, f"w{len(constants)}"))
        return str(constants[-1].name)

    def given(array: Any, *order: int) -> str:
        array = array.reshape(len(array), HEADS, -1).transpose(order) if order else array
        feeds[name := f"x{len(feeds)}"] = np.ascontiguousarray(array)
        return name

    last = "x"
    for number, layer in enumerate(weights):
        q, k, v, _, heads = ours[8 * number : 8 * number + 5]
        outputs += [node("Gemm", last, *layer[name]) for name in "qkv"]
        scores = node("MatMul", given(SCALE * q, 1, 0, 2), given(k, 1, 2, 0))
        outputs.append(node("MatMul", scores, given(v, 1, 0, 2)))
        context = given(heads.transpose(1, 0, 2).reshape(x.shape))
        last = node("Add", node("Gemm", context, *layer["o"]), last)
        inner = node("Gelu", node("Gemm", last, *layer["up"]))
        last = node("Add", node("Gemm", inner, *layer["down"]), last)
    graph = helper.make_graph(
        nodes,
        "products",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, a.shape) for n, a in feeds.items()],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in (*outputs, last)],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for name in (*outputs, last):
        binding.bind_output(name)
    return lambda: session.run_with_iobinding(binding), session.run([last], feeds)[0]


def on_host(view: Any) -> Any:
    """pyopencl copies only contiguous arrays."""
    whole = np.empty(view.base_data.size // 4, np.float32)
    cl.enqueue_copy(view.queue, whole, view.base_data)
    return np.lib.stride_tricks.as_strided(whole, view.shape, view.strides)


def milliseconds(contenders: list[Callable[[], object]], rounds: int) -> list[float]:
    """In turns, with a pause in which the other side's threads stop spinning."""
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for run, times in zip(contenders, samples, strict=True):
            time.sleep(0.2)
            run()
            for _ in range(10):
                start = time.perf_counter()
                run()
                times.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(times) for times in samples]


def compare(
    queue: cl.CommandQueue, weights: Weights, held: Weights, x: Any, rounds: int
) -> list[Any]:
    calls = bound_layers(queue, held, to_device(queue, x))

    def forward() -> None:
        for call in calls:
            call()
        queue.finish()

    forward()
    results = [on_host(call.out) for call in calls]
    theirs, expected = onnx_runtime(weights, x, results)
    error = np.linalg.norm(results[-1] - expected) / np.linalg.norm(expected)
    assert error < 1e-5, f"the results differ by {error:.1g}"
    ours_ms, theirs_ms = milliseconds([forward, theirs], rounds)
    return [len(x), *(f"{each:.2f}" for each in (ours_ms, theirs_ms, ours_ms / theirs_ms))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="for each of three ranges")
    parser.add_argument("--tokens", type=int, nargs="+", default=[17, 128])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--output", type=Path, help="a JSON file for the table")
    arguments = parser.parse_args()
    if arguments.tune:
        tune(arguments.tune, max(arguments.tokens))
    rng = np.random.default_rng(0)

    def random(*sizes: int) -> Any:
        return rng.standard_normal(sizes, np.float32) / 4 / sizes[0] ** 0.5

    weights = [{n: (random(*s), random(s[1])) for n, s in SIZES.items()} for _ in range(LAYERS)]
    queue = ops.prepare(weights[0]["q"][1]).array.queue  # on the device that TUNER_DEVICE names
    assert queue is not None
    held: Weights = [
        {name: (ops.prepare(w), to_device(queue, bias)) for name, (w, bias) in layer.items()}
        for layer in weights
    ]
    table = [["Tokens", "`tuner.ops`, ms", "ONNX Runtime, ms", "Ratio"]]
    for tokens in arguments.tokens:
        x = rng.standard_normal((tokens, WIDTH), np.float32)
        table.append(compare(queue, weights, held, x, arguments.rounds))
    print(*(" | ".join(map(str, row)) for row in table), sep="\n")
    if arguments.output:
        report = {"device": queue.device.name, "onnxruntime": onnxruntime.__version__}
        arguments.output.write_text(json.dumps(report | {"table": table}, indent=1) + "\n")


if __name__ == "__main__":
    main()
