import itertools
import math
import operator

import numpy as np
import pytest
from support.verifying import check

from tuner.definition import Device, InputError
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space

BINARY, PRELU = find_kernel("binary"), find_kernel("prelu")
SIZES = {"n": 2, "c": 19, "h": 2, "w": 9}
PADS = {"a": (1, 0), "x": (1, 0), "b": (2, 3), "out": (1, 2)}
OPERATORS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "lt", "le", "gt", "ge")},
    **{"eq": operator.eq, "ne": operator.ne, "min": min, "max": max},
    "div": operator.truediv,
    "pow": math.pow,
    "squared_difference": lambda a, b: (a - b) ** 2,
    "mod": operator.mod,
}
INTEGER_OPERATORS = OPERATORS | {
    "div": lambda a, b: int(a / b) if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "pow": lambda a, b: pow(a, b, 2**32) if b >= 0 else a ** (-b % 2) * (abs(a) == 1),
}


def combinations(*names):
    for layouts in itertools.product(("c4", "c16"), repeat=len(names)):
        given = dict(SIZES)
        for name, layout in zip(names, layouts, strict=True):
            given[f"{name}_layout"] = layout
            if layout == "c16":
                given[f"{name}_left"], given[f"{name}_right"] = PADS[name]
        yield given


def index(shape, name, n, c, h, w):
    if shape.values[f"{name}_layout"] == "c4":
        return c // 4, n, h, w, c % 4
    return n, c // 16, h, shape.values[f"{name}_left"] + w, c % 16


def by_loops(shape, problem, element):
    expected = np.zeros(problem.arrays["out"].shape)
    for at in np.ndindex(*SIZES.values()):
        expected[index(shape, "out", *at)] = element(at)
    return expected


@pytest.mark.parametrize("precision", ["fp64", "int32"])
@pytest.mark.parametrize(
    ("op", "given"), list(zip(OPERATORS, itertools.cycle(combinations("a", "b", "out"))))
)
def test_binary_reference_against_plain_loops(op, given, precision):
    shape = BINARY.shape(given | {"op": op}, precision)
    problem = make_problem(BINARY, shape)

    def element(at):
        a, b = (problem.values[name][index(shape, name, *at)].item() for name in "ab")
        if precision == "fp64":
            return OPERATORS[op](a, b)
        return (INTEGER_OPERATORS[op](a, b) + 2**31) % 2**32 - 2**31

    np.testing.assert_allclose(problem.expected["out"], by_loops(shape, problem, element), 1e-13)


@pytest.mark.parametrize("given", list(combinations("x", "out")))
def test_prelu_reference_against_plain_loops(given):
    shape = PRELU.shape(given)
    problem = make_problem(PRELU, shape)

    def element(at):
        x = problem.values["x"][index(shape, "x", *at)]
        return x if x >= 0 else problem.values["slope"][at[1]] * x

    np.testing.assert_array_equal(problem.expected["out"], by_loops(shape, problem, element))


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"a_layout": "c4"}, "cannot be mixed"), ({"layout": "c4", "b_left": 1}, "only c16")],
)
def test_impossible_layouts(given, cause):
    with pytest.raises(InputError, match=cause):
        BINARY.shape(SIZES | given)


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
@pytest.mark.parametrize("items", [1, 64, 1024])
def test_the_default_fits_any_device(kind, items):
    device = Device("v", "n", "a", "i", 4, kind, max_work_group_size=items)
    for given in (SIZES, *combinations("a", "b", "out")):
        space = Space(BINARY, BINARY.shape(given), device)
        assert space.plan(space.default).obstacle(device) is None


@pytest.mark.device
@pytest.mark.parametrize("kernel", [BINARY, PRELU], ids=["binary", "prelu"])
def test_awkward_shapes(kernel):
    check(kernel, 6, 0)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("block_io", [0, 1])
def test_subgroups_in_every_combination(block_io):
    for kernel, names in ((BINARY, ("a", "b", "out")), (PRELU, ("x", "out"))):
        for given in combinations(*names):
            check(kernel, 1, 0, [kernel.shape(given)], BLOCK_IO=[block_io])


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("precision", ["fp32", "int32"])
def test_every_operator(precision):
    for op, given in zip(OPERATORS, itertools.cycle(combinations("a", "b", "out"))):
        check(BINARY, 1, 0, [BINARY.shape(given | {"op": op}, precision)])
