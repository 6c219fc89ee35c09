"""Small ONNX models, built in memory."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOAT = onnx.TensorProto.FLOAT
MICROSOFT = "com.microsoft"


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), output.split(), **attributes)


def graph(nodes, inputs=None, stored=None, element=FLOAT):
    """In `stored`, a tuple is the shape of a weight, and anything else is a value."""
    dtype = helper.tensor_dtype_to_np_dtype(element)
    initializers = [
        numpy_helper.from_array(np.ones(v, dtype) if isinstance(v, tuple) else np.array(v), name)
        for name, v in (stored or {}).items()
    ]
    typed = [helper.make_tensor_value_info(n, element, dims) for n, dims in (inputs or {}).items()]
    outputs = [helper.make_tensor_value_info(nodes[-1].output[0], element, None)]
    return helper.make_graph(nodes, "sample", typed, outputs, initializers)


def model(*arguments, functions=(), **options):
    opsets = [helper.make_opsetid(*each) for each in (("", 18), ("own", 1), (MICROSOFT, 1))]
    built = graph(*arguments, **options)
    return helper.make_model(built, opset_imports=opsets, functions=functions, ir_version=9)


def classifier(batch="N", name="first", flat=(-1, 256)):
    """Two convolutions of one shape, then a product."""
    nodes = [
        node("Conv", "x w", "a", pads=[1] * 4, name=name),
        node("Relu", "a", "b"),
        node("Conv", "b w", "c", pads=[1] * 4, name="second"),
        node("Reshape", "c flat", "d", name="flatten"),
        node("Gemm", "d fc bias", "y", transB=1, name="head"),
    ]
    stored = {"w": (4, 4, 3, 3), "flat": list(flat), "fc": (10, 256), "bias": (10,)}
    return model(nodes, {"x": [batch, 4, 8, 8]}, stored)


def saved(folder, built):
    path = folder / "net.onnx"
    path.write_bytes(built.SerializeToString())
    return path
