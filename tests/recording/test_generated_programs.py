"""Generated programs print the same with and without the layer, on inputs that were not recorded.

GENERATED_PROGRAMS=500 runs that many, and GENERATED_SEED says from which.
"""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.cpp_tools import build
from support.generated_programs import Program

from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.errors import NoWinnerError
from tuner.locations import database_path
from tuner.measure.opencl import OpenCLBackend
from tuner.store.database import Database
from tuner.tuning.budget import Effort
from tuner.tuning.task import tune_space
from tuner.tuning.task_store import TaskStore

pytestmark = pytest.mark.slow
FIRST, COUNT = (
    int(os.environ.get(f"GENERATED_{n}", d)) for n, d in (("SEED", 0), ("PROGRAMS", 12))
)
BATCH, RUNS = 25, 5


def store_a_random_winner(file, backend, database, rng):
    """Any configuration that passes will do, so the test does not depend on times."""
    kernel = find_kernel(str(file))
    shape = kernel.usual_shapes(backend.device)[0]
    [grid] = Space(kernel, shape, backend.device).grids
    rows = [*grid.starts(), *grid.sample(40, rng).tolist()]
    for row in rng.permutation(rows[1:])[:3].tolist():
        space = Space(kernel, shape, backend.device, {n: [v] for n, v in grid.params(row).items()})
        try:
            tune_space(space, backend, Effort(trials=1), TaskStore(space, database))
            break
        except NoWinnerError as error:
            # A compiler may fuse a product and a sum otherwise, which the check must then refuse.
            assert "float real" in file.with_suffix(".cl").read_text(), error
            assert "are wrong" in str(error)


@pytest.mark.parametrize("first", range(FIRST, FIRST + COUNT, BATCH))
def test_no_program_changes_its_output(first, layer, tune, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    programs = list(map(Program, range(first, min(first + BATCH, FIRST + COUNT))))
    for each in programs:
        Path(each.file).write_text(each.source)
    Path("recorded").write_text("\n".join(each.recorded() for each in programs))
    Path("other").write_text("\n".join(line for p in programs for line in p.unrecorded(RUNS)))
    device = select_device()
    host = [build(Path(__file__).with_name("host.cpp"), tmp_path, "-lOpenCL")]
    host.append(device.handle.platform.name)

    tune("record", "-o", "launches", "--", *host, "recorded")
    files, rng = sorted(Path("launches").glob("*.py")), np.random.default_rng(first)
    assert len(files) == len(programs)
    with OpenCLBackend(device.description) as backend, Database(database_path()) as database:
        for file in files:
            store_a_random_winner(file, backend, database, rng)

    plain, applied = (
        subprocess.run([*before, *host, "other"], capture_output=True, text=True, check=True)
        for before in ([], [*tune.command, "apply", "--"])
    )
    assert applied.stdout.splitlines() == plain.stdout.splitlines()
    assert len(plain.stdout.splitlines()) == RUNS * len(programs)
    replaced, launches = map(int, re.search(r"replaced (\d+) of (\d+)", applied.stderr).groups())
    print(applied.stderr)
    assert replaced > launches / 4
