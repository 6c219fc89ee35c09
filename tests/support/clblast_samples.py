"""Records of CLBlast's kernels, made without running it."""

from dataclasses import replace

import pytest

from support import stored_samples
from tuner.clblast.families import FAMILIES
from tuner.clblast.library import library_hash
from tuner.definition.registry import find_kernel
from tuner.store.database import Database
from tuner.store.records import SHARED, Key

needs_clblast = pytest.mark.skipif(library_hash() == "absent", reason="needs CLBlast")


def winner(family, device=stored_samples.DEVICE, time_ms=0.5, **changes):
    kernel = find_kernel(f"clblast:{family}")
    shape = kernel.shape(kernel.default_shapes(device)[-1])
    params = changes if "ALGORITHM" in changes else {**FAMILIES[family].safe, **changes}
    plan, work = kernel.plan(params, shape, device), kernel.work(shape)
    return replace(
        stored_samples.make_record(time_ms=time_ms),
        key=Key(kernel.name, "fp32", shape.canonical, device, SHARED),
        params=params,
        plan=kernel.as_stored(plan, shape, device),
        plan_hash=plan.hash,
        flops=work.flops,
        bytes=work.bytes,
    )


def store(path, *records):
    with Database(path) as database:
        for record in records:
            trial_store = database.trial_store(record.key, find_kernel(record.key.kernel).fields)
            assert trial_store.save(record, trial_store.record())


# The command, with only the families that its first argument lists.
FEW_FAMILIES = """
import sys
from tuner.clblast import suite
from tuner.cli import main
suite.FAMILIES = {name: suite.FAMILIES[name] for name in sys.argv[1].split(",")}
main(sys.argv[2:])
"""
