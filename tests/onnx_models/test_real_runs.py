"""Shapes from ONNX Runtime, its own operators, and the calls that find the layers' records."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from support.onnx_samples import MICROSOFT, classifier, graph, model, node, saved
from support.replaying import replay

import tuner
from tuner.definition.shape import Range
from tuner.errors import InputError
from tuner.onnx.reader import Options, read_network

RNG = np.random.default_rng(0)


def random(*sizes):
    return RNG.standard_normal(sizes, np.float32)


@pytest.fixture
def speech(tmp_path):
    """The data says how many frames the decoder gets. Some nodes have no name."""
    nodes = [
        node("Constant", "", "zero", value_int=0),
        node("Range", "zero count one", "index"),
        node("Gather", "x index", "frames", axis=2),
        node("ConvTranspose", "frames w", "y", strides=[2], name="decoder"),
    ]
    built = model(nodes, {"x": ["N", 2, 20]}, {"w": (2, 3, 4), "one": 1})
    built.graph.input.append(helper.make_tensor_value_info("count", TensorProto.INT64, []))
    return saved(tmp_path, built)


def sample(folder, count=5, **others):
    np.savez(
        folder / f"{count}.npz", **{"x": np.ones((2, 2, 20)), "count": np.int32(count)} | others
    )
    return folder / f"{count}.npz"


def run_optimised(path, *feeds):
    """Gives the profile, and the model as the optimiser left it."""
    options, optimised = onnxruntime.SessionOptions(), path.with_name("optimised.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(path.with_name("profile"))
    options.optimized_model_filepath, options.log_severity_level = str(optimised), 3
    session = onnxruntime.InferenceSession(path, options)
    for feed in feeds:
        session.run(None, feed)
    return path.with_name(session.end_profiling().rpartition("/")[2]), optimised


def shapes(path, **options):
    return [str(layer.shape) for layer in read_network(path, Options(**options)).layers]


def test_samples_and_profiles_give_the_sizes_that_the_data_decides(speech, tmp_path):
    with pytest.raises(InputError, match="--sample"):
        shapes(speech)
    shape = "n=2,c=2,h=1,w={},k=3,r=1,s=4,stride_w=2".format
    assert shapes(speech, samples=[sample(tmp_path)]) == [shape(5)]
    assert shapes(speech, samples=[sample(tmp_path, n) for n in (9, 3, 5)]) == [shape("3..9")]
    feeds = ({"x": random(2, 2, 20), "count": np.array(n)} for n in (4, *range(19, 2, -1)))
    profile, _ = run_optimised(speech, *feeds)
    assert shapes(speech, profiles=[profile]) == [shape("3..19")]
    profile.write_text(profile.read_text().replace("\n", "\r\n"), encoding="utf-8-sig")
    assert shapes(speech, profiles=[profile]) == [shape("3..19")]


def test_an_optimised_file_and_an_optimised_run_are_read(tmp_path):
    path = saved(tmp_path, classifier())
    profile, optimised = run_optimised(path, {"x": random(3, 4, 8, 8)})
    assert shapes(path, profiles=[profile]) == shapes(path, batch=3)
    network = read_network(optimised, Options(batch=3))
    assert [layer.shape.activation for layer in network.layers] == ["relu", "none", "none"]
    assert network.coverage == 1


@pytest.mark.parametrize("names", [("square", "narrow"), ("", "")])
def test_the_branch_that_ran_is_read(tmp_path, names):
    branches = {
        "then_branch": graph([node("MatMul", "x x", "t", name=names[0])]),
        "else_branch": graph([node("MatMul", "x w", "t", name=names[1])]),
    }
    built = model([node("If", "flag", "y", **branches)], {"x": [4, 4]}, {"w": (4, 2)})
    built.graph.input.append(helper.make_tensor_value_info("flag", TensorProto.BOOL, []))
    for flag, expected in ((True, "m=4,n=4,k=4"), (False, "m=4,n=2,k=4")):
        np.savez(tmp_path / "s.npz", x=random(4, 4), flag=flag)
        assert shapes(saved(tmp_path, built), samples=[tmp_path / "s.npz"]) == [expected]


def test_bad_samples_and_profiles_are_named(speech, tmp_path):
    def written(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    np.savez(tmp_path / "few.npz", x=random(1, 2, 20))
    np.savez(tmp_path / "wraps.npz", x=random(1, 2, 20), count=np.uint64(2**63))
    event = {"op_name": "Relu", "input_type_shape": [], "output_type_shape": []}
    foreign = json.dumps([{"name": "a_kernel_time", "ts": 0, "args": event}]).encode()
    for options, cause in (
        ({"samples": [tmp_path / "absent.npz"]}, "cannot read"),
        ({"samples": [written("cut.npz", sample(tmp_path).read_bytes()[:300])]}, "no .npz file"),
        ({"samples": [sample(tmp_path, 1, x=np.array([{}]))]}, "plain arrays"),
        ({"samples": [sample(tmp_path, 2, X=1)]}, "'X'"),
        ({"samples": [tmp_path / "few.npz"]}, "lacks the model's input 'count'"),
        ({"samples": [sample(tmp_path, 3, x=np.ones((2, 2, 20), complex))]}, "takes float32"),
        ({"samples": [sample(tmp_path, 4, x=random(2, 9))]}, "ONNX Runtime cannot run"),
        ({"samples": [sample(tmp_path, 6, x=np.full((2, 2, 20), 1e60))]}, r"holds 1e\+60"),
        ({"samples": [tmp_path / "wraps.npz"]}, "does not fit the model's int64"),
        ({"samples": [sample(tmp_path)], "batch": 2}, "leave out --batch"),
        ({"profiles": [written("a.json", b'{"a": [1]}')]}, "no profile"),
        ({"profiles": [written("b.json", b'[{"name": 1}')]}, "JSON"),
        ({"profiles": [written("c.json", foreign)]}, "another model"),
    ):
        with pytest.raises(InputError, match=cause) as refusal:
            shapes(speech, **options)
        assert "\n" not in str(refusal.value)


@pytest.mark.slow
@pytest.mark.device
def test_the_natural_call_of_each_layer_finds_its_record_and_is_right(tune, tmp_path):
    def own(operator, inputs, output, **attributes):
        return node(operator, inputs, output, domain=MICROSOFT, **attributes)

    window = {"strides": [2, 1], "pads": [1, 0, 0, 1]}
    nodes = [
        own("FusedConv", "x w wb", "a", activation="Relu", **window),
        node("ConvTranspose", "a up ub", "b", output_padding=[1, 0], group=2, **window),
        node("Reshape", "b rows", "c"),
        own("MatMulNBits", "c q4 s4 z4", "d", K=48, N=24, bits=4, block_size=32),
        node("Add", "d bias", "e"),
        own("Gelu", "e", "f"),
        own("MatMulNBits", "f q8 s8", "g", K=24, N=24, bits=8, block_size=16),
        node("Add", "g f", "h"),
        own("FusedMatMul", "h h", "i", transB=1, alpha=0.5),
        node("Flatten", "i", "j"),
        own("FusedGemm", "j fc fb", "y", transB=1, activation="Relu"),
    ]
    stored = {"w": random(4, 3, 3, 2), "wb": random(4), "up": random(4, 3, 2, 2), "ub": random(6)}
    stored |= {"rows": [2, -1, 48], "bias": random(24), "fc": random(5, 36), "fb": random(5)}
    stored |= {"s4": random(48), "s8": random(48) / 99}
    for name, sizes in {"q4": (24, 2, 16), "z4": (24,), "q8": (24, 2, 16)}.items():
        stored[name] = RNG.integers(0, 256, sizes, np.uint8)
    built, feed = model(nodes, {"x": [2, 3, 8, 6]}, stored), {"x": random(2, 3, 8, 6)}
    done = tune.json("model", saved(tmp_path, built), "--trials", 6)
    assert [each["variant"] for each in done["results"]] == ["", "", "cold", "cold", "", ""]
    tuner.on_miss(f"log={tmp_path / 'misses'}")
    try:
        errors = dict(replay(built, done["layers"], feed))
    finally:
        tuner.on_miss(None)
    assert len(errors) == 6 and max(errors.values()) < 1e-5
    assert not (tmp_path / "misses").exists()
    for layer in done["layers"]:
        plain = layer["shape"] | {"bias": 0, "residual": 0, "activation": "none"}
        assert tuner.lookup(layer["kernel"], plain).record.key.shape == layer["shape"]


def two_products(sizes, name=str):
    """Two inputs that look alike, each read by nodes that the optimiser fuses."""
    nodes = [
        node("MatMul", "x w", "a", name=name("first")),
        node("Add", "a bias", "b"),
        node("MatMul", "z w", "c", name=name("second")),
        node("Add", "c bias", "y"),
    ]
    built = model(nodes, {"x": ["S", *sizes], "z": ["T", *sizes]}, {"w": (16, 8), "bias": (8,)})
    built.graph.output.append(helper.make_empty_tensor_value_info("b"))
    return built


def test_a_profile_gives_each_input_the_size_that_its_own_readers_saw(tmp_path):
    path = saved(tmp_path, two_products([16]))
    profile, _ = run_optimised(path, {"x": random(3, 16), "z": random(100, 16)})
    assert shapes(path, profiles=[profile]) == shapes(path, dims={"S": 3, "T": 100})
    nodes = [node("Conv", "x w", "a"), node("Relu", "a", "b"), node("Conv", "z w", "y")]
    built = model(nodes, {"x": [1, 16, "S", "S"], "z": [1, 16, "T", "T"]}, {"w": (16, 16, 3, 3)})
    built.graph.output.append(helper.make_empty_tensor_value_info("b"))
    feed = {"x": random(1, 16, 8, 8), "z": random(1, 16, 40, 40)}
    profile, _ = run_optimised(saved(tmp_path, built), feed)
    assert shapes(path, profiles=[profile]) == shapes(path, dims={"S": 8, "T": 40})
    other = model([node("Conv", "x w", "c", name="c")], {"x": [1, 16, 8, 8]}, {"w": (2, 16, 1, 1)})
    with pytest.raises(InputError, match="another model"):
        shapes(saved(tmp_path, other), profiles=[profile])


def test_a_profile_that_leaves_a_size_in_doubt_needs_dim(tmp_path):
    path = saved(tmp_path, two_products([16], name=lambda _: ""))
    profile, _ = run_optimised(path, {"x": random(3, 16), "z": random(100, 16)})
    with pytest.raises(InputError, match=r"no clear size .* 'S', 'T'; add --dim .* --sample"):
        shapes(path, profiles=[profile])
    dims = {"S": 3, "T": 100}
    assert shapes(path, profiles=[profile], dims=dims) == shapes(path, dims=dims)


@pytest.mark.parametrize("batch", ["N", 3])
def test_options_must_agree_with_a_profile(tmp_path, batch):
    path = saved(tmp_path, classifier(batch))
    profiles = [run_optimised(path, {"x": random(3, 4, 8, 8)})[0]]
    assert shapes(path, profiles=profiles, batch=3) == shapes(path, batch=3)
    with pytest.raises(InputError, match=r"^--batch is 32, but the profile has a run at 3"):
        shapes(path, profiles=profiles, batch=32)
    if batch == "N":
        for size, cause in ((4, "^--dim N is 4, but"), (Range(1, 64), "--dim's range")):
            with pytest.raises(InputError, match=cause):
                shapes(path, profiles=profiles, dims={"N": size})


def test_halves_stay_halves_after_an_operator_of_onnx_runtime(tmp_path):
    nodes = [
        node("Gelu", "x", "a", domain=MICROSOFT),
        node("Transpose", "a", "t"),
        node("MatMul", "a t", "b"),
        node("Cast", "b", "c", to=TensorProto.FLOAT),
        node("Gelu", "c", "d", domain=MICROSOFT),
        node("MatMul", "d d", "e"),
        node("Cast", "e", "y", to=TensorProto.FLOAT16),
    ]
    path = saved(tmp_path, model(nodes, {"x": ["N", 16]}, element=TensorProto.FLOAT16))
    np.savez(tmp_path / "s.npz", x=random(4, 16))
    for options in (Options(batch=4), Options(samples=[tmp_path / "s.npz"])):
        assert [x.shape.precision for x in read_network(path, options).layers] == ["fp16", "fp32"]


def test_the_fixed_batch_of_an_optimised_file_is_overridden(tmp_path):
    found = []
    for batch in ("N", 1):
        _, optimised = run_optimised(saved(tmp_path, classifier(batch, flat=(0, -1))))
        found.append(shapes(optimised, batch=5))
    assert found[0] == found[1] and len(found[0]) == 3
    # Here the batch becomes the columns too, which a run at the file's batch cannot show.
    nodes = [
        node("FusedMatMul", "x x", "a", domain=MICROSOFT, transB=1),
        node("MatMul", "a x", "y"),
    ]
    network = read_network(saved(tmp_path, model(nodes, {"x": [2, 4]})), Options(batch=5))
    assert [layer.name for layer in network.layers] == ["a"] and network.coverage is None
    nodes = [node("Gelu", "x", "a", domain=MICROSOFT), node("Reshape", "a to", "b", name="heads")]
    built = model([*nodes, node("MatMul", "b b", "y")], {"x": [1, 16]}, {"to": [4, 4]})
    with pytest.raises(InputError, match="Reshape 'heads' holds the batch at 1"):
        shapes(saved(tmp_path, built), batch=2)


def test_a_sample_reaches_into_functions_beside_external_weights(tmp_path):
    body = [
        node("NonZero", "p", "places"),
        node("Cast", "places", "a", to=TensorProto.FLOAT),
        node("MatMul", "v a", "q", name="product"),
    ]
    function = helper.make_function(
        "own", "F", ["p", "v"], ["q"], body, [helper.make_opsetid("", 18)]
    )
    call = node("F", "x w", "y", domain="own")
    built = model([call], {"x": [3, 3]}, {"w": (600, 2)}, functions=[function])
    onnx.save(built, tmp_path / "net.onnx", save_as_external_data=True, location="weights.bin")
    np.savez(tmp_path / "s.npz", x=np.eye(3))
    assert shapes(tmp_path / "net.onnx", samples=[tmp_path / "s.npz"]) == ["m=600,n=3,k=2"]
