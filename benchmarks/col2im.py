"""python -m benchmarks.col2im SHAPES.csv: beside CLBlast and the device's copy."""

import sys
from collections.abc import Iterator
from functools import partial

import pyopencl.array

from benchmarks import clblast, layout
from benchmarks.contest import Contender
from benchmarks.harness import Case, main
from tuner.ops.convolution import col2im


def contenders(case: Case) -> Iterator[Contender]:
    shape, values = case.shape, case.problem.values
    col = pyopencl.array.to_device(case.queue, values["col"])
    ours = partial(col2im, col, (shape.h, shape.w), *layout.window_options(case))
    theirs = partial(clblast.col2im, case.queue, shape, col)
    return layout.beside_copy_and_clblast(case, ours, theirs, values["x"])


if __name__ == "__main__":
    sys.exit(main("col2im", contenders))
