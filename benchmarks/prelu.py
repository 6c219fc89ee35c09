"""python -m benchmarks.prelu SHAPES.csv: `tuner.ops.prelu` beside the device's copy."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.contest import Contender
from benchmarks.elementwise import beside_copy, operand
from benchmarks.harness import Case, main
from tuner.ops.elementwise import prelu


def contenders(case: Case) -> Iterator[Contender]:
    return beside_copy(case, partial(prelu, operand(case, "x"), operand(case, "slope")))


if __name__ == "__main__":
    sys.exit(main("prelu", contenders))
