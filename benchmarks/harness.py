"""What the benchmarks that tune share: starting from nothing, the command, and the field."""

import importlib.metadata
import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.contest import Contender, noting
from tuner.files import write_atomically


def entrants(
    own: Contender, peers: Iterable[Contender], failures: dict[str, str]
) -> list[Contender]:
    """Ours, and the peers up to one that cannot be set up."""
    entered = [own]
    with noting("setting up a peer", failures):
        entered.extend(peers)
    return entered


def start_from_nothing(folder: Path) -> None:
    """Must come before this process first uses OpenCL, since drivers read these once."""
    for name in ("TUNER_CACHE", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"):
        (folder / name).mkdir()
        os.environ[name] = str(folder / name)
    os.environ.update(TUNER_DB=str(folder / "tuning.db"), TUNER_SHIPPED="0", PYOPENCL_NO_CACHE="1")


def tune(family: str, **options: object) -> tuple[list[dict[str, Any]], float]:
    """The command's results, and its seconds."""
    command = [sys.executable, "-m", "tuner", family, "--json"]
    command += [f"--{name}={value}" for name, value in options.items()]
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)["results"], time.perf_counter() - start


def keep_database(path: Path) -> None:
    """Through SQLite, since a tuner that died leaves its last commits in the log."""
    with closing(sqlite3.connect(os.environ["TUNER_DB"])) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    write_atomically(path, Path(os.environ["TUNER_DB"]).read_bytes())


def library_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in ("numpy", "pyopencl")}
    if runtime := sys.modules.get("onnxruntime"):
        versions["onnxruntime"] = runtime.__version__
    if torch := sys.modules.get("torch"):
        versions |= {"torch": str(torch.__version__), "cudnn": str(torch.backends.cudnn.version())}
    return versions
