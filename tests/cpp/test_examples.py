from pathlib import Path

import numpy as np
import pytest
from support import ROOT
from support.cpp_tools import INCLUDE, STRICT, build, need, run

import tuner

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "examples"


def report(match, m, n, k):
    a, b = (np.arange(m * k) % 7 - 2).reshape(m, k), (np.arange(k * n) % 11 - 2).reshape(k, n)
    return f"match: {match}\nchecked: {m * n} elements, sum {(a @ b).sum()}\n"


def cmake(example, folder, *settings):
    need("cmake")
    flags = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    run("cmake", "-S", EXAMPLES / example, "-B", folder, flags, *settings)
    run("cmake", "--build", folder)


@pytest.mark.device
def test_both_examples_multiply_on_the_tuned_device(tmp_path, db_path, tune):
    tune("gemm", "--shape", "m=33,n=20,k=17", "--trials", 2)
    parts = tune.json("gemm", "--shape", "m=1..200,n=24,k=40", "--trials", 4)["results"]
    (tmp_path / "shapes.csv").write_text("m,n,k\n33,20,17\n40,24,19\n1..200,24,40\n")
    summary = tune.json(
        "export", "--shapes", tmp_path / "shapes.csv", "-o", tmp_path / "h/tuned.hpp"
    )
    assert (summary["records"], summary["resolved"]) == (1 + len(parts), 1)
    include = f"-DTUNED_INCLUDE_DIR={tune('export', '--include-dir').stdout.strip()}"
    cmake("exported_header", tmp_path / "h", include)
    cmake("database", tmp_path / "d", include)
    header, database = [tmp_path / "h/from_header"], [tmp_path / "d/from_database", db_path]
    for program in (header, database):
        assert run(*program, 33, 20, 17).endswith(report("exact", 33, 20, 17))
        assert "match: unchecked" in run(*program, 5, 5, 5, code=1)
    assert run(*header, 40, 24, 19).endswith(report("nearest", 40, 24, 19))
    for program in (header, database):
        for m in (1, 77, 199):
            assert run(*program, m, 24, 40).endswith(report("exact", m, 24, 40))
        assert "match: unchecked" in run(*program, 201, 24, 40, code=1)

    # A second start compiles nothing, and Python's runtime finds the same binaries.
    def binaries():
        return {file: file.stat().st_ino for file in (tmp_path / "cache/binaries").iterdir()}

    before = binaries()
    run(*database, 77, 24, 40)
    tuner.ops.gemm(np.ones((77, 40), np.float32), np.ones((40, 24), np.float32))
    assert before and binaries() == before
    for file in before:
        file.write_bytes(file.read_bytes()[:-9])
    assert run(*header, 77, 24, 40).endswith(report("exact", 77, 24, 40))


@pytest.mark.parametrize("compiler", ["clang++", "x86_64-w64-mingw32-g++"])
def test_both_examples_compile_elsewhere_with_no_exceptions(tmp_path, tune, compiler):
    need(compiler)
    (tmp_path / "shapes.csv").write_text("m,n,k\n8,8,8\n")
    tune("export", "gemm", "--shapes", tmp_path / "shapes.csv", "-o", tmp_path / "tuned.hpp")
    assert "Match::default_, {{detail::" in (tmp_path / "tuned.hpp").read_text()
    for portable in ("CL", "sqlite3.h"):  # a cross compiler must not see the rest of that folder
        (tmp_path / portable).symlink_to(Path("/usr/include") / portable)
    flags = ["-std=c++17", *STRICT, "-I", INCLUDE, "-isystem", tmp_path, "-c"]
    (tmp_path / "own").mkdir()
    (tmp_path / "tuned.hpp").rename(tmp_path / "own/tuned.hpp")  # so that its warnings count
    for example in ("exported_header", "database"):
        run(compiler, *flags, "-I", "own", EXAMPLES / example / "main.cpp", cwd=tmp_path)


def test_the_executor_can_do_without_linking_opencl(tmp_path):
    (tmp_path / "main.cpp").write_text(
        "void* load(const char*) { return nullptr; }\n"
        "#define TUNED_CL(name) reinterpret_cast<decltype(&::name)>(load(#name))\n"
        "#include <tuned/executor.hpp>\n"
        "int main(int count, char**) {\n"
        "  auto executor = tuned::Executor::build(nullptr, nullptr, {});\n"
        "  if (count > 1) return executor->bind({}) && executor->enqueue(nullptr);\n"
        "  std::puts(executor.error().message.c_str());\n}\n"
    )
    assert "no steps" in run(build(tmp_path / "main.cpp", tmp_path))


def test_the_installed_package_is_found_by_cmake(tmp_path):
    need("cmake")
    run("cmake", "-S", INCLUDE.parent, "-B", tmp_path / "library")
    run("cmake", "--install", tmp_path / "library", "--prefix", tmp_path / "prefix")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\n"
        f"find_package(tuned {tuner.__version__} REQUIRED)\n"
        f"add_executable(app {EXAMPLES / 'database/main.cpp'})\n"
        "target_link_libraries(app PRIVATE tuned::tuned)\n"
    )
    run(
        "cmake",
        "-S",
        tmp_path,
        "-B",
        tmp_path / "app",
        f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}",
    )
    run("cmake", "--build", tmp_path / "app")
    assert "gone.db" in run(tmp_path / "app/app", tmp_path / "gone.db", 1, 1, 1, code=1)
