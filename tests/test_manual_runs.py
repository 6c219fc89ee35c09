"""Follows each page of the manual, with the smallest budgets."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
from support import foreign_samples, manual, onnx_samples, store_tools
from support.cpp_tools import need
from support.foreign_samples import saved

import tuner
from tuner.cli import main
from tuner.definition.registry import find_kernel
from tuner.formats.tables.shapes import read_shapes

pytestmark = pytest.mark.slow

# test_own_kernels.py follows the tutorial, whose blocks are files.
PAGES = [
    page for page in manual.PAGES if page.name != "tutorial.md" and manual.blocks(page.read_text())
]
# test_docs.py parses these. Those that CI can run have tests in the folder of their subject.
ONLY_PARSED = re.compile(
    r"--via|--cluster|--device all|build-worker|clblast|CLBlast/|ALGORITHM=matrix"
    r"|^(scp|adb|dask) |^export DASK_|/pytest$|-- python app\.py|app\.py$|launches/$"
    r"|--objective energy|(voice|encoder)\.onnx"
)
RUN_BY_BASH = re.compile(r"cmake |c\+\+ |(\w+=.* )?(build|\.)/")
FILE_NAME = re.compile(r"(?://|#) (\w+\.\w+)\n")
BRIEF = {
    "run": ["--trials", "1"],
    "model": ["--budget", "50ms"],
    "verify": ["--trials", "1"],
    "simulate": ["--repeats", "1"],
}


@pytest.fixture(scope="module")
def tuned_before(tmp_path_factory):
    """The database of a reader who has tuned one product."""
    path = tmp_path_factory.mktemp("manual") / "tuning.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNER_CACHE", str(path.with_name("cache")))
        patch.setenv("TUNER_SHIPPED", "0")
        store_tools.command("gemm", "--shape", "m=256,n=256,k=256", "--trials", 2, "--db", path)
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch, db_path, tuned_before):
    """Holds the files that the pages take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUNER_CACHE", str(tuned_before.with_name("cache")))
    for name in (db_path, "laptop.db", "server.db"):
        shutil.copy(tuned_before, name)
    for name in ("examples", "cpp"):
        (tmp_path / name).symlink_to(manual.ROOT / name)
    onnx_samples.saved(tmp_path, onnx_samples.classifier()).rename("resnet50.onnx")
    saved(tmp_path / "cache.json", foreign_samples.cache())
    saved(tmp_path / "A6000_T4.json", foreign_samples.t4())
    saved(tmp_path / "results/xgemm.json", foreign_samples.clblast())
    members = {"xgemm.json": foreign_samples.clblast("740")}
    saved(tmp_path / "clblast_results.zip", foreign_samples.zipped(members))
    for name in ("SPACE.csv", "OTHER.csv"):
        saved(tmp_path / name, "TILE,time_ms\n8,3\n16,1\n32,2\n")
    return tmp_path


def run_line(line):
    if ONLY_PARSED.search(line):
        return
    if words := manual.tune_words(line):
        name = manual.parse_tune(words)
        with mock.patch.object(signal, "signal"), pytest.raises(SystemExit) as ended:
            main([*words, *BRIEF.get(name, [])])  # in this process, which saves the imports
        assert ended.value.code == 0, f"failed: {line}"
        return
    assert RUN_BY_BASH.match(line), f"say here whether this is run or only parsed: {line}"
    need("cmake")
    # The reader's shell has not imported `tuner`, which sets that variable.
    shell = {name: value for name, value in os.environ.items() if name != "OCL_ICD_VENDORS"}
    shell["PATH"] = sysconfig.get_path("scripts") + os.pathsep + shell["PATH"]
    done = subprocess.run(["bash", "-c", line], env=shell, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


def follow(text, folder):
    square = np.ones((8, 8), np.float32)
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    names = {
        "tuner": tuner,
        "a": square,
        "b": square,
        "queue": queue,
    }  # fragments take these as given
    for language, block in manual.blocks(text):
        for line in manual.commands(language, block):
            run_line(line)
        if named := FILE_NAME.match(block):  # the reader saves it under that name
            saved(folder / named[1], block)
        elif language == "python":
            exec(block, names)
        elif language == "sql":
            store_tools.execute(os.environ["TUNER_DB"], block)
        elif language == "csv":
            assert read_shapes(saved(folder / "layers.csv", block), find_kernel("convgemm"), None)


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_the_page_can_be_followed(page, folder):
    text = page.read_text()
    if page.parent.name == "kernels":  # their shapes are sized for a GPU
        text = re.sub(r"--shape \S+", lambda option: re.sub(r"\d{2,}", "16", option[0]), text)
    follow(text, folder)


@pytest.mark.parametrize(
    ("language", "block", "cause"),
    [
        ("sh", "tune gemm --device 99", "failed: tune gemm"),
        ("sh", "tune import absent.json", "failed: tune import"),
        ("sh", "build/absent", "No such file"),
        ("sh", "make all", "run or only parsed"),
        ("python", "tuner.lookup('gem')", "unknown kernel"),
        ("sql", "SELECT speed FROM records", "no such column"),
    ],
)
def test_a_wrong_page_fails(folder, language, block, cause):
    with pytest.raises(Exception, match=cause):
        follow(f"```{language}\n{block}\n```", folder)
