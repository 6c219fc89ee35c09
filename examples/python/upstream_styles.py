"""Tunes files written as CLBlast, MNN and OpenCV write theirs, without editing them."""

from pathlib import Path

import numpy as np
from pyopencl.cltypes import make_int4

import tuner
from tuner.definition import AsImage

FILES = Path(__file__).with_name("upstream")
x, y = np.random.default_rng(0).random((2, 33, 50, 4), np.float32)

RAW_STRINGS = {
    "source": [FILES / "types.opencl", FILES / "flip.opencl"],
    "entry": "Flip",
    "defines": {"PRECISION": 32},
    "params": {"FLIP_WPT": [1, 4]},
    "args": [np.int32(x.size), x, y],
    "expected": {2: x.ravel()[::-1]},
    "grid": lambda p: (-(-x.size // p["FLIP_WPT"]), None),
}
HOST_DEFINES = {
    "source": FILES / "combine.cl",
    "entry": "combine",
    "defines": {"FLOAT": "float", "OPERATOR": "(left > right ? left : right)"},
    "params": {"GROUP": [16, 64]},
    "args": [x, y, np.zeros_like(x), make_int4(1, *x.shape)],
    "expected": {2: np.maximum(x, y)},
    "grid": lambda p: (x.size, p["GROUP"]),
}
IMAGES = {
    "source": FILES / "darken.cl",
    "entry": "darken",
    "params": {"GROUP": [8, 32]},  # TILE_M would be refused
    "args": [AsImage(x), AsImage(y)],
    "expected": {1: x / 2},
    "grid": lambda p: ((50, 17), (p["GROUP"], 1)),
}

if __name__ == "__main__":
    for setup in (RAW_STRINGS, HOST_DEFINES, IMAGES):
        print(setup["entry"], tuner.tune_source(**setup).params)
