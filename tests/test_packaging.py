import json
import subprocess
import sys

import pytest
from support import ROOT

USE = """
import numpy as np, tuner
assert "site-packages" in tuner.__file__
shape = dict(n=1, c=2, h=8, w=8, k=2, r=3, s=3)
assert tuner.lookup("convgemm", shape).match == "exact"
assert tuner.ops.convgemm(np.ones((1, 2, 8, 8), "f"), np.ones((2, 2, 3, 3), "f")).max() == 18
"""


def run(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *words):
    """Compiling every module of every dependency would take most of the test's time."""
    pip = sys.executable, "-m", "pip", "--python", "env/bin/python"
    run(*pip, "install", "-q", "--no-compile", *words, cwd=folder)


@pytest.mark.slow
@pytest.mark.real_clock
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(tmp_path, origin):
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT, cwd=tmp_path)
        url = next(tmp_path.glob("*.whl")).as_uri()
    elif (ROOT / ".git").exists():
        url = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    programs = tmp_path / "env" / "bin"
    install(tmp_path, url)
    [site] = (tmp_path / "env").glob("lib/*/site-packages")
    assert not any((site / name).exists() for name in ("kernels", "db", "search_spaces"))
    words = ["convgemm", "--shape", "n=1,c=2,h=8,w=8,k=2,r=3,s=3", "--trials", "2", "--json"]
    [result] = json.loads(run(programs / "tune", *words, cwd=tmp_path))["results"]
    assert result["trials"]["ok"] == 2
    run(programs / "python", "-c", USE, cwd=tmp_path)
    run(programs / "tune", "export", "--format", "cpp", "-o", "tuned.hpp", cwd=tmp_path)
