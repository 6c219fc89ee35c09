"""Steps marked `once`, and the keywords of `ops.convgemm` that choose among records."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import to_device
from support.convolutions import W, X, correlate
from support.stored_samples import make_record, store
from support.waiting import wait_for

import tuner
from tuner import InputError, ops
from tuner.definition import Algorithm, Array, Buffer, Field, Kernel, Plan, Scratch, Step
from tuner.definition.problem import make_problem
from tuner.devices.discovery import select_device
from tuner.measure.remote import backend_on, select_target
from tuner.measure.workers import Limits
from tuner.runtime.operation import USUAL, Operation
from tuner.runtime.queues import default_queue

pytestmark = pytest.mark.device
SOURCE = """
kernel void pack(global const float* w, global float* t) {
  uint noise = get_global_id(0) + 1;
  for (int n = 0; n < 2000000; n++) noise = (noise ^ (noise >> 7)) * 2654435761u + n;
  t[get_global_id(0)] = noise == 7 && w[0] > 1e30f ? 0 : 2 * w[get_global_id(0)];
}
kernel void add(global const float* x, global const float* t, global float* y) {
  y[get_global_id(0)] = x[get_global_id(0)] + t[get_global_id(0)];
}
"""


def plan(c, shape, device):
    t = Scratch("t", 16)
    pack = Step(SOURCE, "pack", [Buffer("w"), t], (4,), once=bool(shape.prepared))
    return Plan([pack, Step(SOURCE, "add", [Buffer("x"), t, Buffer("y")], (4,))])


KERNEL = Kernel(
    "packing",
    [Algorithm([], plan)],
    lambda s: {n: Array([4], np.float32, "output" if n == "y" else "input") for n in "xwy"},
    lambda s, given: {"y": given["x"] + 2.0 * given["w"]},
    fields=[Field("prepared", 0, choices=(0, 1))],
    any_shape=True,
)


def test_each_weights_object_is_packed_once_and_keeps_its_own_copy():
    operation, x = Operation(KERNEL, "xwy", lambda x, w: {}), np.ones(4, np.float32)
    first, second = ops.prepare(x), ops.prepare(10 * x)
    for queue in (None, cl.CommandQueue(default_queue().context)):
        for held, expected in ((first, 3), (second, 21)):
            assert (
                operation((x, held), (), None, (queue, None, None, USUAL)).tolist()
                == [expected] * 4
            )
            held.array.set(0 * x)  # it would show, were it packed again
        assert operation((x, 5 * x), ()).tolist() == [11] * 4


@pytest.mark.real_clock
@pytest.mark.parametrize("worker", ["python", pytest.param("native", marks=pytest.mark.slow)])
def test_once_steps_are_checked_but_not_timed(worker, request):
    target = select_target(None, request.getfixturevalue("native") if worker == "native" else None)
    shapes = [KERNEL.shape({"prepared": flag}) for flag in (0, 1)]
    plans = [KERNEL.plan({}, shape, target.description) for shape in shapes]
    with backend_on([], target, Limits()) as backend:
        bench = backend.open(make_problem(KERNEL, shapes[0]), plans[0])
        assert bench.check(plans[1]) < 1e-6
        times = []

        def is_clear():  # other programs only add to a time, so the shortest ones settle
            times.extend(bench.time([(each, 1) for each in plans] * 5))
            return 10 * min(times[1::2]) < min(times[::2])

        wait_for(is_clear)


def test_prepared_weights_borrow_the_same_shape_first(db_path):
    record = make_record(device=select_device().description)
    key = replace(record.key, kernel="packing", shape={})
    store(db_path, replace(record, key=key, params={}))
    choice = tuner.lookup(KERNEL, {"prepared": 1})
    assert (choice.match, choice.plan.steps[0].once) == ("nearest", True)


def test_convgemm_takes_a_snapshot_of_the_weights():
    queue = default_queue()
    w = to_device(queue, W)
    weights = ops.prepare(w)
    w.set(0 * W)
    np.testing.assert_allclose(ops.convgemm(X, weights), correlate(X, W), atol=1e-4)
    y = ops.convgemm(to_device(queue, X), weights)
    np.testing.assert_allclose(y.get(), correlate(X, W), atol=1e-4)


@pytest.mark.slow
def test_groups_in_tf32_and_a_limit_that_no_record_vouches_for():
    w = W[:3, :1]
    expected = np.concatenate([correlate(X[:, [g]], w[[g]]) for g in range(3)], axis=1)
    with pytest.warns(UserWarning, match="no record shows"):
        y = ops.convgemm(X, w, groups=3, precision="tf32", max_error=1e-5)
    np.testing.assert_allclose(y, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"precision": "fp16"}, "x is float32, and fp16 takes float16"),
        ({"precision": "tf23"}, "tf32"),
        ({"groups": 3}, r"\(k, c / 3, r, s\)"),
        ({"groups": 0}, "whole number"),
        ({"max_error": 0.5}, "looser"),
    ],
)
def test_keywords_that_do_not_fit_are_refused(keywords, words):
    with pytest.raises(InputError, match=words):
        ops.convgemm(X, W, **keywords)
