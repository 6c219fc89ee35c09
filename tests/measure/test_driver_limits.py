import os

import numpy as np
import pytest
from support.planted import X, source, tune_text

from tuner import TunerError

pytestmark = [pytest.mark.device, pytest.mark.slow]
SMALL_ALLOCATIONS = {"CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE": "128MB", "POCL_MEMORY_LIMIT": "1"}


def test_an_argument_of_the_wrong_size_is_named():
    text = source().replace("float *y", "float *y, float unused")
    with pytest.raises(TunerError, match="twice refuses argument 2"):
        tune_text(text, values=(1,), args=[X, np.zeros_like(X), np.float64(1)])


def test_an_array_that_leaves_no_room_for_its_guards_is_not_blamed_on_the_driver(tune):
    environment = os.environ | SMALL_ALLOCATIONS
    limits = [each["max_alloc_bytes"] for each in tune.json("devices", env=environment)["devices"]]
    if min(limits) > 1 << 28:
        pytest.skip("no runtime here can be held to small allocations")
    words = [
        "--device",
        limits.index(min(limits)),
        "--shape",
        f"rows={min(limits) // 4096},cols=1024",
    ]
    line = tune("transpose_pad", *words, "--trials", 1, env=environment, code=2).stderr
    assert f"allows {min(limits):,}; use a smaller shape" in line
