"""fp32 keeps its bits, bf16x3 is asked for by name, and bf16 is rounded and checked as itself."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.store_tools import execute

import tuner
from tuner import ops
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError, NoWinnerError
from tuner.runtime.fitting import borrow

GEMM, SQUARE = find_kernel("gemm"), dict.fromkeys("mnk", 16)
H100 = Device("NVIDIA", "Any", "SM9.0", "NVIDIA", 132, abilities=("ptx",))
A = np.random.default_rng(0).standard_normal((16, 16), np.float32)


def formats(precision, narrowing=None):
    grids = Space(GEMM, GEMM.shape(SQUARE, precision), H100, narrowing).grids
    return {v for g in grids if "FORMAT" in g.names for v in g.values[g.names.index("FORMAT")]}


def loss(**options):
    return np.abs(ops.gemm(A, np.eye(16, dtype=np.float32), **options) / A - 1).max()


def test_bf16x3_is_no_format_of_fp32():
    assert (formats("fp32"), formats("bf16x3")) == ({"tf32x3"}, {"bf16x3"})
    with pytest.raises(InputError, match="tf32x3"):
        formats("fp32", {"FORMAT": ["bf16x3"]})


def test_another_shape_does_not_borrow_it():
    lent = Space(GEMM, GEMM.shape(SQUARE, "bf16x3"), H100, {"FORMAT": ["bf16x3"]}).default
    params, _ = borrow(GEMM, lent, GEMM.shape(SQUARE | {"m": 99}), H100, repair=True)
    assert (lent["FORMAT"], params["FORMAT"]) == ("bf16x3", "tf32x3")


@pytest.mark.device
def test_an_fp32_record_of_bf16x3_is_stale_and_passed_over(tune, db_path):
    only = {"ALGORITHM": "hopper"}
    tuner.tune_kernel(GEMM, [SQUARE], precision="bf16x3", trials=1, set=only)
    execute(db_path, "UPDATE problems SET precision = 'fp32'")
    assert [each["stale"] for each in tune.json("show")["results"]] == [True]
    assert tuner.lookup(GEMM, SQUARE).match == "default"
    assert loss() <= 2**-21

    [result] = tuner.tune_kernel(GEMM, [SQUARE], trials=1, set=only)
    assert result.stored and result.params["FORMAT"] == "tf32x3"


@pytest.mark.device
def test_bf16_is_summed_in_fp32_and_rounded_to_even_once():
    rng = np.random.default_rng(1)
    a, b = (rng.integers(-20, 20, sizes).astype(bfloat16) for sizes in ((19, 70), (70, 37)))
    a[0, 0], a[1, 0] = np.nan, 2.0**100
    b[0] = 1
    exact = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)
    c = ops.gemm(a, b)
    assert c.dtype == bfloat16 and (exact[2:] != c[2:].astype(np.float32)).any()
    np.testing.assert_array_equal(c.astype(np.float32), exact.astype(bfloat16).astype(np.float32))


@pytest.mark.device
@pytest.mark.parametrize(("fault", "passes"), [("0", True), ("(i == 63) * 32", False)])
def test_the_check_reads_a_users_bf16_output_to_its_last_element(fault, passes):
    source = f"""kernel void copy(global const ushort* x, global ushort* y) {{
      const int i = get_global_id(0);
      y[i] = x[i] + {fault} + P;
    }}"""
    x = np.linspace(1e10, 2e10, 64).astype(bfloat16)  # beyond fp16's range

    def tune():
        return tuner.tune_source(
            source,
            "copy",
            params={"P": [0]},
            args=[x, np.zeros_like(x)],
            grid=lambda: ((64,), None),
            expected={1: x},
        )

    if passes:
        assert tune().record.key.precision == "bf16"
    else:
        with pytest.raises(NoWinnerError, match="wrong"):
            tune()
