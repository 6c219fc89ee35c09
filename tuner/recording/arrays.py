"""The arrays of a recorded launch: their saved contents, and other inputs made from those."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import Array, Values
from tuner.errors import InputError
from tuner.recording.launches import FLOATS, INTEGERS, RecordedLaunch

DATA_FOLDER = "recorded-data"  # old files in it are deleted, so it must be no folder of the user's
_SHRINK = 0.9371
_FACTORS = np.array([1, 1, -1, -1, 0.01, -0.1, 3, 40], np.float16)
_PIXELS = {0x10DD: "half", 0x10DE: "float"}
_ROTATION_BYTES = 1920  # a multiple of this keeps most elements whole


@dataclass(frozen=True)
class RecordedData:
    folder: Path
    is_exact: bool
    """Every array is then bytes, which must match bit for bit."""

    def arrays(self, launch: RecordedLaunch) -> dict[str, Array]:
        return {arg["name"]: self._array(launch, arg) for arg in _memory(launch)}

    def outputs(self, launch: RecordedLaunch) -> Values:
        written = (arg for arg in _memory(launch) if is_written(launch, arg["name"]))
        return {arg["name"]: self._content(launch, arg, "after") for arg in written}

    def inputs(self, launch: RecordedLaunch) -> dict[str, Any]:
        arrays = {arg["name"]: self._content(launch, arg, "before") for arg in _memory(launch)}
        return arrays | _scalars(launch, lambda floats: floats)

    def second_inputs(self, launch: RecordedLaunch) -> Values:
        """The large arrays are rotated, which keeps their values valid. Small ones are mostly
        tables, and ascending integers mostly offsets, so those stay.

        A program that warms up has blank arrays and factors of zero, with which a wrong kernel
        would pass. Those get values that are harmless as indices too. Floats that are all whole
        get fractions, since their sums would be exact in any order. Float arguments shrink a
        little, since a factor of 1 hides a change of rounding.
        """
        values, memory, rng = self.inputs(launch), _memory(launch), np.random.default_rng(0)
        largest = max(arg["bytes"] for arg in memory)
        for at, arg in enumerate(memory):
            data, is_large = values[arg["name"]], 16 * arg["bytes"] >= largest
            elements = data.reshape(-1).view(_element(arg))
            is_index = elements.dtype.kind != "f" and elements.itemsize > 1
            if (elements == elements[0]).all():
                if elements.dtype.kind == "f":
                    elements[:] = rng.random(elements.size)
                elif is_large:  # bytes below 64 are also the parts of finite floats
                    elements[:] = rng.integers(0, 2 if is_index else 64, elements.size, np.uint8)
            elif is_large and not (is_index and (elements[1:] >= elements[:-1]).all()):
                if elements.dtype.kind == "f" and (elements == np.trunc(elements)).all():
                    elements += np.copysign(rng.random(elements.size) / 4, elements)
                turns = math.ceil(data.nbytes // _ROTATION_BYTES / (2 + at))
                values[arg["name"]] = np.roll(data, turns * _ROTATION_BYTES // data.itemsize)
        return values | _scalars(launch, lambda floats: np.where(floats, floats * _SHRINK, 0.5))

    def signed_inputs(self, launch: RecordedLaunch) -> Values:
        """The second input with floats of both signs and several sizes, for untaken branches."""
        values, rng = self.second_inputs(launch), np.random.default_rng(1)
        for arg in _memory(launch):
            if (elements := values[arg["name"]].reshape(-1).view(_element(arg))).dtype.kind == "f":
                with np.errstate(all="ignore"):
                    elements *= np.resize(rng.choice(_FACTORS, 4099), elements.size)
        return values

    def has_floats(self, launch: RecordedLaunch) -> bool:
        return any(_element(arg).kind == "f" for arg in _memory(launch))

    def _array(self, launch: RecordedLaunch, arg: Mapping[str, Any]) -> Array:
        dtype, pixels = _element(arg), arg.get("region", [])[::-1]
        dtype = np.dtype("uint8") if self.is_exact or dtype.kind != "f" else dtype
        return Array(
            (*pixels, arg["bytes"] // dtype.itemsize // math.prod(pixels)),
            dtype,
            "inout" if is_written(launch, arg["name"]) else "input",
            image=bool(pixels),
            image_format=tuple(arg["format"]) if pixels else None,
        )

    def _content(self, launch: RecordedLaunch, arg: Mapping[str, Any], when: str) -> NDArray[Any]:
        array, path = self._array(launch, arg), self.folder / Path(arg[when]).name
        if not path.is_file() or path.stat().st_size != array.bytes:
            raise InputError(f"{path} is missing or damaged; run tune record again")
        return np.fromfile(path, array.dtype).reshape(array.shape)


def data_names(launches: Iterable[RecordedLaunch]) -> set[str]:
    arguments = (arg for launch in launches for arg in _memory(launch))
    return {Path(arg[when]).name for arg in arguments for when in ("before", "after")}


def scalar_name(arg: Mapping[str, Any]) -> str:
    """Under which a plan takes the bytes of a value. No parameter in C can have it."""
    return f"{arg['name']} bytes"


def _scalars(launch: RecordedLaunch, change: Callable[[NDArray[Any]], Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for arg in (arg for arg in launch["args"] if arg["kind"] in "fv"):
        data = bytes(arg["value"])
        if arg["kind"] == "f":
            floats = np.frombuffer(data, FLOATS[arg["element"].rstrip("0123456789")])
            with np.errstate(all="ignore"):
                data = (floats := change(floats).astype(floats.dtype)).tobytes()
            values |= {} if "runs" in launch else {arg["name"]: floats[0]}
        values[scalar_name(arg)] = data.hex()
    return values


def _memory(launch: RecordedLaunch) -> list[Mapping[str, Any]]:
    """The first argument that passes each memory object."""
    return [arg for arg in launch["args"] if arg.get("array") == arg["name"]]


def _element(arg: Mapping[str, Any]) -> np.dtype[Any]:
    """The declared type of its numbers; bytes, if that is not known."""
    name = arg["element"].rstrip("0123456789")
    name = _PIXELS.get(arg["format"][1], "") if "format" in arg else name
    dtype = np.dtype((FLOATS | INTEGERS).get(name, "uint8"))
    return np.dtype("uint8") if arg["bytes"] % dtype.itemsize else dtype


def is_written(launch: RecordedLaunch, array: str) -> bool:
    uses = [arg for arg in launch["args"] if arg.get("array") == array]
    is_constant = all({"const", "__constant", "__read_only"} & {*a["type"].split()} for a in uses)
    return not is_constant or uses[0]["before"] != uses[0]["after"]
