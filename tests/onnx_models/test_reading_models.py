import csv
import math
import random

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support.onnx_samples import MICROSOFT, classifier, graph, model, node, saved

from tuner.definition.registry import find_kernel
from tuner.definition.shape import Range
from tuner.errors import InputError
from tuner.formats.tables.shapes import read_shapes
from tuner.onnx.file import MAX_BYTES
from tuner.onnx.network import write_shapes
from tuner.onnx.reader import Options, read_network

CONV = "n={},c=4,h=8,w=8,k=4,r=3,s=3,pad=1"


@pytest.fixture
def read(tmp_path):
    return lambda built, *words, **more: read_network(
        saved(tmp_path, built), Options(*words, **more)
    )


def shapes(network):
    return {str(layer.shape): layer.repeats for layer in network.layers}


def test_repeats_are_counted_and_other_operators_named(read):
    network = read(classifier(), 3, plain=True)
    assert shapes(network) == {CONV.format(3): 2, "m=3,n=10,k=256,trans_b=1": 1}
    assert network.layers[0].nodes == ["first", "second"]
    assert network.left_out == {"Relu": 1, "Reshape": 1}
    assert (network.notes, network.headline) == ([], "100% of the arithmetic is covered")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    operator=st.sampled_from(["Conv", "ConvTranspose"]),
    size=st.integers(3, 9),
    taps=st.integers(1, 3),
    stride=st.integers(1, 3),
    dilation=st.integers(1, 2),
    padding=st.sampled_from(["VALID", "SAME_UPPER", "SAME_LOWER"])
    | st.tuples(*[st.integers(0, 3)] * 2),
)
def test_a_padded_convolution_keeps_its_outputs(
    tmp_path_factory, operator, size, taps, stride, dilation, padding
):
    assume(size > (taps - 1) * dilation + 4 * (operator != "Conv"))
    assume(operator == "Conv" or taps >= stride or not isinstance(padding, str))
    pads = {"auto_pad": padding} if isinstance(padding, str) else {"pads": list(padding)}
    rng, attributes = (
        np.random.default_rng(0),
        {"strides": [stride], "dilations": [dilation]} | pads,
    )
    x, w = rng.random((1, 2, size), np.float32), rng.random((2, 2, taps), np.float32)
    built = model([node(operator, "x w", "y", **attributes)], {"x": x.shape}, {"w": w})
    [expected] = ReferenceEvaluator(built).run(None, {"x": x})
    assume(expected.size)
    [layer] = read_network(saved(tmp_path_factory.mktemp("net"), built), Options()).layers
    ours = layer.kernel.reference(layer.shape, {"x": x[:, :, None], "w": w[:, :, None]})
    np.testing.assert_allclose(ours["y"][:, :, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("attributes", "w", "expected"),
    [
        ({"group": 4, "dilations": [2, 1]}, (8, 1, 3, 1), "k=8,r=3,s=1,dilation_h=2,groups=4"),
        ({"auto_pad": "SAME_UPPER"}, (2, 4, 3, 5), "k=2,r=3,s=5,pad_h=1,pad_w=2"),
        (
            {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
            (2, 4, 3, 3),
            "k=2,r=3,s=3,stride=2,pad_bottom=1,pad_right=1",
        ),
        ({"pads": [1, 0, 3, 0]}, (2, 4, 3, 3), "k=2,r=3,s=3,pad_h=1,pad_bottom=3"),
    ],
)
def test_convolutions(read, attributes, w, expected):
    network = read(model([node("Conv", "x w", "y", **attributes)], {"x": [1, 4, 8, 6]}, {"w": w}))
    assert (shapes(network), network.notes) == ({f"n=1,c=4,h=8,w=6,{expected}": 1}, [])


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "expected"),
    [
        ("MatMul", [[7, 2, 3], [3, 5]], {}, "m=14,n=5,k=3"),
        ("MatMul", [[2, 3], [7, 3, 5]], {}, "m=2,n=5,k=3,batch=7,stride_a=0"),
        ("MatMul", [[7, 4, 2, 3], [7, 4, 3, 5]], {}, "m=2,n=5,k=3,batch=28"),
        (
            "MatMul",
            [[7, 1, 2, 3], [4, 3, 5]],
            {},
            "m=2,n=5,k=3,batch=4,stride_a=0,outer=7,outer_stride_b=0",
        ),
        (
            "MatMul",
            [[7, 1, 6, 2, 3], [4, 1, 3, 5]],
            {},
            "m=12,n=5,k=3,batch=4,stride_a=0,outer=7,outer_stride_b=0",
        ),
        ("MatMul", [[7, 1, 6, 1, 2, 3], [4, 1, 2, 3, 5]], {}, "m=2,n=5,k=3,batch=336"),
        ("MatMul", [[3], [3, 5]], {}, "m=1,n=5,k=3"),
        ("MatMul", [[2, 3], [3]], {}, "m=2,n=1,k=3"),
        ("Gemm", [[3, 2], [5, 3]], {"transA": 1, "transB": 1}, "m=2,n=5,k=3,trans_a=1,trans_b=1"),
        ("Gemm", [[2, 3], [3, 5], [2, 5]], {}, "m=2,n=5,k=3,beta_zero=0"),
        ("Gemm", [[2, 3], [3, 5], [2, 5]], {"beta": 0.0}, "m=2,n=5,k=3"),
        ("Gemm", [[1, 3], [3, 5], [5]], {}, "m=1,n=5,k=3,bias=1"),
        ("Gemm", [[1, 3], [3, 5], [1, 5]], {}, "m=1,n=5,k=3,bias=1"),
    ],
)
def test_products(read, operator, operands, attributes, expected):
    inputs = dict(zip("abc", operands, strict=False))
    built = model([node(operator, " ".join(inputs), "y", **attributes)], inputs)
    assert shapes(read(built)) == {expected: 1}


def test_precision_is_the_models_unless_given(read):
    def product(element):
        return model([node("MatMul", "a a", "y")], {"a": [2, 2]}, element=element)

    types = onnx.TensorProto
    assert read(product(types.FLOAT16)).layers[0].shape.precision == "fp16"
    assert read(product(types.DOUBLE)).layers[0].shape.precision == "fp64"
    assert read(product(types.BFLOAT16), precision="tf32").layers[0].shape.precision == "tf32"
    with pytest.raises(InputError, match=r"bfloat16.*--precision"):
        read(product(types.BFLOAT16))


def test_only_constant_weights_are_prepared(read):
    nodes = [node("Identity", "w", "v"), node("Conv", "x v", "a"), node("Conv", "x u", "y")]
    built = model(nodes, {"x": [1, 2, 4, 4], "u": [2, 2, 1, 1]}, {"w": (2, 2, 1, 1)})
    assert [layer.shape.prepared for layer in read(built, prepared=True).layers] == [1, 0]


def test_symbolic_dimensions(read):
    built = model([node("Conv", "x w", "y")], {"x": ["N", 2, "H", None]}, {"w": (2, 2, 1, 1)})
    with pytest.raises(InputError, match=r"'H', 'x:3'; add --dim"):
        read(built, 2)
    network = read(built, None, {"H": 5, "x:3": 6})
    assert shapes(network) == {"n=1,c=2,h=5,w=6,k=2,r=1,s=1": 1}
    assert "'N' is taken as 1" in network.notes[0]
    with pytest.raises(InputError, match="unknown dimension 'h'"):
        read(built, 2, {"h": 5})
    with pytest.raises(InputError, match="contradicts"):
        read(built, 2, {"N": 5})


@pytest.mark.parametrize("flat", [(1, 256), (1, -1), (-1, 256), (0, -1)])
def test_a_fixed_batch_is_overridden(read, flat):
    network = read(classifier(1, flat=flat), 5, plain=True)
    assert shapes(network) == {CONV.format(5): 2, "m=5,n=10,k=256,trans_b=1": 1}


def test_a_reshape_that_hides_the_batch_is_named(read):
    nodes = [node("Reshape", "x to", "a", name="heads"), node("MatMul", "a w", "y")]
    built = model(nodes, {"x": [1, 12]}, {"to": [3, 4], "w": (4, 2)})
    with pytest.raises(InputError, match="Reshape 'heads' holds the batch at 1"):
        read(built, 2)


def test_shapes_that_the_model_computes_are_followed(read):
    nodes = [
        node("Shape", "x", "dims"),
        node("Div", "dims halves", "half"),
        node("Equal", "halves halves", "all"),
        node("Where", "all half dims", "chosen"),
        node("Concat", "rest chosen", "to", axis=0),
        node("Reshape", "x to", "a"),
        node("MatMul", "a w", "y"),
    ]
    built = model(nodes, {"x": ["N", 8]}, {"halves": [1, 2], "rest": [-1], "w": (4, 3)})
    assert shapes(read(built, 5)) == {"m=10,n=3,k=4": 1}


def external(built, name, location):
    [tensor] = (each for each in built.graph.initializer if each.name == name)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return built


def test_external_data_is_never_read(read, tmp_path):
    assert len(read(external(classifier(), "w", "absent.bin")).layers) == 3
    (tmp_path / "flat.bin").write_bytes(np.array([-1, 256]).tobytes())
    network = read(external(classifier(), "flat", "flat.bin"), 1)
    assert network.left_out["Gemm"] == 1
    assert network.notes[0] == (
        "'head': left out, as a shape needs the values of 'flat', which are not in the file"
    )
    assert network.coverage is None and network.headline.endswith("known for 1 Gemm")


def function(name, nodes):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, ["p"], ["q"], nodes, opsets)


def calling(functions):
    return model([node("F0", "x", "y", domain="own")], {"x": [4, 4]}, functions=functions)


def test_functions_are_inlined_within_a_limit(read):
    def doubling(depth):
        calls = (
            [node(f"F{n + 1}", *io, domain="own") for io in ("pr", "rq")] for n in range(depth)
        )
        last = function(f"F{depth}", [node("MatMul", "p p", "q")])
        return calling([*(function(f"F{n}", body) for n, body in enumerate(calls)), last])

    assert shapes(read(doubling(3))) == {"m=4,n=4,k=4": 8}
    with pytest.raises(InputError, match="limit of 50,000 nodes"):
        read(doubling(60))
    with pytest.raises(InputError, match=r"'F0' .* calls itself"):
        read(calling([function("F0", [node("F0", "p", "q", domain="own")])]))


def test_a_branch_counts_only_if_it_is_known_to_run(read):
    branches = {
        "then_branch": graph([node("MatMul", "x x", "t", name="inner")]),
        "else_branch": graph([node("Relu", "x", "e")]),
    }
    nodes = [node("If", "flag", "a", **branches), node("MatMul", "a w", "y")]
    for flag, count in ((True, 2), (False, 1)):
        assert len(read(model(nodes, {"x": [4, 4]}, {"flag": flag, "w": (4, 2)})).layers) == count
    built = model(nodes, {"x": [4, 4]}, {"w": (4, 2)})
    built.graph.input.append(helper.make_tensor_value_info("flag", onnx.TensorProto.BOOL, []))
    network = read(built)
    assert shapes(network) == {"m=4,n=2,k=4": 1}
    assert network.left_out == {"MatMul": 1, "If": 1}
    assert network.notes[0].startswith("'inner': left out")


def test_an_unknown_operator_is_passed_by_the_files_word_or_named(read):
    nodes = [
        node("MatMul", "x x", "a"),
        node("Odd", "a", "b", domain="own"),
        node("MatMul", "b x", "y"),
    ]
    built = model(nodes, {"x": ["N", "N"]})
    assert "after own.Odd 'b'" in read(built, 4).notes[1]
    built.graph.value_info.append(helper.make_tensor_value_info("b", 1, [3, "N"]))
    assert list(shapes(read(built, 4))) == ["m=4,n=4,k=4", "m=3,n=4,k=4"]


@pytest.mark.parametrize(
    ("nodes", "x", "w", "message"),
    [
        ([node("Relu", "x", "y")], [2], (1,), "it has 1 Relu"),
        ([node("Conv", "x w", "y")], [1, 2, 3, 3, 3], (2, 2, 1, 1, 1), "3-D"),
        ([node("Conv", "x w", "y")], [1, 3, 3, 3], (2, 2, 1, 1), "'y'"),
        ([node("Conv", "x w", "y", strides=[0, 0])], [1, 2, 3, 3], (2, 2, 1, 1), "'y'"),
        ([node("Conv", "x w", "y", auto_pad="ODD")], [1, 2, 3, 3], (2, 2, 1, 1), "ODD"),
        ([node("Conv", "x", "y")], [1, 2, 3, 3], (1,), "Conv 'y' is not valid"),
        ([node("MatMul", "x v", "y")], [2, 2], (1,), "its input 'v'"),
        ([node("MatMul", "x x", "y")], [2**20, 2**20], (1,), "32-bit"),
    ],
)
def test_what_cannot_be_tuned_is_refused_by_name(read, nodes, x, w, message):
    with pytest.raises(InputError, match=message):
        read(model(nodes, {"x": x}, {"w": w}))


def test_files_that_are_no_model(tmp_path):
    path, whole = tmp_path / "net.onnx", classifier().SerializeToString()
    cuts = (whole[:size] for size in range(0, len(whole) - 20, 97))
    for content in (b"n,c\n1,2\n", b"PK\3\4" * 9, b"version https://git-lfs.", *cuts):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not an ONNX model"):
            read_network(path, Options())
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for bad, message in ((path, "2 GB"), (tmp_path, "a folder"), (tmp_path / "no", "cannot read")):
        with pytest.raises(InputError, match=message):
            read_network(bad, Options())
    path.unlink()


def test_a_damaged_model_is_read_or_refused(tmp_path):
    whole = external(external(classifier(), "w", "w"), "fc", "fc").SerializeToString()
    rng, path, refused = random.Random(0), tmp_path / "net.onnx", 0
    for _ in range(200):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        try:
            assert math.prod(layer.flops for layer in read_network(path, Options()).layers) > 0
        except InputError:
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize("name", ["=cmd|' /c calc'!A0", "total", "#a", 'é,"\n\x1b[31m'])
def test_written_shapes_are_read_back_and_names_stay_text(read, tmp_path, name):
    network = read(classifier(name=name), 2, plain=True)
    files = write_shapes(network.layers, tmp_path / "s.csv")
    assert [file.path.name for file in files] == ["s.csv", "s.gemm.csv"]
    entries = [e for file in files for e in read_shapes(file.path, find_kernel(file.kernel))]
    assert {str(entry.shape): entry.weight for entry in entries} == shapes(network)
    [row] = csv.DictReader(files[0].path.read_text().splitlines())
    assert row["name"].isprintable()
    assert not row["name"].startswith("=")


def gelu(x, *products):
    head = [node("Div", f"{x} root", "d"), node("Erf", "d", "e"), node("Add", "e one", "p")]
    return [*head, *(node("Mul", *each) for each in products)]


@pytest.mark.parametrize(
    ("after", "epilogue"),
    [
        (
            [node("Add", "bias a", "b"), node("Add", "b x", "c"), node("Relu", "c", "y")],
            "bias=1,residual=1,activation=relu",
        ),
        ([node("Add", "a x", "b"), node("Add", "b bias", "y")], "bias=1,residual=1"),
        ([node("Add", "a bias", "b"), node("Add", "b bias", "y")], "bias=1"),
        ([node("Relu", "a", "b"), node("Add", "b bias", "y")], "activation=relu"),
        ([node("Add", "a column", "y")], ""),
        ([node("Add", "a a", "y")], ""),
        ([node("Relu", "a", "b"), node("Mul", "a b", "y")], ""),
        ([node("Clip", "a zero six", "y")], "activation=relu6"),
        ([node("Clip", "a zero one", "y")], ""),
        ([node("Sigmoid", "a", "s"), node("Mul", "a s", "y")], "activation=silu"),
        ([node("Sigmoid", "a", "s"), node("Mul", "x s", "y")], "activation=sigmoid"),
        (gelu("a", ("a p", "q"), ("q half", "y")), "activation=gelu"),
        (gelu("a", ("half p", "q"), ("q a", "y")), "activation=gelu"),
        (gelu("a", ("half a", "q"), ("q p", "y")), "activation=gelu"),
        (gelu("a", ("a p", "q"), ("q six", "y")), ""),
        ([node("Div", "root a", "d"), *gelu("a", ("a p", "q"), ("q half", "y"))[1:]], ""),
        ([node("Gelu", "a", "y", domain="own")], ""),
        ([node("Add", "a bias", "y", domain="own")], ""),
        ([node("Gelu", "a", "y", domain=MICROSOFT)], "activation=gelu"),
        ([node("BiasGelu", "a bias", "y", domain=MICROSOFT)], "bias=1,activation=gelu"),
    ],
)
def test_what_follows_a_layer_is_folded_only_if_the_epilogue_does_the_same(read, after, epilogue):
    numbers = {"zero": 0, "half": 0.5, "one": 1, "root": math.sqrt(2), "six": 6}
    stored = {"w": (4, 4), "bias": (4,), "column": (3, 1)} | {
        n: np.float32(v) for n, v in numbers.items()
    }
    network = read(model([node("MatMul", "x w", "a"), *after], {"x": [3, 4]}, stored))
    assert list(shapes(network)) == [f"m=3,n=4,k=4,{epilogue}".strip(",")]


def test_two_layers_that_meet_share_one_add_and_an_output_ends_the_folding(read):
    nodes = [node("Conv", "x w", "a"), node("Conv", "x w", "b"), node("Add", "a b", "c")]
    built = model([*nodes, node("Relu", "c", "y")], {"x": [1, 2, 3, 3]}, {"w": (2, 2, 1, 1)})
    built.graph.output.append(helper.make_empty_tensor_value_info("c"))
    plain = "n=1,c=2,h=3,w=3,k=2,r=1,s=1"
    assert [(x.name, str(x.shape)) for x in read(built).layers] == [
        ("a", plain),
        ("b", f"{plain},residual=1"),
    ]


@pytest.mark.parametrize(
    ("other", "stored", "headline"),
    [
        (
            node("MatMulInteger", "q v", "i"),
            {"q": np.ones((3, 4), "u1"), "v": np.ones((4, 6), "u1")},
            "25.0% of the arithmetic is covered; no kernel fits MatMulInteger (75.0%)",
        ),
        (
            node("Einsum", "x v", "i", equation="...i,ij->...j"),
            {"v": (4, 2)},
            "50.0% of the arithmetic is covered; no kernel fits Einsum (50.0%)",
        ),
        (
            node("Conv", "v v", "i"),
            {"v": (1, 1, 2, 2, 2)},
            "75.0% of the arithmetic is covered; no kernel fits Conv (25.0%)",
        ),
    ],
)
def test_the_headline_names_what_holds_the_rest(read, other, stored, headline):
    built = model([other, node("MatMul", "x w", "y")], {"x": [3, 4]}, {"w": (4, 2)} | stored)
    assert read(built).headline == headline


def test_a_range_of_a_dimension_gives_ranges_of_the_run_time_sizes(read):
    nodes = [node("Transpose", "x", "t"), node("MatMul", "x t", "a"), node("MatMul", "x w", "y")]
    built = model(nodes, {"x": ["tokens", 4]}, {"w": (4, 2)})
    network = read(built, None, {"tokens": Range(1, 9)})
    assert list(shapes(network)) == ["m=1..9,n=1..9,k=4", "m=1..9,n=2,k=4"]
    # The channels of a convolution are compiled in.
    built = model([node("Conv", "x x", "y")], {"x": [1, "C", 2, 2]})
    assert [layer.shape.c for layer in read(built, None, {"C": Range(2, 3)}).layers] == [3, 2]


def test_a_symbol_of_an_inner_tensor_can_be_given(read):
    built = model([node("Odd", "x", "b", domain="own"), node("MatMul", "b x", "y")], {"x": [4, 4]})
    built.graph.value_info.append(helper.make_tensor_value_info("b", 1, ["frames", 4]))
    assert list(shapes(read(built, None, {"frames": 30}))) == ["m=30,n=4,k=4"]


@pytest.mark.parametrize(
    ("nodes", "x", "expected", "left_out"),
    [
        ([node("Gemm", "x w row", "y")], [], "m=1..8,n=4,k=4,bias=1", {}),
        ([node("MatMul", "w x", "y")], [4], "m=4,n=4,k=4,batch=1..8,stride_a=0", {}),
        ([node("Gemm", "x w x", "y")], [], "m=1..8,n=4,k=4,beta_zero=0", {}),
        ([node("MatMul", "x w", "a"), node("Add", "a w", "y")], [4], "m=4..32,n=4,k=4", {"Add": 1}),
        (
            [node("Gemm", "x w x", "a"), node("Add", "a row", "y")],
            [],
            "m=1..8,n=4,k=4,beta_zero=0,bias=1",
            {},
        ),
    ],
)
def test_a_range_has_the_epilogue_of_its_largest_size(read, nodes, x, expected, left_out):
    built = model(nodes, {"x": ["N", *x, 4]}, {"w": (4, 4), "row": (1, 4)})
    network = read(built, None, {"N": Range(1, 8)})
    assert (shapes(network), network.left_out) == ({expected: 1}, left_out)


def test_an_end_of_a_range_that_is_refused_is_named(read):
    built = model([node("Conv", "x w", "y")], {"x": [1, 3, "H", "H"]}, {"w": (2, 3, 3, 3)})
    network = read(built, None, {"H": Range(3, 100_000)})
    assert network.coverage < 0.001
    assert "left out at its largest size" in network.notes[0] and "32-bit" in network.notes[0]
    network = read(built, None, {"H": Range(2, 9)})
    assert network.coverage == 1 and "left out at a smaller size" in network.notes[0]


def own(operator, inputs, domain=MICROSOFT, **attributes):
    return node(operator, inputs, "i", domain=domain, **attributes)


@pytest.mark.parametrize(
    ("other", "operations"),
    [
        (own("MoE", "x a up - down", k=2), 2 * 3 * 2 * 64),
        (own("QMoE", "x a up a - down a", k=2, expert_weight_bits=4), 2 * 3 * 2 * 128),
        (own("MultiHeadAttention", "q q q - - - past past"), 4 * 12 * 103),
        (own("GroupQueryAttention", "q q q past past"), 4 * 12 * 103),
        (own("Attention", "q q q - past past", "", q_num_heads=1, kv_num_heads=1), 4 * 12 * 103),
        *((own(name, "x"), 0) for name in ("SkipLayerNormalization", "FastGelu", "QLinearConcat")),
        (own("ReorderInput", "x", f"{MICROSOFT}.nchwc"), 0),
        *((own(name, "x"), None) for name in ("EPContext", "PagedAttention", "MatMulNBitsMlp")),
        *((own(name, "x w", "own"), None) for name in ("Odd", "MatMul")),
        (own("LinearRegressor", "x", "ai.onnx.ml"), None),
    ],
)
def test_foreign_operators_are_counted_or_cheap_or_leave_the_share_unknown(read, other, operations):
    other.input[:] = [name.strip("-") for name in other.input]
    stored = {"w": (4, 2), "up": (2, 8, 4), "down": (2, 4, 8), "past": (1, 1, 100, 4)}
    built = model([node("MatMul", "x w", "a"), other], {"x": [3, 4], "q": [1, 3, 4]}, stored)
    built.opset_import[0].version = 23
    built.graph.value_info.append(helper.make_tensor_value_info("i", 1, [1, 3, 4]))
    network = read(built)
    assert (None if network.coverage is None else network.uncovered.total()) == operations
    assert not any("--sample" in note for note in network.notes)


def test_an_output_of_a_branch_ends_the_folding(read):
    branch = graph([node("MatMul", "x x", "a"), node("Relu", "a", "b")])
    branch.output.append(helper.make_empty_tensor_value_info("a"))
    choice = node("If", "flag", "y z", then_branch=branch, else_branch=branch)
    assert shapes(read(model([choice], {"x": [4, 4]}, {"flag": True}))) == {"m=4,n=4,k=4": 1}
