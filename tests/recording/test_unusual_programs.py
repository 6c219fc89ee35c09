"""What the layer does not understand, it leaves as it is."""

import subprocess
from pathlib import Path

import pytest
from support.cpp_tools import build, run

import tuner
from tuner.devices.discovery import select_device

pytestmark = pytest.mark.slow
LOADERS = r"""
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <dlfcn.h>
#define CALL(library, name) reinterpret_cast<decltype(&name)>(dlsym(library, #name))
int main(int count, char** argv) {
  if (count > 1) {  // an older loader, whose table is shorter
    static cl_icd_dispatch below;
    const cl_icd_dispatch* own;
    const cl_uint entries = sizeof below / sizeof(void*) - 1;
    cl_uint given;
    const auto start = CALL(dlopen(argv[1], RTLD_NOW), clInitLayer);
    return start(entries, &below, &given, &own) || given > entries;
  }
  cl_platform_id platform;
  cl_device_id device;
  void* loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  CALL(loader, clGetPlatformIDs)(1, &platform, nullptr);
  dlclose(loader);
  dlopen("libsqlite3.so.0", RTLD_NOW);  // takes the loader's old place
  loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  CALL(loader, clGetPlatformIDs)(1, &platform, nullptr);
  CALL(loader, clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  auto context = CALL(loader, clCreateContext)(nullptr, 1, &device, nullptr, nullptr, nullptr);
  return !CALL(loader, clCreateBuffer)(context, 0, 4, nullptr, nullptr);
}
"""


def test_callbacks_extensions_and_refusals_change_nothing(layer, tune, tmp_path):
    source, folder = Path(__file__).with_name("objects.cpp"), tmp_path / "launches"
    program = [build(source, tmp_path, "-lOpenCL"), select_device().handle.platform.name]

    def said(case, *under):
        words = [*tune.command, *under, "--", *program, case]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, run(*program, case)), done.stderr
        return done.stderr

    assert "launched from a callback" in said("callback", "record", "-o", folder)
    said("plain", "record", "-o", folder)
    tuner.tune_kernel(str(next(folder.glob("*.py"))), trials=1, set={"FOLD": 1, "GROUP_X": 64})
    assert "replaced 1 of 1" in said("callback", "apply")
    assert "replaced 3 of 3" in said("contexts", "apply")  # it ends once they are destroyed
    for case in ("rebuild", "group", "shared"):
        assert "replaced 0 of 1 launches\ntune: 1 passed through, as" in said(case, "apply")


def test_a_loader_may_be_older_or_be_loaded_again(layer, tune, tmp_path):
    (source := tmp_path / "loaders.cpp").write_text(LOADERS)
    program = build(source, tmp_path, "-ldl")
    assert run(program, layer) == run(*tune.command, "apply", "--", program) == ""
