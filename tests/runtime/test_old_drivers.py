"""NVIDIA's drivers before 555 build Hopper's plans, and then compute wrong results."""

from dataclasses import replace

import pytest
from support.builtin_records import builtin_record, store_builtin
from support.matrix_units import nvidia
from support.stored_samples import make_record, store

from tuner import InputError, lookup
from tuner.definition.plan import Plan, Sizing
from tuner.definition.registry import builtin_kernel
from tuner.definition.space import Space
from tuner.execution import launcher
from tuner.runtime.queues import default_queue
from tuner.store.records import Variant


@pytest.fixture(scope="module")
def hopper():
    sizes, device = {"m": 2048, "n": 2048, "k": 2048}, replace(nvidia("SM9.0"), driver="580.1")
    gemm = builtin_kernel("gemm")
    params = Space(gemm, gemm.shape(sizes), device, {"ALGORITHM": ["hopper"]}).default
    record = builtin_record("gemm", sizes, device, **params)
    assert record.plan.has_ptx_target
    return record


@pytest.mark.parametrize(
    ("driver", "is_new"), [("99.1", False), ("552.22", False), ("555.42", True), ("1000.1", True)]
)
def test_an_old_driver_gets_another_algorithm(hopper, driver, is_new, db_path):
    store_builtin(db_path, hopper)
    key, device = hopper.key, replace(hopper.key.device, driver=driver)
    choice = lookup("gemm", key.shape, precision=key.precision, device=device)
    assert choice.plan.has_ptx_target == (choice.params["ALGORITHM"] == "hopper") == is_new
    assert is_new or "driver 555 or later" in choice.reasons[0]
    assert is_new or not lookup("gemm", precision=key.precision, device=device).plan.has_ptx_target


@pytest.mark.parametrize("is_range", [False, True])
def test_a_stored_plan_is_not_served_without_its_definition(hopper, db_path, is_range):
    old = replace(hopper.key.device, driver="550.54")
    record = make_record(device=old)
    steps = [replace(step, options=("-DPTX_TARGET=sm_90a",)) for step in record.plan.steps]
    plan = Plan(steps, sizing=Sizing([], []) if is_range else None)
    key = (
        replace(record.key, shape={"n": "1..9"}, variant=Variant.parse("range"))
        if is_range
        else record.key
    )
    store(db_path, replace(record, key=key, plan=plan, plan_hash=plan.hash))
    assert lookup("mirror", "n=8", device=hopper.key.device).match == "stale"
    with pytest.raises(InputError, match="tune it"):
        lookup("mirror", "n=8", device=old)


@pytest.mark.device
def test_it_is_never_launched(hopper, monkeypatch):
    old = replace(hopper.key.device, driver="550.54")
    assert "driver 555 or later, not 550.54" in hopper.plan.obstacle(old)  # a search asks this
    monkeypatch.setattr(launcher, "describe", lambda handle: old)
    with pytest.raises(launcher.LaunchError, match="update the driver"):
        launcher.Launcher(hopper.plan, {}, default_queue().device)
