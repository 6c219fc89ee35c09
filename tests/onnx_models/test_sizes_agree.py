"""Layers have the sizes that ONNX Runtime gives them, at every size of a range."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from support.onnx_samples import model, node, saved

from tuner.definition.shape import Range
from tuner.onnx.reader import Options, read_network

POOLS = ("MaxPool", "AveragePool", "LpPool")
MODES = ("SAME_UPPER", "SAME_LOWER", "SAME_UPPER", "VALID", "NOTSET")
POLICY = "keep_aspect_ratio_policy"


def random_chain(rng, rank, operators):
    """Each layer is followed by a 1x1 convolution, whose shape shows the sizes before it."""
    nodes, stored, last = [], {"one": rng.random((2, 2, *[1] * rank), np.float32)}, "x"
    for at, operator in enumerate(operators):
        taps, strides = rng.integers(1, 5, rank), rng.integers(1, 4, rank)
        mode = str(rng.choice(MODES))
        # ONNX Runtime's Conv takes no dilation with SAME.
        most = 1 if operator == "Conv" and mode.startswith("SAME") else 2
        said = {"strides": strides, "dilations": rng.integers(1, most + 1, rank), "auto_pad": mode}
        if mode == "NOTSET":
            said["pads"] = rng.integers(0, np.tile(taps, 2))
        if operator == "ConvTranspose":
            said["output_padding"] = rng.integers(0, strides)
        if operator in POOLS:
            said |= {"kernel_shape": taps, "ceil_mode": rng.integers(2)}
        else:
            stored[f"w{at}"] = rng.random((2, 2, *taps), np.float32)
        said = {name: np.asarray(value).tolist() for name, value in said.items()}
        inputs = last if operator in POOLS else f"{last} w{at}"
        nodes += [node(operator, inputs, f"a{at}", **said), node("Conv", f"a{at} one", f"b{at}")]
        last = f"b{at}"
    built = model(nodes, {"x": [1, 2, *"HW"[-rank:]]}, stored)
    built.opset_import[0].version = int(rng.choice([19, 22]))
    return built


def runner(built):
    """Gives every tensor of a run, or None for sizes that ONNX Runtime refuses."""
    whole = onnx.ModelProto.FromString(built.SerializeToString())
    names = [each.output[0] for each in whole.graph.node]
    del whole.graph.output[:]
    whole.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(whole.SerializeToString(), options)
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in built.graph.initializer}

    def run(sizes):
        x = np.random.default_rng(0).random((1, 2, *sizes), np.float32)
        try:
            results = session.run(names, {"x": x})
        except Exception:
            return None
        # A window of padding alone gives MaxPool's least number, and later layers overflow.
        is_void = any(each.size == 0 or not np.abs(each).max() < 1e30 for each in results)
        return None if is_void else stored | {"x": x} | dict(zip(names, results, strict=True))

    return run


def reproduces(layer, tensors, layer_node):
    """Whether the layer holds the node's sizes, and computes its result there."""
    x, w, y = (tensors[name] for name in (*layer_node.input, layer_node.output[0]))
    x, w, y = (each[:, :, None] if each.ndim == 3 else each for each in (x, w, y))
    sizes = dict(zip("hw", x.shape[2:], strict=True))
    for name, size in sizes.items():
        low, high = layer.shape.ranges.get(name, [layer.shape[name]] * 2)
        if not low <= size <= high:
            return False
    try:
        shape = layer.kernel.shape(layer.shape.values | sizes)
    except ValueError:
        return False
    ours = layer.kernel.reference(shape, {"x": x, "w": w})["y"]
    return ours.shape == y.shape and np.allclose(ours, y, rtol=1e-4)


def lost_nodes(built, network, tensors):
    convolutions = (each for each in built.graph.node if "Conv" in each.op_type)
    return [
        each.output[0]
        for each in convolutions
        if not any(
            reproduces(layer, tensors, each)
            for layer in network.layers
            if each.output[0] in layer.nodes
        )
    ]


def compare_chains(tmp_path, seeds):
    compared = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        rank, kinds = 1 + seed % 2, ["ConvTranspose", "ConvTranspose", "Conv", *POOLS]
        built = random_chain(rng, rank, rng.choice(kinds, rng.integers(1, 4)).tolist())
        sizes = rng.integers(3, 30, rank).tolist()
        if (tensors := runner(built)(sizes)) is not None:
            dims = dict(zip("HW"[-rank:], sizes, strict=True))
            network = read_network(saved(tmp_path, built), Options(dims=dims))
            assert lost_nodes(built, network, tensors) == [], seed
            compared += 1
    assert compared > len(seeds) / 2


def compare_ranges(tmp_path, seeds):
    compared = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        rank, kinds = 1 + (seed % 3 == 0), ["Conv", "Conv", "Conv", "ConvTranspose", "AveragePool"]
        built = random_chain(rng, rank, [*rng.choice(kinds, rng.integers(3)).tolist(), "Conv"])
        lows = rng.integers(20, 40, rank).tolist()
        spans = [Range(low, low + int(rng.integers(1, 30 if rank == 1 else 6))) for low in lows]
        run, dims = runner(built), dict(zip("HW"[-rank:], spans, strict=True))
        if run(lows) is not None:
            network = read_network(saved(tmp_path, built), Options(dims=dims))
            assert network.notes == []
            for sizes in itertools.product(*(range(low, high + 1) for low, high in spans)):
                assert lost_nodes(built, network, run(sizes)) == [], (seed, sizes)
            compared += 1
    assert compared > len(seeds) / 2


def test_sizes_agree_with_onnx_runtime(tmp_path):
    compare_chains(tmp_path, range(100))


def test_a_range_loses_no_size(tmp_path):
    compare_ranges(tmp_path, range(20))


@pytest.mark.slow
def test_many_more_chains(tmp_path):
    compare_chains(tmp_path, range(100, 1200))
    compare_ranges(tmp_path, range(20, 150))


@pytest.mark.parametrize("mode", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("wanted", [[8], [11], [12]])
def test_an_output_shape_is_followed(tmp_path, mode, wanted):
    said = {"strides": [2], "output_shape": wanted, "auto_pad": mode}
    nodes = [node("ConvTranspose", "x w", "a", **said), node("Conv", "a w", "y")]
    weights = np.random.default_rng(0).random((2, 2, 3), np.float32)
    built = model(nodes, {"x": [1, 2, 5]}, {"w": weights})
    network = read_network(saved(tmp_path, built), Options())
    assert lost_nodes(built, network, runner(built)([5])) == []


def test_two_samples_hold_the_paddings_between_them_and_count_once(tmp_path):
    nodes = [
        node("Conv", "x w", "a", auto_pad="SAME_UPPER", strides=[2]),
        node("Einsum", "a a", "y", equation="nct,nct->n"),
    ]
    path = saved(tmp_path, model(nodes, {"x": [1, 2, "T"]}, {"w": (2, 2, 3)}))
    samples = [tmp_path / "16.npz", tmp_path / "64.npz"]
    for sample in samples:
        np.savez(sample, x=np.ones((1, 2, int(sample.stem)), np.float32))
    network = read_network(path, Options(samples=samples))
    assert [each.shape.written["w"] for each in network.layers] == ["16..64", "17..63"]
    assert network.coverage == read_network(path, Options(dims={"T": 64})).coverage


def test_sizes_that_no_range_holds_are_named(tmp_path):
    path = saved(tmp_path, model([node("Conv", "x x", "y")], {"x": [1, "C", 2, 2]}))
    assert "between them" in read_network(path, Options(dims={"C": Range(2, 9)})).notes[0]


def test_shapes_are_not_written_over_external_weights(tmp_path, tune):
    built = model([node("MatMul", "x w", "y")], {"x": [4, 64]}, {"w": (64, 64)})
    onnx.save(built, tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    options = "--list", "--write-shapes", tmp_path / "net.data"
    assert "another file" in tune.refusal("model", tmp_path / "net.onnx", *options)


@pytest.mark.parametrize("low", [1, 4, 9])
def test_a_range_that_starts_too_low_holds_every_size_that_runs(tmp_path, low):
    nodes = [
        node("Conv", "x w", "a"),
        node("Conv", "a w", "b", auto_pad="SAME_LOWER", strides=[2, 2]),
        node("Conv", "b w", "y"),
    ]
    weights = np.random.default_rng(0).random((2, 2, 3, 3), np.float32)
    built = model(nodes, {"x": [1, 2, "H", "W"]}, {"w": weights})
    dims = {"H": Range(low, 12), "W": Range(2, 11)}
    network, run = read_network(saved(tmp_path, built), Options(dims=dims)), runner(built)
    for sizes in itertools.product(range(max(7, low), 13), range(7, 12)):
        assert lost_nodes(built, network, run(sizes)) == [], sizes


@pytest.mark.parametrize(
    ("operator", "opset", "operands", "target", "said"),
    [
        ("Resize", 19, ["", "t"], np.float32([1, 1, 0.7, 2.3]), {}),
        ("Resize", 19, ["", "t"], np.float32([0.9, 1.3]), {"axes": [3, 2]}),
        ("Resize", 11, ["none", "t"], np.float32([1, 1, 0.9, 0.7]), {}),
        ("Resize", 11, ["none", "none", "t"], np.int64([1, 2, 9, 7]), {}),
        ("Resize", 10, ["t"], np.float32([1, 1, 0.7, 1.3]), {}),
        ("Upsample", 9, ["t"], np.float32([1, 1, 2.3, 1.3]), {}),
        ("Upsample", 7, [], np.float32([]), {"scales": [1.0, 1.0, 2.3, 1.3]}),
        *(
            ("Resize", 19, ["", "", "t"], np.int64([8, 29]), {"axes": [2, 3], POLICY: policy})
            for policy in ("not_larger", "not_smaller")
        ),
    ],
)
def test_a_resize_rounds_as_in_onnx_runtime(tmp_path, operator, opset, operands, target, said):
    nodes = [onnx.helper.make_node(operator, ["x", *operands], ["a"], **said)]
    stored = {"w": np.ones((2, 2, 1, 1), np.float32), "t": target, "none": np.float32([])}
    built = model([*nodes, node("Conv", "a w", "y")], {"x": [1, 2, "H", "W"]}, stored)
    built.opset_import[0].version = opset
    path, run = saved(tmp_path, built), runner(built)
    for sizes in ((10, 10), (20, 30), (4, 9), (10, 23), (90, 7)):
        network = read_network(path, Options(dims=dict(zip("HW", sizes, strict=True))))
        assert lost_nodes(built, network, run(sizes)) == [], sizes
