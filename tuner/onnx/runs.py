"""The shapes that ONNX Runtime saw in real runs of a model, as its profile records them."""

import bisect
import math
import operator
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from tuner.errors import InputError, unknown
from tuner.files import decode_text, read_bytes
from tuner.formats.json_text import MAX_BYTES, parse_json
from tuner.onnx.file import Dims, Inputs, model_inputs, runnable

MAX_SAMPLE_BYTES = 2 << 30
_MOST_RUNS = 8
_SUFFIX = "_kernel_time"
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
Seen = tuple[int, Dims]
"""A tensor's element type and shape."""
Sample = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Event:
    """One run of a node. Absent operands, and weights that were packed, are not listed."""

    operator: str
    inputs: tuple[Seen, ...]
    outputs: tuple[Seen, ...]


@dataclass(frozen=True)
class Run:
    events: dict[str, Event] = field(default_factory=dict)
    """By the node's name, in the order that they ran."""
    input_shapes: Mapping[str, Dims] = field(default_factory=dict)
    """Of the model's inputs; a profile may not show them all."""

    def events_of(self, graph: onnx.GraphProto, is_main: bool) -> list[Event | None]:
        """ONNX Runtime names a nameless node by its place, in which Constants do not count."""
        found, place = [], 0
        for node in graph.node:
            generated = f"{node.op_type}_{place}" if is_main else ""
            event = self.events.get(node.name or generated)
            found.append(event if event and event.operator == node.op_type else None)
            place += node.op_type != "Constant"
        return found


def read_profile(path: Path) -> list[Run]:
    """Its runs of different shapes; of many, the smallest, the largest and some between."""
    document = parse_json(decode_text(read_bytes(path, MAX_BYTES)), str(path))
    try:
        entries = document["traceEvents"] if isinstance(document, dict) else document
        starts = sorted(each["ts"] for each in entries if each["name"] == "model_run")
        runs: dict[int, dict[str, Event]] = {}
        for each in entries:
            if each["name"].endswith(_SUFFIX) and "output_type_shape" in (said := each["args"]):
                shapes = (_seen(said[f"{side}_type_shape"]) for side in ("input", "output"))
                events = runs.setdefault(bisect.bisect(starts, each["ts"]), {})
                events[each["name"].removesuffix(_SUFFIX)] = Event(said["op_name"], *shapes)
    except (AttributeError, LookupError, TypeError, ValueError):
        runs = {}
    if not runs:
        raise InputError(
            f"{path} is no profile of ONNX Runtime with shapes in it; set enable_profiling in the "
            "session's options, run the model, and name the file that end_profiling returns"
        )
    distinct = sorted({tuple(each.items()): each for each in runs.values()}.values(), key=_volume)
    places = np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_RUNS))
    return [Run(distinct[round(place)]) for place in places]


def _seen(operands: Iterable[Mapping[str, Iterable[int]]]) -> tuple[Seen, ...]:
    types = dict(onnx.TensorProto.DataType.items())
    return tuple(
        (types.get(name.upper().removesuffix("_T"), 0), tuple(map(operator.index, dims)))
        for operand in operands
        for name, dims in operand.items()
    )


def _volume(events: Mapping[str, Event]) -> int:
    return sum(math.prod(dims) for event in events.values() for _, dims in event.outputs)


def read_sample(path: Path, graph: onnx.GraphProto) -> Sample:
    """Arrays are converted to the model's types, unless that would change their values."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(each.file_size for each in archive.infolist())
        if size > MAX_SAMPLE_BYTES:
            raise InputError(f"{path} is over the limit of 2 GB; give a smaller sample")
        with np.load(path) as arrays:
            given = {name: np.asarray(array) for name, array in arrays.items()}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise InputError(
            f"{path} is no .npz file of plain arrays; write it with numpy.savez(file, NAME=array)"
        ) from error
    types = {each.name: each.type.tensor_type.elem_type for each in model_inputs(graph)}
    if list(given) == ["arr_0"] and len(types) == 1:
        given = dict(zip(types, given.values(), strict=True))
    if extra := given.keys() - types.keys():
        raise unknown(f"input in {path}:", min(extra), types)
    if missing := types.keys() - given.keys():
        raise InputError(
            f"{path} lacks the model's input {min(missing)!r}; save it under that name"
        )
    sample = {}
    for name, array in given.items():
        dtype = helper.tensor_dtype_to_np_dtype(types[name]) if types[name] else array.dtype
        if not np.can_cast(array.dtype, dtype, "same_kind") and array.dtype.kind not in "iu":
            raise InputError(f"{name!r} in {path} is {array.dtype}; the model takes {dtype}")
        with np.errstate(over="ignore"):
            sample[name] = array.astype(dtype)
        if (lost := array[_is_lost(array, sample[name])]).size:
            raise InputError(
                f"{name!r} in {path} holds {lost[0]}, which does not fit the model's {dtype}; "
                "correct the sample"
            )
    return sample


def _is_lost(given: NDArray[Any], converted: NDArray[Any]) -> NDArray[np.bool_]:
    """Integers wrap around, and floats become infinite. Rounding is no loss."""
    if "float" in converted.dtype.name:
        return np.asarray(np.isfinite(given) & ~np.isfinite(converted))
    return np.asarray(given != converted)


def made_up_sample(graph: onnx.GraphProto, inputs: Inputs) -> Sample:
    types = {each.name: each.type.tensor_type.elem_type for each in model_inputs(graph)}
    shapes = inputs.shapes  # ONNX Runtime takes no other batch than the file's
    if sum(map(math.prod, shapes.values())) > MAX_SAMPLE_BYTES // 8:
        raise InputError("its inputs are too large to make up")
    return {
        n: np.ones(dims, helper.tensor_dtype_to_np_dtype(types[n])) for n, dims in shapes.items()
    }


def run_model(path: Path, sample: Sample) -> Run:
    """Without the optimiser, so that every node of the file runs under its own name."""
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(
            f"running a model needs onnxruntime ({error}); install the extra: pip install '.[onnx]'"
        ) from error
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.log_severity_level = True, 4
    model = runnable(path)
    if isinstance(model, bytes):
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(path.absolute().parent))
    onnxruntime.set_seed(0)  # some models draw their lengths, and a second command should resume
    with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
        options.profile_file_prefix = str(Path(folder) / "profile")
        try:
            session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            session.run(None, sample)
        except Exception as error:  # its errors have no common base
            cause = " ".join(str(error).rpartition(" : ")[2].split())[:300].rstrip(".")
            raise InputError(
                f"ONNX Runtime cannot run {path} ({cause}); check the sample and the weights"
            ) from error
        events = read_profile(Path(session.end_profiling()))[0].events
    return Run(events, {name: array.shape for name, array in sample.items()})
