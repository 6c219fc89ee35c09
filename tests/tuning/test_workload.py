import pytest

from tuner import InputError
from tuner.definition import Device
from tuner.definition.registry import builtin_kernels
from tuner.tuning.budget import Effort
from tuner.tuning.request import every_family, shares

PHONE = Device("ARM", "phone", "", "ARM", 2, max_image_size=(8192, 8192), abilities=("images",))


def test_trials_are_shared_out_whole():
    assert [effort.trials for effort in shares(Effort(trials=11), 4)] == [3, 3, 3, 2]
    with pytest.raises(InputError, match="cannot cover 4 shapes"):
        shares(Effort(trials=3), 4)


def test_time_that_is_left_over_goes_to_the_rest():
    seconds = [effort.seconds for effort in shares(Effort(seconds=6000), 3)]
    assert seconds == pytest.approx([2000, 3000, 6000], rel=0.01)


def test_a_family_without_the_precision_is_left_out_with_the_reason():
    spaces, left_out = every_family(PHONE, "int32")
    having = {kernel.name for kernel in builtin_kernels() if "int32" in kernel.precisions}
    assert "binary" in having and {space.kernel.name for space in spaces} == having
    assert "convgemm has no int32 form" in " ".join(left_out)
    with pytest.raises(InputError, match="lacks cl_khr_fp64"):
        every_family(PHONE, "fp64")


def test_every_default_shape_fits_a_small_device():
    assert every_family(PHONE, None)[1] == []


@pytest.mark.slow
def test_tune_all_covers_every_family(tune):
    results = tune.json("all", "--budget", "20s")["results"]
    assert {result["kernel"] for result in results} == {each.name for each in builtin_kernels()}
