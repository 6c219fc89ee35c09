"""Runs one configuration of a built-in kernel on data that a test chooses."""

import numpy as np
import pyopencl as cl

from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.execution.launcher import Launcher, allocate
from tuner.execution.programs import build_program


def runner(kernel, shape, narrowing):
    """A function that gives the result and the exact one; and random values to change."""
    device = select_device()
    space = Space(kernel, shape, device.description, narrowing)
    plan, context = space.plan(space.default), cl.Context([device.handle])
    programs = {each: build_program(context, device.handle, *each) for each in plan.programs}
    launcher, queue = Launcher(plan, programs, device.handle), cl.CommandQueue(context)
    scratch = {name: allocate(context, owned) for name, owned in plan.owned.items()}
    problem = make_problem(kernel, shape)
    [output] = problem.outputs
    offsets = {f"{name}_offset": 0 for name in problem.arrays}
    result = np.zeros(problem.arrays[output].shape, problem.arrays[output].dtype)

    def run(**changed):
        values = {**problem.values, **changed, **offsets}
        buffers = {
            name: cl.Buffer(
                context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values.get(name, result).view("u1")
            )
            for name in problem.arrays
        }
        launcher.bind(values | scratch | buffers)
        launcher.enqueue(queue)
        got = np.empty_like(result)
        cl.enqueue_copy(queue, got.view("u1"), buffers[output])
        with np.errstate(all="ignore"):
            return got, kernel.reference(shape, values)[output]

    return run, problem.values


def convolver(narrowing, channels, precision="fp32"):
    """A function of x and w, for one padded image; and random values for both."""
    kernel = find_kernel("convgemm")
    given = {"n": 1, "c": channels, "h": 18, "w": 18, "k": 16, "r": 3, "s": 3, "pad": 1}
    run, values = runner(kernel, kernel.shape(given, precision), narrowing)
    return lambda x, w: [each[0] for each in run(x=x, w=w)], values["x"], values["w"]
