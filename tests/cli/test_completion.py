"""Installs completion from each real shell, into a home of its own, and presses Tab."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import ROOT
from support.stored_samples import make_record, store

from tuner.cli import completion
from tuner.definition.loading import ENTRY_POINTS
from tuner.definition.registry import builtin_kernels, find_kernel, library_kernels
from tuner.search.samplers import SAMPLERS
from tuner.tuning.budget import PRESETS

MANUAL = ROOT / "docs" / "reference" / "cli.md"
# What is typed, and the line after Tab.
IN_ANY_SHELL = {
    "tune expo": "tune export",
    "tune clblast:xc": "tune clblast:xconvgemm",
    "tune gemm --shape m=8,n=8,k=8 --bud": "tune gemm --shape m=8,n=8,k=8 --budget",
    "tune export --format cs": "tune export --format csv",
    "tune gemm --shapes lay": "tune gemm --shapes layers.csv",
}
IN_BASH = IN_ANY_SHELL | {
    "tune blu": "tune blur.py",
    "tune show mirr": "tune show mirror",
    "tune export --format=cs": "tune export --format=csv",
}


@pytest.fixture
def home(tmp_path, monkeypatch, db_path):
    for name in ("HOME", "ZDOTDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "INPUTRC"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blur.py").write_text("open('ran', 'w')\n")
    (tmp_path / "layers.csv").touch()
    store(db_path, make_record())
    yield tmp_path
    assert not (tmp_path / "ran").exists()


def run(*words, keys=None):
    options = {"capture_output": True, "text": True, "start_new_session": True, "timeout": 120}
    done = subprocess.run(words, input=keys, check=True, **options)
    assert "Traceback" not in done.stderr
    return done.stdout


def install(shell):
    """As the manual says. With no `true`, `tune` would replace the shell that it looks for."""
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    [command] = re.findall(rf"^\| {shell} \| `(.*?)`", MANUAL.read_text(), re.MULTILINE)
    run(shell, "-c", f"{command}; true")


def in_bash(lines, key="\t"):
    """Each line once the key is pressed at its end; Ctrl-A then puts `echo` before it."""
    install("bash")
    keys = "".join(f"{line}{key}\x01echo \n" for line in lines)
    return run("bash", "--noprofile", "-i", keys=keys).splitlines()[-len(lines) :]


def test_bash_completes_the_options_of_a_kernel(home):
    assert in_bash(["tune gemm --prec"]) == ["tune gemm --precision"]


@pytest.mark.slow
def test_bash_completes(home):
    assert in_bash(IN_BASH) == list(IN_BASH.values())


@pytest.mark.slow
def test_bash_lists_what_fits(home):
    listed = {
        "tune ": {"show", "all", "gemm", "clblast:xgemm", "blur.py"},
        "tune --db x.db show --ex": {"--explain"},
        "tune gemm --sampler ": set(SAMPLERS),
        "tune gemm --effort ": set(PRESETS),
        "tune model net.onnx --precision ": {"tf32", "fp64"},
        "tune gemm_image --precision ": {"fp16", "fp32"},
    }
    lines = in_bash(listed, key="\x1b*")  # inserts every offer
    for line, offers in zip(lines, listed.values(), strict=True):
        assert offers <= set(line.split())
    assert "fp64" not in lines[-1]


@pytest.mark.slow
def test_zsh_completes(home):
    (home / ".zshrc").write_text("autoload -Uz compinit; compinit -u\n")
    install("zsh")
    (home / "keys").write_text("".join(f"{line}\t\x01echo >>lines \n" for line in IN_ANY_SHELL))
    # Its line editor needs a terminal.
    script = """
        zmodload zsh/zpty; zpty shell zsh -i; zpty -w shell 'bindkey -e; echo re""ady'
        zpty -r shell seen '*ready*'; zpty -w shell "$(<keys)"$'\\nexit'; zpty -r shell
    """
    run("zsh", "-c", script)
    assert (home / "lines").read_text().splitlines() == list(IN_ANY_SHELL.values())


@pytest.mark.slow
def test_fish_completes(home):
    install("fish")
    script = "for line in $argv; echo (complete -C $line | cut -f1); end"
    assert run("fish", "-c", script, *IN_ANY_SHELL).splitlines() == [
        w.split()[-1] for w in IN_ANY_SHELL.values()
    ]


def test_the_choices_are_the_real_ones():
    real = [kernel.name for kernel in (*builtin_kernels(), *library_kernels())]
    assert completion.families() == sorted(real)
    assert set(completion.MODEL_PRECISIONS) == set(find_kernel("gemm").precisions)
    assert completion.ENTRY_POINTS == ENTRY_POINTS
    assert (tuple(SAMPLERS), tuple(PRESETS)) == (completion.SAMPLERS, completion.EFFORTS)


def test_completion_imports_nothing_slow(home, monkeypatch):
    monkeypatch.setenv("_TUNE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "tune\nshow\n")
    monkeypatch.setenv("COMP_CWORD", "2")
    words = [sys.executable, "-X", "importtime", "-m", "tuner"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert {"gemm", "mirror"} <= set(done.stdout.split())
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"optuna", "pandas", "pyopencl", "sqlalchemy", "rich"}
