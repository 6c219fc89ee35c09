"""A plan with run-time sizes launches what the plan of each single shape would."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stored_samples import DEVICE

from tuner import InputError
from tuner.definition import Constant, Local, Plan, Scratch, Step, surely
from tuner.definition.registry import find_kernel
from tuner.definition.shape import parse_pairs
from tuner.definition.sizes import FixedSizeError, Size, Trace, evaluate
from tuner.definition.space import Space
from tuner.definition.tracing import traced_plan

GEMM, CONVGEMM = find_kernel("gemm"), find_kernel("convgemm")
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
TREES = st.recursive(
    st.sampled_from(["m", "n"]) | st.integers(-9, 64),
    lambda inner: st.tuples(st.sampled_from([*ARITHMETIC, *COMPARISONS, min, max]), inner, inner),
    max_leaves=8,
)
SIZES = st.fixed_dictionaries({"m": st.integers(1, 99), "n": st.integers(1, 99)})


def computed(tree, values):
    if isinstance(tree, tuple):
        return tree[0](computed(tree[1], values), computed(tree[2], values))
    return values.get(tree, tree)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(TREES, SIZES, SIZES)
def test_an_expression_has_pythons_value_wherever_its_conditions_hold(tree, example, other):
    trace = Trace(speculates=True)
    try:
        expected = computed(tree, other)
        size = computed(tree, {name: Size(name, value, trace) for name, value in example.items()})
    except ZeroDivisionError:
        return
    assert all(evaluate(condition, example) for condition in trace.conditions)
    if all(evaluate(condition, other) for condition in trace.conditions):
        assert (evaluate(size.text, other) if isinstance(size, Size) else size) == expected


def test_surely_never_holds_a_size_to_the_opposite():
    for speculates, example, answer in ((True, 8, True), (True, 7, False), (False, 8, False)):
        trace = Trace(speculates)
        m = Size("m", example, trace)
        assert surely(m % 4 == 0) == answer and len(trace.conditions) == answer
        assert surely(12 * m % 4 == 0) and len(trace.conditions) == answer


@pytest.mark.parametrize(
    "use", [int, str, range, np.sqrt, lambda m: m / 2 + 1, lambda m: int(m / 2), lambda m: m * 0.5]
)
def test_what_needs_a_constant_is_refused(use):
    with pytest.raises((FixedSizeError, TypeError)):
        use(Size("m", 8, Trace(True)))


def test_constants_and_scratch_follow_the_shape_and_local_memory_cannot():
    m = Size("m", 8, trace := Trace(True))
    step = Step("", "k", [Constant("int32", [1, m]), Scratch("t", 4 * m)], [m], [16])
    plan = traced_plan(Plan([step]), trace)
    [sized] = Plan.from_json(plan.to_json(), plan.sources).sized({"m": 33}).steps
    assert (sized.args, sized.global_size) == (
        [Constant("int32", [1, 33]), Scratch("t", 132)],
        (48,),
    )
    assert (plan.to_json()["version"], plan.sized({"m": 33}).to_json()["version"]) == (2, 1)
    with pytest.raises(FixedSizeError):
        traced_plan(Plan([Step("", "k", [Local(m)], [1])]), trace)


@pytest.mark.parametrize("kernel", [GEMM, CONVGEMM], ids=lambda kernel: kernel.name)
def test_a_ranges_plan_has_the_launches_of_each_size(kernel):
    rng, field, compared = np.random.default_rng(0), kernel.run_time_sizes[0], set()
    for _ in range(120):
        given = {n: v for n, v in kernel.awkward_shape(rng).items() if "stride_" not in n}
        try:
            whole = kernel.shape(given | {field: f"1..{given[field] + 50}", "aligned": 0})
        except InputError:  # a leading dimension is too small for the larger sizes
            continue
        grids = Space(kernel, whole, DEVICE, everything=True).grids
        grid = grids[rng.integers(len(grids))]
        for row in grid.sample(1, rng):
            params = grid.params(row.tolist())
            plan = kernel.plan(params, whole, DEVICE)
            shape = kernel.shape(whole.values | {field: int(rng.integers(1, 50))})
            assert plan.sizing.admits(shape.values)
            assert not plan.sizing.admits(shape.values | {field: whole[field] + 1})
            sized, own = plan.sized(shape.values), kernel.plan(params, shape, DEVICE)
            assert sized.owned == own.owned
            assert [s.global_size for s in sized.steps] == [s.global_size for s in own.steps]
            compared.add(grid.algorithm.name)
    assert len(compared) >= 3


@pytest.mark.parametrize("text", ["1..512", " 1 .. 512", "1...512", "1\N{HORIZONTAL ELLIPSIS}512"])
def test_a_range_as_people_write_it(text):
    shape = GEMM.shape(parse_pairs(f"m={text}, n=8,k=8"))
    assert (str(shape), shape.m) == ("m=1..512,n=8,k=8", 512)
    assert GEMM.shape({"m": range(1, 513), "n": 8, "k": 8}).canonical == shape.canonical


@pytest.mark.parametrize(
    ("kernel", "text", "cause"),
    [
        ("gemm", "m=512..1,n=8,k=8", "is no range"),
        ("gemm", "m=1..,n=8,k=8", "is no range"),
        ("gemm", "m=1..2..3,n=8,k=8", "is no range"),
        ("gemm", "m=0..8,n=8,k=8", "from 1"),
        ("gemm", "m=1..x,n=8,k=8", "whole number"),
        ("gemm", "m=1..2000000000,n=8,k=8", "32-bit"),
        ("gemm", "m=8,n=8,k=1..64,lda=16", "lda=16 is less"),
        ("gemm", "m=8,n=8,k=8,trans_a=0..1", "trans_a"),
        ("convgemm", "n=1,c=1..8,h=8,w=8,k=8,r=3,s=3", "only n, h, w"),
        ("convgemm", "n=1,c=8,h=1..8,w=8,k=8,r=3,s=3", "the window spans"),
        ("binary", "n=1..4,c=1,h=1,w=1", "no field"),
    ],
)
def test_a_bad_range_is_named(kernel, text, cause):
    with pytest.raises(InputError, match=cause):
        find_kernel(kernel).shape(parse_pairs(text))
