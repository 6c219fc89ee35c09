"""Runs one configuration of convgemm on data that a test chooses."""

import numpy as np
import pyopencl as cl

from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.execution.launcher import Launcher, allocate
from tuner.execution.programs import build_program

CONVGEMM = find_kernel("convgemm")


def convolver(narrowing, channels, precision="fp32"):
    """A function of x and w, for one padded image; and random values for both."""
    device, size, filters = select_device(), 18, 16
    given = {"n": 1, "c": channels, "h": size, "w": size, "k": filters, "r": 3, "s": 3, "pad": 1}
    shape = CONVGEMM.shape(given, precision)
    space = Space(CONVGEMM, shape, device.description, narrowing)
    plan, context = space.plan(space.default), cl.Context([device.handle])
    programs = {each: build_program(context, device.handle, *each) for each in plan.programs}
    launcher, queue = Launcher(plan, programs, device.handle), cl.CommandQueue(context)
    scratch = {name: allocate(context, owned) for name, owned in plan.owned.items()}

    def convolve(x, w):
        """The result, and the exact one."""
        y = np.empty((1, filters, size, size), np.float32)
        buffers = {
            name: cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)
            for name, array in zip("xwy", (x, w, y), strict=True)
        }
        launcher.bind(scratch | buffers | {f"{name}_offset": 0 for name in "xwy"})
        launcher.enqueue(queue)
        cl.enqueue_copy(queue, y, buffers["y"])
        with np.errstate(invalid="ignore"):
            return y[0], CONVGEMM.reference(shape, {"x": x, "w": w})["y"][0]

    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1, channels, size, size)).astype(np.float32)
    return convolve, x, rng.uniform(-1, 1, (filters, channels, 3, 3)).astype(np.float32)
