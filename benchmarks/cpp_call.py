"""A case as the C++ library runs it, in the process of call.cpp."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import Case
from benchmarks.contest import Contender
from benchmarks.output import ROOT


def compile_program(folder: Path) -> None:
    source, include = Path(__file__).with_name("call.cpp"), ROOT / "cpp" / "include"
    flags = ["-O1", "-std=c++17", "-DCL_TARGET_OPENCL_VERSION=120", f"-I{include}"]
    libraries = ["-lOpenCL", "-l:libsqlite3.so.0"]
    subprocess.run(["c++", *flags, source, *libraries, "-o", folder / "call"], check=True)


@contextmanager
def cpp_contender(case: Case, folder: Path) -> Iterator[Contender]:
    [output], start = case.problem.outputs, case.start()
    inputs = {name: case.problem.values[name] for name in case.problem.arrays if name != output}
    words = [os.environ["TUNER_DB"], case.kernel.name, case.shape.precision, f"{folder / 'result'}"]
    words += [f"{name}={value}" for name, value in case.shape.canonical.items()]
    for name, array in (inputs | {output: start}).items():
        (folder / name).write_bytes(array.tobytes())
        words.append(f"{name}@{folder / name}")
    pipe = subprocess.PIPE
    with subprocess.Popen([folder / "call", *words], stdin=pipe, stdout=pipe, bufsize=0) as process:

        def run(count: int) -> None:
            assert process.stdin is not None and process.stdout is not None
            process.stdin.write(b"%d\n" % count)
            if not process.stdout.readline():
                raise RuntimeError("the C++ program has ended")

        def result() -> Any:
            run(0)
            return np.fromfile(folder / "result", start.dtype).reshape(start.shape)

        yield Contender("cpp", run, result, case.expected, case.work)
