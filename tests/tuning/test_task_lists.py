import pytest

from tuner.definition import Device
from tuner.definition.registry import builtin_kernels
from tuner.tuning.request import Request
from tuner.tuning.task_lists import definitions_campaign

PHONE = Device("ARM", "phone", "", "ARM", 2, max_image_size=(8192, 8192), abilities=("images",))


def every_family(precision):
    refusals = []
    tasks = definitions_campaign([], Request(precision=precision)).tasks_on(PHONE, refusals.append)
    return {task.kernel.name for task in tasks}, " ".join(map(str, refusals))


def test_a_family_without_the_precision_is_left_out_with_the_reason():
    names, reasons = every_family("int32")
    having = {kernel.name for kernel in builtin_kernels() if "int32" in kernel.precisions}
    assert "binary" in having and names == having
    assert "convgemm has no int32 form" in reasons
    names, reasons = every_family("fp64")
    assert not names and "lacks cl_khr_fp64" in reasons


def test_every_default_shape_fits_a_small_device():
    assert every_family(None) == ({kernel.name for kernel in builtin_kernels()}, "")


@pytest.mark.slow
def test_tune_all_covers_every_family(tune):
    results = tune.json("all", "--trials", 12)["results"]
    assert {result["kernel"] for result in results} == {each.name for each in builtin_kernels()}
