"""The geometry of a sliding window over an image: the counterpart of conv_geometry.h."""

from dataclasses import dataclass

import numpy as np

from tuner.definition import Field, InputError, Shape

from .common import MAX_ELEMENTS, ceil_div, pick

WINDOW_FIELDS = (
    Field("r"),
    Field("s"),
    *(Field(f"stride_{axis}", 1, group="stride") for axis in "hw"),
    *(Field(f"pad_{axis}", 0, minimum=0, group="pad") for axis in "hw"),
    *(Field(f"dilation_{axis}", 1, group="dilation") for axis in "hw"),
    Field("flip", 0, choices=(0, 1)),
)
_EVEN = -1
END_PAD_FIELDS = tuple(Field(f"pad_{end}", _EVEN, minimum=_EVEN) for end in ("bottom", "right"))
LAYOUT = Field("layout", "nchw", choices=("nchw", "nhwc"))
_LONG_STRIDE = 64


@dataclass(frozen=True)
class Axis:
    size: int
    taps: int
    stride: int
    pad: int
    dilation: int
    end_pad: int

    @property
    def is_padded(self) -> bool:
        return bool(self.pad or self.end_pad)

    @property
    def padded(self) -> int:
        return self.size + (self.pad + self.end_pad)

    @property
    def reach(self) -> int:
        """From the first tap to the last."""
        return (self.taps - 1) * self.dilation

    @property
    def out(self) -> int:
        return (self.size + (self.pad + self.end_pad - self.reach - 1 + self.stride)) // self.stride

    @property
    def phases(self) -> int:
        """Of the stride: the remainders that some tap has."""
        return min(self.stride, self.reach + 1)

    @property
    def extent(self) -> int:
        """The length of one phase of the padded axis, as far as any tap reads."""
        return self.out + self.reach // self.stride

    def overlap(self, tap: int, begin: int, end: int) -> tuple[slice, slice]:
        """Which of the outputs begin..end read this tap inside the image, and where."""
        shift = tap * self.dilation - self.pad
        first = max(begin, ceil_div(-shift, self.stride))
        count = min(end, ceil_div(self.size - shift, self.stride)) - first
        if count <= 0:
            return slice(0), slice(0)
        start = first * self.stride + shift
        return (
            slice(first - begin, first - begin + count),
            slice(start, start + count * self.stride, self.stride),
        )


def axes(shape: Shape) -> tuple[Axis, Axis]:
    return (
        _axis(
            shape.h,
            shape.r,
            shape.stride_h,
            shape.pad_h,
            shape.dilation_h,
            getattr(shape, "pad_bottom", _EVEN),
        ),
        _axis(
            shape.w,
            shape.s,
            shape.stride_w,
            shape.pad_w,
            shape.dilation_w,
            getattr(shape, "pad_right", _EVEN),
        ),
    )


def is_nhwc(shape: Shape) -> bool:
    return bool(shape.layout == "nhwc")


def is_pointwise(shape: Shape) -> bool:
    return all(each.taps == each.stride == 1 and not each.is_padded for each in axes(shape))


def laid_out(shape: Shape, count: int, depth: int, *plane: int) -> tuple[int, ...]:
    return (count, *plane, depth) if is_nhwc(shape) else (count, depth, *plane)


def out_plane(shape: Shape) -> int:
    down, across = axes(shape)
    return down.out * across.out


def check_window(shape: Shape) -> None:
    down, across = axes(shape)
    for axis, size, taps in ((down, "h", "r"), (across, "w", "s")):
        if axis.out < 1:
            raise InputError(
                f"the window spans {axis.reach + 1} ({taps}={axis.taps} with its dilation), but "
                f"{size}={axis.size} with its padding is {axis.padded}; pad more or use a "
                "smaller window"
            )
    if shape.c * down.padded * across.padded > MAX_ELEMENTS:
        raise InputError(
            f"a padded image would have {shape.c * down.padded * across.padded:,} elements, too "
            f"many for 32-bit indices ({MAX_ELEMENTS:,}); split the problem"
        )


def window_defines(shape: Shape) -> dict[str, int]:
    return {"CHANNELS": shape.c, "FLIP": shape.flip} | axis_defines(*axes(shape))


def axis_defines(down: Axis, across: Axis) -> dict[str, int]:
    values: dict[str, int] = {}
    for name, axis in (("H", down), ("W", across)):
        values |= {
            f"IN_{name}": axis.size,
            f"OUT_{name}": axis.out,
            f"TAPS_{name}": axis.taps,
            f"STRIDE_{name}": axis.stride,
            f"PAD_{name}": axis.pad,
            f"DILATION_{name}": axis.dilation,
        }
    return values


def awkward_window(rng: np.random.Generator) -> dict[str, int]:
    """A small image and a window that fits it, each axis drawn by itself."""
    if rng.random() < 0.2:  # pointwise windows have vector loads of their own
        return {"h": pick(rng, 1, 2, 5, 8), "w": pick(rng, 1, 4, 7, 18), "r": 1, "s": 1}
    values = {"flip": pick(rng, 0, 1)}
    for size, taps in ("hr", "ws"):
        count, dilation = pick(rng, 1, 2, 3, 3, 3, 5), pick(rng, 1, 1, 1, 2, 3)
        pad = pick(rng, 0, 0, 1, 1, 2, 4)
        least = (count - 1) * dilation + 1 - 2 * pad
        values |= {
            size: max(least, pick(rng, 1, 2, 4, 7, 8, 13, 17, 19)),
            taps: count,
            f"stride_{size}": pick(rng, 1, 1, 1, 2, 3),
            f"pad_{size}": pad,
            f"dilation_{size}": dilation,
        }
    return values


def _axis(size: int, taps: int, stride: int, pad: int, dilation: int, end_pad: int) -> Axis:
    """An unused stride or dilation is reduced, so that no index overflows."""
    end_pad = pad if end_pad == _EVEN else end_pad
    if isinstance(size, int) or stride > _LONG_STRIDE:
        stride = min(stride, max(1, int(size) + pad + end_pad - (taps - 1) * dilation))
    return Axis(size, taps, stride, pad, dilation if taps > 1 else 1, end_pad)
