"""What else solves a case: the vendors' libraries, CLBlast, or the device's own copy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from benchmarks import clblast, vendor
from benchmarks.cases import Case, copies_of
from benchmarks.contest import Contender
from search_spaces.gemm_quantized import dequantized
from tuner.definition import Work

_ONNX_ACTIVATIONS = {"relu": "Relu", "gelu": "Gelu", "sigmoid": "Sigmoid"}


def peers(case: Case) -> Iterator[Contender]:
    """Those that are installed, and can run it."""
    yield from _BY_FAMILY.get(case.kernel.name, _copy)(case)
    if (call := _clblast_call(case)) is not None:
        out = case.on_device(case.start())
        yield case.contender("clblast", out, [partial(call, out)])


def _convolution(case: Case) -> Iterator[Contender]:
    shape, values, steps = case.shape, case.problem.values, case.steps()
    is_transposed = case.kernel.name == "conv_transpose"
    order = (0, 1, 2, 3) if shape.layout == "nchw" else (0, 3, 1, 2)
    x, w, y = (each.transpose(order) for each in (values["x"], values["w"], case.expected))
    w = w if is_transposed or not shape.flip else np.flip(w, (2, 3))
    bias = [values["bias"]] if shape.bias else []
    extra = (shape.output_padding_h, shape.output_padding_w) if is_transposed else None
    own: dict[str, Any] = {"output_padding": extra} if extra else {}
    if torch := vendor.torch_on(case.device, shape.precision):
        functions = torch.nn.functional
        options = {"stride": steps["stride"], "padding": steps["pad"], "groups": shape.groups}
        options |= {"dilation": steps["dilation"], **own}

        def apart(*arrays: Any) -> Any:
            function = functions.conv_transpose2d if is_transposed else functions.conv2d
            return _activated(torch, shape.activation, function(*arrays, **options))

        def fused(*arrays: Any) -> Any:
            return torch.cudnn_convolution_relu(*arrays, *steps.values(), shape.groups)

        def stored_as(axes: tuple[int, ...], function: Callable[..., Any]) -> Contender:
            def call(image: Any, weights: Any, *others: Any) -> Any:
                views = (each.permute(*np.argsort(axes).tolist()) for each in (image, weights))
                return function(*views, *others)

            stored = [x.transpose(axes), w.transpose(axes), *bias]
            return vendor.graph_contender("cudnn", torch, call, stored, y, case.work)

        can_fuse = bias and shape.activation == "relu" and not is_transposed
        forms = (apart, fused) if can_fuse else (apart,)
        layouts = (0, 1, 2, 3), (0, 2, 3, 1)
        yield vendor.fastest(*(stored_as(axes, form) for axes in layouts for form in forms))
    if case.device.is_cpu and shape.precision == "fp32":
        node: dict[str, Any] = {
            "strides": steps["stride"],
            "pads": 2 * steps["pad"],
            "group": shape.groups,
        }
        node |= {"dilations": steps["dilation"], "then": _ONNX_ACTIVATIONS.get(shape.activation)}
        operator, weights = "ConvTranspose" if is_transposed else "Conv", [w.copy(), *bias]
        yield vendor.onnx_runtime(operator, x.copy(), weights, y, case.work, **node | own)


def _product(case: Case) -> Iterator[Contender]:
    shape, values = case.shape, case.problem.values
    inputs = [values[name] for name in ("a", "b", "bias") if name in values]
    activation = str(shape.values.get("activation", "none"))

    def op(a: Any, b: Any) -> tuple[Any, Any]:
        return a.mT if shape.trans_a else a, b.mT if shape.trans_b else b

    if torch := vendor.torch_on(case.device, shape.precision):

        def call(a: Any, b: Any, bias: Any = None) -> Any:
            if bias is None:
                return _activated(torch, activation, torch.matmul(*op(a, b)))
            if activation in ("relu", "gelu"):  # cuBLASLt's own epilogue
                fused = getattr(torch, "_addmm_activation")  # noqa: B009
                return fused(bias, *op(a, b), use_gelu=activation == "gelu")
            return _activated(torch, activation, torch.addmm(bias, *op(a, b)))

        yield vendor.graph_contender("cublas", torch, call, inputs, case.expected, case.work)
    if case.device.is_cpu and shape.dtype.itemsize > 2 and (len(inputs), activation) == (2, "none"):
        c = case.start()
        yield case.contender("numpy", c, [partial(np.matmul, *op(*inputs), out=c)])


def _activated(torch: Any, activation: str, values: Any) -> Any:
    return values if activation == "none" else getattr(torch.nn.functional, activation)(values)


def _quantized(case: Case) -> Iterator[Contender]:
    shape, values, facts = case.shape, case.problem.values, (case.expected, case.work)
    if torch := vendor.torch_on(case.device, shape.precision):
        whole = dequantized(shape, values, slice(None)).astype(shape.dtype)
        count = copies_of(whole.nbytes)

        def products(a: Any, *copies: Any) -> Any:
            return [torch.matmul(a, each.mT) for each in copies][-1]

        inputs = values["a"], *[whole] * count
        yield vendor.graph_contender("cublas", torch, products, inputs, *facts, count)
    if case.device.is_cpu and shape.precision == "fp32":
        node = {"K": shape.k, "N": shape.n, "bits": shape.bits, "block_size": shape.block}
        node |= {"accuracy_level": 1, "domain": "com.microsoft"}
        weights = [values[name] for name in ("weights", "scales", "zero_points") if name in values]
        count = copies_of(case.work.bytes)
        yield vendor.onnx_runtime("MatMulNBits", values["a"], weights, *facts, count, **node)


def _copy(case: Case) -> Iterator[Contender]:
    """The ceiling for a kernel that only moves data: as many bytes, read plus written."""
    values = np.random.default_rng(0).random(max(1, case.work.bytes // 8), np.float32)
    source, target = case.on_device(values), case.on_device(np.zeros_like(values))

    def run(count: int) -> None:
        for _ in range(count):
            cl.enqueue_copy(case.queue, target.base_data, source.base_data)
        case.queue.finish()

    yield Contender("copy", run, target.get, values, Work(0, 2 * values.nbytes))


def _clblast_call(case: Case) -> Callable[[Any], None] | None:
    """It takes the output. CLBlast has only the plain forms, in fp32 and fp64."""
    shape, family = case.shape, case.kernel.name
    modes = {"groups", "layout", "batch", "bias", "residual", "activation", "dst_rows", "dst_cols"}
    routines: dict[str, Callable[..., None]] = {
        "convgemm": clblast.convgemm,
        "gemm": clblast.gemm,
        "im2col": clblast.im2col,
        "col2im": clblast.col2im,
        "transpose_pad": lambda queue, shape, *arrays: clblast.transpose(queue, shape, 1, *arrays),
    }
    is_plain = shape.precision in ("fp32", "fp64") and not modes & shape.canonical.keys()
    # On a CPU it takes seconds for what the others do in milliseconds.
    if family not in routines or not is_plain or case.device.is_cpu or not clblast.library():
        return None
    names = (name for name, array in case.problem.arrays.items() if array.role == "input")
    arrays = [case.on_device(case.problem.values[name]) for name in names]
    return partial(routines[family], case.queue, shape, *arrays)


_BY_FAMILY = {
    "convgemm": _convolution,
    "conv_transpose": _convolution,
    "gemm": _product,
    "gemm_image": _product,
    "gemm_quantized": _quantized,
}
