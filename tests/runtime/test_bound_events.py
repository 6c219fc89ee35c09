"""A bound call orders itself by its arrays' events, as a plain call does."""

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import Array, to_device

from tuner import ops
from tuner.runtime.queues import state_of

pytestmark = pytest.mark.device
COMPLETE = cl.command_execution_status.COMPLETE


def halves(array):
    """Two matrices in one buffer, each with events of its own."""
    place = {"data": array.base_data}
    return [Array(array.queue, (4, 8), array.dtype, offset=at, **place) for at in (0, 128)]


# Each takes three 8 x 8 arrays, and gives a function, its inputs and its `out`.
CALLS = {
    "gemm": lambda a, b, out: (ops.gemm, [a, b], out),
    "reshaped": lambda a, b, out: (lambda x, **k: ops.binary(x, 2.0, **k), [a], out),
    "strided": lambda a, b, out: (ops.transpose, [a[:, :4]], out[:4, :7]),
    "listed": lambda a, b, out: (ops.transpose, [halves(a)], halves(out)),
}


def flat(*arrays):
    return [each for given in arrays for each in (given if isinstance(given, list) else [given])]


def ones(queue, count):
    return [to_device(queue, np.ones((8, 8), np.float32)) for _ in range(count)]


@pytest.mark.parametrize("launch", ["__call__", "enqueue"])
@pytest.mark.parametrize("name", CALLS)
def test_it_waits_for_each_arrays_new_events_and_leaves_its_own(queue, name, launch, monkeypatch):
    function, inputs, out = CALLS[name](*ones(queue, 3))
    layer, waited, enqueue = ops.bind(function, *inputs, out=out), [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(
        cl, "enqueue_nd_range_kernel", lambda *a: waited.extend(a[-1] or ()) or enqueue(*a)
    )
    for array in flat(*inputs, out):
        layer()
        array.add_event(gate := cl.UserEvent(queue.context))
        try:
            getattr(layer, launch)()
            assert gate in waited
            for result in flat(out):
                [event] = result.events
                assert event != gate and event.command_execution_status != COMPLETE
        finally:
            gate.set_status(COMPLETE)
        queue.finish()


def test_it_computes_with_what_another_queue_writes(queue):
    a, b, staged = ones(queue, 3)
    staged.fill(2).finish()
    layer, upload = ops.bind(ops.gemm, a, b), cl.CommandQueue(queue.context)
    layer().finish()
    gate = cl.UserEvent(queue.context)
    a.add_event(cl.enqueue_copy(upload, a.data, staged.data, wait_for=[gate]))
    upload.flush()
    layer()
    queue.flush()
    gate.set_status(COMPLETE)
    assert (layer.out.get() == 16).all()


def test_a_chain_on_one_queue_passes_the_driver_no_events(queue, monkeypatch):
    a, b = ones(queue, 2)
    first = ops.bind(ops.gemm, a, b)
    second = ops.bind(ops.gemm, first.out, b)
    first(), second()
    monkeypatch.delattr(type(state_of(queue)), "enqueue")  # the only way to wait
    for _ in range(3):
        first(), second(), first.enqueue(), second.enqueue()
    assert (second.out.get() == 64).all()
