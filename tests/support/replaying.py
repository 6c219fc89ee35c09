"""Calls tuner.ops for a model's listed layers, as a user would, on the tensors of a real run."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tuner import ops


def tensors_of(model, sample):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    names = [name for node in model.graph.node for name in node.output if name]
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.set_seed(0)
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(names, sample)
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    return stored | sample | dict(zip(names, results, strict=True))


def replay(model, layers, sample):
    """Yields each layer's name, and its least relative error against the tensors after its node."""
    tensors, nodes = tensors_of(model, sample), model.graph.node
    for layer in layers:
        node = next(each for each in nodes if (each.name or each.output[0]) == layer["name"])
        after, operands = [node.output[0]], []
        for later in nodes:
            if set(later.input) & set(after) and len(after) < 12:
                after.append(later.output[0])
                if later.op_type in ("Add", "BiasGelu"):
                    operands += (tensors[name] for name in later.input if name not in after)
        ours = _call(node, [tensors.get(name) for name in node.input], operands, layer["shape"])
        alike = (tensors[name] for name in after if tensors[name].shape == ours.shape)
        errors = (np.linalg.norm(ours - each) / np.linalg.norm(each) for each in alike)
        yield layer["name"], min(errors)


def _call(node, inputs, operands, shape):
    said = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    x, w, *others = (*inputs, *[None] * 4)
    own = {"bias": others[3 if node.op_type == "MatMulNBits" else 0]}
    own["residual"] = others[1] if node.op_type == "FusedConv" else None
    extras = {"activation": shape.get("activation")}
    for name in filter(shape.get, own):
        size = shape["k" if "Conv" in node.op_type else "n"]
        fitting = (each for each in operands if (each.size == size) == (name == "bias"))
        extras[name] = next(fitting) if own[name] is None else own[name]
    if node.op_type == "MatMulNBits":
        zeros = {"bits": said["bits"], "zero_points": others[1]}
        return ops.gemm_quantized(x, w, others[0], **zeros, **extras)
    if "Conv" not in node.op_type:
        flips = {f"trans_{name.lower()}": bool(said.get(f"trans{name}")) for name in "AB"}
        return ops.gemm(x, w, alpha=said.get("alpha", 1.0), **flips, **extras)
    steps = {"stride": said.get("strides", 1), "dilation": said.get("dilations", 1)}
    steps |= {"pad": said.get("pads", 0), "groups": said.get("group", 1)}
    if node.op_type == "ConvTranspose":
        extra = said.get("output_padding", 0)
        return ops.conv_transpose(x, w, output_padding=extra, **steps, **extras)
    return ops.convgemm(x, w, **steps, **extras)
