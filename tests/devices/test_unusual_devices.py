"""Drivers that allow less than they report, and processes in which OpenCL cannot run."""

import multiprocessing
import os
import sys

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import Array, to_device
from support import planted

import tuner
from tuner.definition import Image
from tuner.definition.registry import builtin_kernels
from tuner.execution.launcher import LaunchError, allocate
from tuner.measure.remote import targets
from tuner.runtime.queues import default_queue

A = np.arange(49, dtype=np.float32).reshape(7, 7)


@pytest.mark.device
def test_ops_fall_back_to_the_groups_that_a_built_kernel_allows(monkeypatch):
    real, limit = cl.Kernel.get_work_group_info, cl.kernel_work_group_info.WORK_GROUP_SIZE
    monkeypatch.setattr(
        cl.Kernel, "get_work_group_info", lambda k, q, d: 32 if q == limit else real(k, q, d)
    )
    assert np.array_equal(tuner.ops.gemm_image(A[:5], A), A[:5] @ A)


@pytest.fixture
def rusticl(tune):
    """Mesa 22.3's kernels allow 32 items of its 1,024, and its events have no times."""
    environment = os.environ | {"RUSTICL_ENABLE": "llvmpipe", "TUNER_DEVICE": "rusticl"}
    if "rusticl" not in tune("devices", env=environment).stdout:
        pytest.skip("mesa-opencl-icd is not installed")
    return environment


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [kernel.name for kernel in builtin_kernels()])
def test_every_family_is_right_on_rusticl(tune, rusticl, kernel):
    assert tune.json("verify", kernel, "--trials", 3, env=rusticl)["checked"] == 3


@pytest.mark.slow
def test_a_winner_in_smaller_groups_is_not_stale(tune, rusticl):
    tune("gemm_image", "--shape", "m=16,n=32,k=16", "--trials", 2, env=rusticl)
    assert [each["stale"] for each in tune.json("show", env=rusticl)["results"]] == [False]


@pytest.mark.device
def test_a_binary_that_will_not_load_is_built_from_source():
    best = planted.tune_kernel(planted.kernel(planted.source(), [1]), worker=["RefusesItsBinaries"])
    assert planted.statuses(best) == {1: "ok"}


@pytest.mark.device
def test_the_launch_limit_holds_with_no_event_clock(limit_only):
    limit_only("-DP=3")
    definition = planted.kernel(planted.source(delay="P == 1 ? 0 : 2000000"), (1, 3))
    best = planted.tune_kernel(definition, worker=["ZeroClock"], launch_ms=1)
    assert planted.statuses(best) == {1: "ok", 3: "timeout"}


def test_an_image_format_that_the_device_lacks_is_named(monkeypatch):
    monkeypatch.setattr(cl, "get_supported_image_formats", lambda *_: [])
    with pytest.raises(LaunchError, match="no images of 1 x float16"):
        allocate(default_queue().context, Image("b", 4, 4, 1, "float16"))


def test_a_link_that_rewrites_a_byte_is_refused():
    with pytest.raises(tuner.InputError, match="changes or drops some bytes"):
        targets(f"sh -c '{sys.executable} -m tuner.measure.worker | stdbuf -o0 tr \"\\376\" x'")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_with_the_fix():
    def child():
        with pytest.raises(tuner.TunerError, match="spawn"):
            tuner.ops.transpose(A)

    default_queue()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(180)
    assert process.exitcode == 0


def test_an_overlap_is_seen_through_sub_buffers_and_second_wrappers():
    queue = default_queue()
    whole = to_device(queue, np.zeros(4096, np.float32))

    def matrix(data):
        return Array(queue, A.shape, A.dtype, data=data)

    x = matrix(whole.data.get_sub_region(4096, 4096))
    for out in (matrix(cl.Buffer.from_int_ptr(x.data.int_ptr)), whole[1030:1079].reshape(7, 7)):
        with pytest.raises(tuner.InputError, match="overlaps"):
            tuner.ops.transpose(x, out=out)
    x.set(A)
    assert np.array_equal(tuner.ops.transpose(x, out=matrix(whole.data)).get(), A.T)


@pytest.mark.slow
def test_a_range_is_tuned_in_smaller_groups_too(tune, rusticl):
    done = tune.json("gemm", "--shape", "m=1..16,n=32,k=16", "--trials", 2, env=rusticl)
    parts = [each["shape"]["m"] for each in done["results"]]
    assert parts[0].startswith("1..") and parts[-1].endswith("..16")
