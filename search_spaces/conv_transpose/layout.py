"""The geometry of a transposed convolution, and the plain one that computes its phases."""

from tuner.definition import Shape

from ..shared.layers import Layer
from ..shared.windows import Axis


def axes(shape: Shape) -> list[Axis]:
    """Those of the convolution that this one is the transpose of, so `size` is the output's."""
    found = []
    for size, taps, end in (("h", "r", "bottom"), ("w", "s", "right")):
        stride, pad, dilation = (shape[f"{name}_{size}"] for name in ("stride", "pad", "dilation"))
        end_pad = pad if shape[f"pad_{end}"] < 0 else shape[f"pad_{end}"]
        end_pad -= shape[f"output_padding_{size}"]
        out = (shape[size] - 1) * stride + ((shape[taps] - 1) * dilation + 1 - pad - end_pad)
        found.append(Axis(out, shape[taps], stride, pad, dilation, end_pad))
    return found


def phase_layer(shape: Shape) -> Layer:
    """See kernels/conv/conv_phases.h."""
    plain, macros, filters = [], {"FLIP": 0}, shape.k // shape.groups
    for name, true in zip("HW", axes(shape), strict=True):
        up, step = true.stride, true.dilation if true.stride == 1 else 1
        taps = true.reach // (up * step) + 1
        pad, end_pad = (taps - 1) * step - true.pad // up, (true.reach - true.end_pad) // up
        plain.append(Axis(shape[name.lower()], taps, 1, pad, step, end_pad))
        macros |= {f"UP_{name}": up, f"CUT_{name}": true.pad % up, f"TRUE_{name}": true.size}
        macros |= {f"TRUE_TAPS_{name}": true.taps, f"TRUE_DILATION_{name}": true.dilation}
    phases = shape.stride_h * shape.stride_w
    return Layer(plain[0], plain[1], shape.c // shape.groups, phases * filters, filters, macros)
