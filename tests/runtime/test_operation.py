from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import to_device, zeros
from support.stored_samples import KERNEL, make_record, store

from tuner import InputError
from tuner.devices.discovery import describe
from tuner.runtime.operation import USUAL, Operation
from tuner.runtime.queues import state_of

pytestmark = pytest.mark.device
MIRROR = Operation(KERNEL, ("x", "y"), lambda x: {"n": x.size})
X = np.arange(8, dtype=np.float32)
Y = 2 * X[::-1]


def mirror(x, out=None, queue=None, wait_for=None, db=None):
    return MIRROR((x,), (), out, (queue, wait_for, db, USUAL))


def test_numpy_arrays_of_any_layout():
    out = np.zeros(16, np.float32)
    np.testing.assert_array_equal(mirror(X[::-1]), 2 * X)
    mirror(X, out=out[::2])
    np.testing.assert_array_equal(out.reshape(8, 2).T, [Y, 0 * Y])


def test_views_are_read_and_written_in_place(queue):
    whole = np.arange(40, dtype=np.float32)
    for source, target in [(0, 8), (3, 21), (7, 25), (32, 4)]:
        memory, expected = to_device(queue, whole), whole.copy()
        out = memory[target : target + 8]
        assert mirror(memory[source : source + 8], out=out) is out
        expected[target : target + 8] = 2 * whole[source : source + 8][::-1]
        np.testing.assert_array_equal(memory.get(), expected)


def test_calls_return_while_wait_for_holds_them_back(queue):
    x, out, gate = to_device(queue, X), zeros(queue, 8, np.float32), cl.UserEvent(queue.context)
    try:
        for _ in range(20):  # more than pyopencl lets an array collect before it waits
            mirror(x, out=out, wait_for=[gate])
        assert out.events[-1].command_execution_status > cl.command_execution_status.RUNNING
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    np.testing.assert_array_equal(out.get(), Y)


def test_a_record_stored_later_is_used_and_one_that_cannot_build_is_not(queue, tmp_path):
    x, db = to_device(queue, X), tmp_path / "later.db"
    np.testing.assert_array_equal(mirror(x, db=db).get(), Y)
    for stored, used in [(2, 2), (3, 0)]:
        store(db, make_record(stored, describe(queue.device)))
        np.testing.assert_array_equal(mirror(x, db=db).get(), Y + used)


def test_shapes_share_one_scratch_buffer(queue):
    for data in (X, np.tile(X, 2), X):
        np.testing.assert_array_equal(mirror(to_device(queue, data)).get(), 2 * data[::-1])
    small, large = (call.owned["t"] for call in state_of(queue).calls.values())
    assert small is large and large.size == 64


@pytest.mark.parametrize("out_of_order", [False, True])
def test_threads_share_a_queue(queue, out_of_order):
    mode = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if out_of_order and not queue.device.queue_properties & mode:
        pytest.skip("the device has no out-of-order queues")
    shared = cl.CommandQueue(queue.context, properties=mode if out_of_order else 0)
    inputs = [to_device(shared, X + number) for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: mirror(mirror(x)), inputs))
    for number, result in enumerate(results):
        np.testing.assert_array_equal(result.get(), 4 * (X + number))


def test_arrays_that_cannot_be_used_are_named(queue):
    x, long = to_device(queue, X), zeros(queue, 16, np.float32)
    other_context = cl.Context([queue.device])
    foreign = to_device(cl.CommandQueue(other_context), X)
    mirror(x, out=long[:8])  # a cached call must not let the bad ones through
    for given, out, cause in [
        (X.astype(np.float64), None, "x is float64, and mirror takes float32"),
        (x, long, r"out is float32 of shape \(16,\)"),
        (x, zeros(queue, 8, np.int32), "out is int32"),
        (long[::2], x, "x is not contiguous"),
        (long[4:12], long[:8], "overlaps"),
        (x, foreign, "another OpenCL context"),
        (x, X, "some arrays are on the device"),
        (X, [0] * 8, "out must be a NumPy array"),
        (x.with_queue(None), None, "pass queue="),
    ]:
        with pytest.raises(InputError, match=cause):
            mirror(given, out=out)
