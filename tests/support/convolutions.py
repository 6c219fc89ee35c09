"""Convolutions by plain loops, and devices to plan them for."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tuner.definition import Device
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel

CONVGEMM = find_kernel("convgemm")
LAYER = {"n": 32, "c": 256, "h": 14, "w": 14, "k": 256, "r": 3, "s": 3, "pad": 1}
_rng = np.random.default_rng(0)
X = _rng.standard_normal((2, 3, 9, 11), np.float32)
W = _rng.standard_normal((5, 3, 2, 3), np.float32)
LARGE_GPU = Device(
    "NVIDIA", "large", "SM9.0", "NVIDIA", 132, max_work_group_size=1024, local_mem_bytes=49152
)
DEVICES = [
    LARGE_GPU,
    Device("ARM", "phone", "", "ARM", 2, max_work_group_size=64, local_mem_bytes=16384),
    Device("any", "embedded", "", "any", 1, max_work_group_size=8, local_mem_bytes=1024),
    Device("any", "avx2", "", "any", 4, type="cpu", vector_bytes=32),
    Device("any", "scalar", "", "any", 1, type="cpu", max_work_group_size=1),
]


def by_loops(shape, x, w):
    y = np.zeros(CONVGEMM.arrays(shape)["y"].shape)
    channels, filters = shape.c // shape.groups, shape.k // shape.groups
    seen = [[k // filters * channels + c for c in range(channels)] for k in range(shape.k)]
    for oh, ow, r, s in itertools.product(*map(range, (*y.shape[2:], shape.r, shape.s))):
        ih = oh * shape.stride_h + r * shape.dilation_h - shape.pad_h
        iw = ow * shape.stride_w + s * shape.dilation_w - shape.pad_w
        if 0 <= ih < shape.h and 0 <= iw < shape.w:
            weights = w[:, :, -1 - r, -1 - s] if shape.flip else w[:, :, r, s]
            y[:, :, oh, ow] += (x[:, :, ih, iw][:, seen].astype(float) * weights).sum(axis=2)
    return y


def check_reference(given):
    given = {name: value for name, value in given.items() if name not in CONVGEMM.minor_fields}
    shape = CONVGEMM.shape(given)
    problem = make_problem(CONVGEMM, shape)
    order = (0, 3, 1, 2) if shape.layout == "nhwc" else (0, 1, 2, 3)
    plain = CONVGEMM.shape(given | {"layout": "nchw"})
    wanted = by_loops(plain, *(problem.values[name].transpose(order) for name in "xw"))
    wanted = wanted.transpose(np.argsort(order))
    np.testing.assert_allclose(problem.expected["y"], wanted, rtol=0, atol=1e-11, err_msg=shape)


def correlate(x, w, stride=(1, 1), pad=(0, 0), dilation=(1, 1)):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad[0],) * 2, (pad[1],) * 2])
    reach = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilation, strict=True)]
    windows = sliding_window_view(padded, reach, axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    return np.einsum("ncyxrs,kcrs->nkyx", windows, w)
