from pathlib import Path

import numpy as np
import pytest
from cpp_tools import INCLUDE, STRICT, build, need, run

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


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
    (tmp_path / "shapes.csv").write_text("m,n,k\n33,20,17\n40,24,19\n")
    summary = tune.json(
        "export", "--shapes", tmp_path / "shapes.csv", "-o", tmp_path / "h/tuned.hpp"
    )
    assert (summary["records"], summary["resolved"]) == (1, 1)
    include = f"-DTUNED_INCLUDE_DIR={tune('export', '--include-dir').stdout.strip()}"
    cmake("exported_header", tmp_path / "h", include)
    cmake("database", tmp_path / "d", include)
    header, database = [tmp_path / "h/from_header"], [tmp_path / "d/from_database", db_path]
    for program in (header, database):
        assert run(*program, 33, 20, 17).endswith(report("exact", 33, 20, 17))
        assert "match: unchecked" in run(*program, 5, 5, 5, code=1)
    assert run(*header, 40, 24, 19).endswith(report("nearest", 40, 24, 19))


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
