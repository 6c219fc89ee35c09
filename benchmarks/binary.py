"""python -m benchmarks.binary SHAPES.csv: `tuner.ops.binary` beside the device's copy."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.contest import Contender
from benchmarks.elementwise import beside_copy, operand
from benchmarks.harness import Case, main
from tuner.ops.elementwise import binary


def contenders(case: Case) -> Iterator[Contender]:
    a, b = operand(case, "a"), operand(case, "b")
    return beside_copy(case, partial(binary, a, b, case.shape.op, relu=bool(case.shape.relu)))


if __name__ == "__main__":
    sys.exit(main("binary", contenders))
