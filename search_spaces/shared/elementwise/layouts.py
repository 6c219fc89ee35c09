"""The layouts of elementwise.h: as shape fields, as array sizes and in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import Device, Field, InputError, Shape

from ..common import ceil_div, pick

SIZE_FIELDS = tuple(Field(name) for name in "nchw")
_LANES = {"c4": 4, "c16": 16}


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    layout: str
    left: int = 0
    right: int = 0
    repeats: str = ""
    """The axes that it has only once, and is repeated along."""

    @property
    def sizes(self) -> tuple[int, ...]:
        n, c, h, w = (1 if name in self.repeats else self.shape.values[name] for name in "nchw")
        sizes: dict[str, Any] = {
            "scalar": (1,),
            "slopes": (c,),
            "nchw": (n, c, h, w),
            "c4": (ceil_div(self.shape.c, 4), n, h, w, 4),
            "c16": (n, ceil_div(self.shape.c, 16), h, self.left + self.shape.w + self.right, 16),
        }
        return tuple(sizes[self.layout])

    def unpack(self, data: NDArray[Any]) -> NDArray[Any]:
        """Gives (n, h, w, c), or what broadcasts to it: with channels last, lanes move together."""
        if self.layout not in _LANES:
            return data.transpose(0, 2, 3, 1) if self.layout == "nchw" else data
        s = self.shape
        return self._by_pixel(data).reshape(s.n, s.h, s.w, -1)[..., : s.c]

    def pack(self, values: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `unpack`, with zeros in the padding and the spare lanes."""
        if self.layout == "nchw":
            return np.ascontiguousarray(values.transpose(0, 3, 1, 2))
        data, lanes = np.zeros(self.sizes, values.dtype), _LANES[self.layout]
        blocks, (whole, rest) = self._by_pixel(data), divmod(self.shape.c, lanes)
        filled = blocks[..., :whole, :]
        filled[...] = values[..., : whole * lanes].reshape(filled.shape)
        if rest:
            blocks[..., whole, :rest] = values[..., -rest:]
        return data

    def _by_pixel(self, data: NDArray[Any]) -> NDArray[Any]:
        """A view as (n, h, w, block, lane), less the padding."""
        data = data[:, :, :, self.left : self.left + self.shape.w]
        return data.transpose((1, 2, 3, 0, 4) if self.layout == "c4" else (0, 2, 3, 1, 4))


def tensor(shape: Shape, name: str) -> Tensor:
    layout, left, right = (getattr(shape, f"{name}_{part}") for part in ("layout", "left", "right"))
    return Tensor(shape, layout, left, right)


def layout_fields(name: str, *more_layouts: str) -> tuple[Field, ...]:
    return (
        Field(f"{name}_layout", "nchw", choices=("nchw", *_LANES, *more_layouts), group="layout"),
        *(Field(f"{name}_{side}", 0, minimum=0) for side in ("left", "right")),
    )


def check_layouts(shape: Shape, names: Sequence[str]) -> None:
    tensors = {name: tensor(shape, name) for name in names}
    for name, each in tensors.items():
        if (each.left or each.right) and each.layout != "c16":
            raise InputError(
                f"{name} is {each.layout}, and only c16 has padding; leave out its left and right"
            )
    layouts = {each.layout for each in tensors.values()}
    if "nchw" in layouts and layouts & set(_LANES):
        listed = ", ".join(f"{name}_layout={each.layout}" for name, each in tensors.items())
        raise InputError(f"nchw cannot be mixed with c4 or c16 ({listed}); pack all or none")


def default_sizes(device: Device) -> dict[str, int]:
    large = not device.is_cpu and device.compute_units >= 32
    return {"n": 32 if large else 4, "c": 64, "h": 96, "w": 96}


def awkward_layouts(rng: np.random.Generator, names: Sequence[str]) -> dict[str, int | str]:
    values: dict[str, int | str] = {
        "n": pick(rng, 1, 2, 3),
        "c": pick(rng, 1, 3, 4, 7, 15, 16, 17, 20, 32, 35),
        "h": pick(rng, 1, 2, 5, 8),
        "w": pick(rng, 1, 2, 3, 7, 8, 17, 33, 64),
        "aligned": pick(rng, 0, 1, 1),
    }
    if rng.integers(5):
        for name in names:
            lanes = pick(rng, 4, 16)
            values[f"{name}_layout"] = f"c{lanes}"
            if lanes == 16:
                values |= {f"{name}_{side}": pick(rng, 0, 0, 1, 3) for side in ("left", "right")}
    return values
