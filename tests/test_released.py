"""Programs that follow a release's manual work today, or are told how to upgrade."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.cpp_tools import INCLUDE, need, run

ROOT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["ad6a64a", "baecb83"])
def release(request, tmp_path_factory):
    tree = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tree, check=True)
    return tree


@pytest.mark.parametrize("example", ["reduction", "stencil", "upstream_styles"])
def test_its_python_examples_run(release, example):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run(sys.executable, release / f"examples/python/{example}.py", cwd=ROOT, env=environment)


def test_its_cpp_example_works_once_it_is_rebuilt(release, tune, db_path, tmp_path):
    need("g++")
    tune("gemm", "--shape", "m=33,n=20,k=17", "--trials", 1)
    source, program = release / "examples/database/main.cpp", tmp_path / "main"

    def build(include):
        run("g++", "-std=c++17", "-I", include, source, "-lOpenCL", "-lsqlite3", "-o", program)

    build(release / "cpp/include")
    assert "upgrade them" in run(program, db_path, 33, 20, 17, code=1)
    build(INCLUDE)
    # It takes the first device with an answer, which can be one that borrows the record.
    assert "checked: 660 elements" in run(program, db_path, 33, 20, 17)


def test_its_exported_header_is_refused_beside_todays_library(release, tmp_path):
    need("g++")
    old = (sys.executable, "-m", "tuner")
    run(*old, "import", "db/records/prelu.json", cwd=release)
    run(*old, "export", "-o", tmp_path / "old.hpp", cwd=release)
    for order in (["old.hpp", "tuned/executor.hpp"], ["tuned/executor.hpp", "old.hpp"]):
        text = "".join(f"#include <{name}>\n" for name in order)
        options = ("-std=c++17", "-fsyntax-only", "-I", INCLUDE, "-I", tmp_path, "-xc++", "-")
        assert "export again" in run("g++", *options, input=text, code=1)


def test_its_worker_is_refused_with_the_advice_to_rebuild(release, tune, db_path):
    old_worker = f"env PYTHONPATH={release} {sys.executable} -P -m tuner.measure.worker"
    line = tune.refusal("gemm", "--via", old_worker)
    assert "version 1" in line and "rebuild it with: tune build-worker" in line
    assert not db_path.exists()
