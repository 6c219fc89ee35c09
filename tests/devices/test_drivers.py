import ctypes
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.cpp_tools import build

from tuner.devices.discovery import raw_query


@pytest.fixture(scope="module")
def vendors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendors")
    library = build(Path(__file__).with_name("awkward_driver.cpp"), folder, "-shared", "-fPIC")
    (folder / "awkward.icd").write_text(f"{library}\n")
    return str(folder)


def awkward_devices(tune, **variables):
    devices = tune.json("devices", env=os.environ | variables)["devices"]
    return [device["name"] for device in devices if device["implementation"] == "Awkward"]


@pytest.mark.slow
def test_a_refused_query_hides_no_other_device(tune, vendors):
    assert awkward_devices(tune, OCL_ICD_VENDORS=vendors) == ["Ancient", "Evasive"]


@pytest.mark.slow
def test_the_loaders_own_folder_stays_visible_beside_the_cpu_runtime(tune, vendors):
    assert awkward_devices(tune, OCL_ICD_VENDORS="", OPENCL_VENDOR_PATH=vendors)


def test_a_function_table_that_the_loader_keeps_is_not_called():
    device = ctypes.pointer((ctypes.c_void_p * 4)())
    assert raw_query(SimpleNamespace(int_ptr=ctypes.addressof(device)), 0x410F, "I") == ()


def test_a_long_answer_is_read_whole():
    answer, size = (ctypes.c_size_t * 999)(*range(999)), ctypes.c_size_t
    kinds = ctypes.c_void_p, ctypes.c_uint, size, ctypes.c_void_p, ctypes.POINTER(size)

    @ctypes.CFUNCTYPE(ctypes.c_int, *kinds)
    def device_info(device, query, room, value, length):
        if length:
            length[0] = ctypes.sizeof(answer)
        if value and room >= ctypes.sizeof(answer):
            ctypes.memmove(value, answer, ctypes.sizeof(answer))
        return -30 if value and room < ctypes.sizeof(answer) else 0

    device = ctypes.pointer((ctypes.c_void_p * 4)(0, 0, 0, ctypes.cast(device_info, kinds[0])))
    assert raw_query(SimpleNamespace(int_ptr=ctypes.addressof(device)), 1, "N") == tuple(range(999))
