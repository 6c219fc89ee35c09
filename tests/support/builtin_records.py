"""Records of built-in kernels, for a GPU that is not there."""

from dataclasses import replace

from support.stored_samples import DEVICE, make_record
from tuner.definition.registry import builtin_kernel
from tuner.definition.space import Space
from tuner.store.database import Database
from tuner.store.records import Key

GPU = replace(DEVICE, compute_units=128, local_mem_bytes=49152, max_alloc_bytes=1 << 32)
LAYER = {"n": 32, "c": 512, "h": 7, "w": 7, "k": 512, "r": 3, "s": 3, "pad": 1}


def builtin_record(name, given, device=GPU, **changes):
    kernel = builtin_kernel(name)
    shape = kernel.shape(given)
    params = changes if "ALGORITHM" in changes else Space(kernel, shape, device).default | changes
    plan, key = kernel.plan(params, shape, device), Key(name, "fp32", shape.canonical, device)
    return replace(make_record(), key=key, params=params, plan=plan, plan_hash=plan.hash)


def store_builtin(path, *records):
    with Database(path) as database:
        for record in records:
            trial_store = database.trial_store(record.key, builtin_kernel(record.key.kernel).fields)
            assert trial_store.save(record, trial_store.record())
