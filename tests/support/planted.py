"""A small kernel with a fault planted at P=2, for tests of the tuner itself.

P=1 is the default and slow, P=3 is the true winner, P=4 lies between. WORK sets both the
length of a real loop and the time by the scripted clock.
"""

import shlex
import sys
from pathlib import Path

import numpy as np

import tuner
from support import ROOT
from tuner.definition import Algorithm, Array, Buffer, Kernel, Parameter, Plan, Step, defines
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.workers import Limits
from tuner.tuning.budget import Effort
from tuner.tuning.task import tune_space
from tuner.tuning.task_store import TaskStore

N = 256
X = np.linspace(1, 2, N, dtype=np.float32)
SPIN = "while (*(volatile __global const float *)x > 0) {}"
NULL_WRITE = "*(volatile __global float *)(size_t)(x[0] < 0) = 1;"
TEMPLATE = """
#define WORK DELAY
__kernel void twice(__global const float *x, __global float *y) {
  const int i = get_global_id(0);
  uint noise = i + 1;
  for (int n = 0; n < (WORK); n++) noise = (noise ^ (noise >> 7)) * 2654435761u + n;
  float value = 2 * x[i];
  if (noise == 7 && x[i] < 0) value = 0;  // never true, but it keeps the loop
#if P == 2
  FAULT
#endif
  y[i] = value;
}
"""


def source(fault="", delay="P == 2 ? 0 : P == 3 ? 500 : P == 4 ? 5000 : 15000"):
    return TEMPLATE.replace("FAULT", fault).replace("DELAY", delay)


def tune_text(text, values=(1, 2, 3), **options):
    arguments = {
        "params": {"P": list(values)},
        "args": [X, np.zeros_like(X)],
        "expected": {1: 2 * X},
        "grid": lambda p: ((N,), (16,)),
    }
    return tuner.tune_source(text, "twice", **arguments | options)


def kernel(text, values=(1, 2, 3), **members):
    def plan(c, shape, device):
        args = [Buffer("x"), Buffer("y")]
        return Plan([Step(text, "twice", args, (N,), (16,), defines({**c}))])

    standard = {
        "name": "twice",
        "algorithms": [Algorithm([Parameter("P", list(values))], plan)],
        "arrays": lambda s: {"x": Array([N], np.float32), "y": Array([N], np.float32, "output")},
        "inputs": lambda s, rng: {"x": X},
        "reference": lambda s, inputs: {"y": 2 * inputs["x"].astype(np.float64)},
    }
    return Kernel(**standard | members)


def tune_kernel(definition, *, worker=None, database=None, narrowing=None, trials=99, **limits):
    """`worker` is a class of stand_in_workers.py, and its arguments."""
    device = select_device()
    space = Space(definition, definition.shape({}), device.description, narrowing)
    script = Path(__file__).with_name("stand_in_workers.py")
    command = {"command": (sys.executable, str(script), *map(str, worker))} if worker else {}
    with OpenCLBackend(device.description, device.twin, Limits(**limits), **command) as backend:
        effort = Effort(trials=trials, warm=False)
        return tune_space(space, backend, effort, TaskStore(space, database))[0]


def definition_file(folder, text, values):
    """The same kernel as a file that `tune` can load."""
    path = folder / "twice.py"
    path.write_text(
        f"import sys\nsys.path.insert(0, {str(ROOT / 'tests')!r})\n"
        "from support import planted\n"
        f"KERNEL = planted.kernel({text!r}, {list(values)!r})\n"
    )
    return path


def statuses(result):
    return {trial.params["P"]: trial.status for trial in result.trials}


def trial_of(result, p):
    [trial] = (trial for trial in result.trials if trial.params["P"] == p)
    return trial


def via(worker):
    """The option that makes the command use a class of stand_in_workers.py."""
    script = Path(__file__).with_name("stand_in_workers.py")
    return "--via", shlex.join([sys.executable, str(script), worker])
