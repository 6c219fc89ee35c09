"""Reads the manual's code blocks, and parses its commands without running them."""

import re
import shlex
import subprocess
from pathlib import Path

import typer

from tuner.cli.app import app
from tuner.cli.options import read_shape_entries
from tuner.definition.registry import builtin_kernel

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
TUNE = typer.main.get_command(app)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(text):
    return BLOCK.findall(text)


def prose(page):
    return BLOCK.sub("", page.read_text())


def commands(language, block):
    """The lines of a shell block, and those of a text block that start with `tune`."""
    lines = filter(None, map(str.strip, block.replace("\\\n", "").splitlines()))
    if language == "text":
        return [line for line in lines if line.startswith("tune ")]
    return [line for line in lines if language == "sh" and not line.startswith("#")]


def tune_words(line):
    """What follows `tune`, also at the end of the README's line; else None."""
    found = re.fullmatch(r"(?:.*&& \.venv/bin/)?tune (.*)", line)
    return found and shlex.split(found[1], comments=True)


def parse_tune(words):
    """The command's name. Raises for a bad option, kernel, choice or shape."""
    context = TUNE.make_context("tune", ["run"])
    if words[0] not in TUNE.commands:
        words = ["run", *words]
    command = TUNE.commands[words[0]]
    context = command.make_context(words[0], words[1:], parent=context)
    for parameter in command.params:
        value, offers = context.params.get(parameter.name), parameter.shell_complete(context, "")
        # Definition files and folders, and kernels stored under their names, come from the page.
        if offers and isinstance(value, str) and not re.fullmatch(r"my_\w+|.*(\.py|/)", value):
            assert value in [offer.value for offer in offers], f"no such {parameter.name}: {value}"
    if words[0] == "run" and (kernel := builtin_kernel(context.params["kernel"])):
        read_shape_entries(kernel, context.params["shape"], None, context.params["precision"])
    return words[0]


def parse(line):
    subprocess.run(["bash", "-n", "-c", line], check=True)
    if words := tune_words(line):
        parse_tune(words)
    elif line.startswith("dask "):
        from distributed.cli import dask_scheduler, dask_worker

        _, name, *words = shlex.split(line, comments=True)
        command = {"scheduler": dask_scheduler, "worker": dask_worker}[name].main
        context = command.make_context(name, words)
        # Dask takes an unknown option for the address, or for a preloaded script's.
        assert not any(str(value).startswith("-") for value in context.params.values()), line
        assert not context.params["preload_argv"], line
