"""Compiles and runs the C++ tests' programs."""

import shutil
import subprocess

import pytest

from tuner.locations import bundled

INCLUDE = bundled("cpp") / "include"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
STRICT = [*WARNINGS, "-fno-exceptions"]
WORKER_WARNINGS = f"CMAKE_CXX_FLAGS_MINSIZEREL=-O0 {' '.join(WARNINGS)}"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


def run(*words, code=0, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == code, (done.stdout + done.stderr)[:6000]
    return done.stdout if code == 0 else done.stdout + done.stderr


def build(source, folder, *flags, compiler="g++", library=True):
    """The program, built with `folder` on its include path, and by default our headers."""
    need(compiler)
    includes = ["-I", INCLUDE, "-I", folder] if library else ["-I", folder]
    run(compiler, "-std=c++17", *STRICT, *includes, source, "-o", folder / "main", *flags)
    return folder / "main"


def compiled_to_ptx(source, *options):
    need("clang")
    command = ["clang", "-x", "cl", "-cl-std=CL1.2", "-target", "nvptx64-nvidia-nvcl", "-S"]
    command += ["-cl-no-stdinc", "-include", "opencl-c.h"]  # its built-in list lacks some
    return run(*command, *options, "-o", "-", "-", input=source)
