"""What `tuner.ops` does, if asked to, about a shape that has no exact record."""

import os
import re
import subprocess
import sys
import threading
import warnings
from itertools import chain
from pathlib import Path

import pyopencl as cl

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.registry import location_of
from tuner.definition.shape import Shape
from tuner.devices.discovery import describe, local_devices
from tuner.errors import InputError, TunerError
from tuner.locations import PACKAGE
from tuner.runtime.lookup import distinct
from tuner.runtime.matching import Choice, Matcher
from tuner.runtime.picking import pick
from tuner.store.file import count_change

SETTING_COLUMNS = ("precision", *vars(UNCONSTRAINED))
"""What a row of the log, or of any shapes file, can ask for besides its shape."""
_SETTING = re.compile(
    r"ignore|(tune|pick)(=(?=[0.]*[1-9])[0-9]*\.?[0-9]+[sm]?)?|log=.+", re.IGNORECASE
)
_PICK_SECONDS = 5
_PICK_AMONG = 4
_lock = threading.Lock()
_chosen: str | None = None
_tuned: set[tuple[str, ...]] = set()


def on_miss(setting: str | None) -> None:
    """`ignore`, `pick`, `pick=2s`, `tune`, `tune=5s` or `log=FOLDER`.

    None leaves it to `TUNER_ON_MISS`.
    """
    global _chosen
    if setting is not None:
        _parsed(setting)
    _chosen = setting
    count_change()  # shapes that have already run are looked up again


def handle_miss(
    kernel: Kernel,
    shape: Shape,
    device: cl.Device,
    path: Path,
    constraints: Constraints = UNCONSTRAINED,
) -> bool:
    """Whether the database may have changed. A failure is a warning: the call can still run."""
    action, value = _setting()
    if action in ("ignore", "pick"):
        return False
    with _lock:
        if action == "log":
            file = Path(value).expanduser() / f"{kernel.name}-{shape.precision}.csv"
            failure = _log(shape, constraints, file)
        else:
            failure = _tune(kernel, shape, device, path, value, constraints)
    if failure:
        warnings.warn(f"could not {action} {kernel.name} {shape}: {failure}", stacklevel=2)
    return action == "tune"


def picked_on_miss(
    kernel: Kernel, shape: Shape, device: cl.Device, path: Path, constraints: Constraints
) -> Choice | None:
    """If picking is asked for. It compares times, and so serves no other objective."""
    action, limit = _setting()
    if action != "pick" or constraints.objective:
        return None
    seconds = float(limit.lower().rstrip("sm") or _PICK_SECONDS) * (
        60 if "m" in limit.lower() else 1
    )
    matcher = Matcher(kernel, shape, describe(device), path, constraints, will_check=True)
    found = distinct(chain(matcher.tuned(), matcher.lent()), _PICK_AMONG)
    try:
        with _lock:
            return pick(kernel, shape, device, matcher.default(), found, seconds) if found else None
    except (TunerError, cl.Error) as error:
        warnings.warn(f"could not pick {kernel.name} {shape}: {error}", stacklevel=2)
        return None


def _setting() -> tuple[str, str]:
    return _parsed(_chosen or os.environ.get("TUNER_ON_MISS") or "ignore")


def _parsed(setting: str) -> tuple[str, str]:
    if not isinstance(setting, str) or not _SETTING.fullmatch(setting.strip()):
        raise InputError(
            f"cannot read {setting!r} as what to do on a miss (on_miss, TUNER_ON_MISS); "
            "write ignore, pick, pick=2s, tune, tune=5s or log=FOLDER"
        )
    action, _, value = setting.strip().partition("=")
    return action.lower(), value


def _log(shape: Shape, constraints: Constraints, file: Path) -> str | None:
    """One appending write, so that processes can share the file; its reader skips repeats."""
    asked = {name: value for name, value in vars(constraints).items() if value is not None}
    if not constraints.portable:
        del asked["portable"]
    cells = {**asked, "precision": shape.precision, **shape.values}
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a+b", buffering=0) as log:
            log.seek(0)
            text = log.read().decode(errors="replace")
            names = text.splitlines()[0].split(",") if text else [*shape.values, *SETTING_COLUMNS]
            lacking = [name for name in (*shape.canonical, *asked) if name in cells.keys() - names]
            if lacking:  # an earlier version began the file
                return f"{file} has no column {lacking[0]}; log to another folder"
            row = ",".join(str(cells.get(name, "")) for name in names)
            if row not in text.splitlines():
                header = "" if text else ",".join(names)
                line_end = "" if text.endswith("\n") else "\n"
                log.write(f"{header}{line_end}{row}\n".encode())
    except OSError as error:
        return f"cannot write {file}: {error.strerror}"
    return None


def _tune(
    kernel: Kernel,
    shape: Shape,
    device: cl.Device,
    path: Path,
    budget: str,
    constraints: Constraints,
) -> str | None:
    """Runs the command, so that the tuning stack stays out of the caller's process."""
    identity = describe(device).key
    key = kernel.name, shape.precision, str(shape), identity, str(path), str(constraints)
    if key in _tuned:
        return None
    _tuned.add(key)
    devices = local_devices()
    indices = [index for index, each in enumerate(devices) if each.description.key == identity]
    if not indices:
        return "`tune devices` does not list the queue's device"
    index = next((index for index in indices if devices[index].handle == device), indices[0])
    options = {"shape": shape, "precision": shape.precision, "device": index, "db": path}
    command = [sys.executable, "-P", "-m", "tuner", "run", location_of(kernel) or kernel.name]
    command += [f"--{name}={value}" for name, value in options.items()]
    command += [f"--budget={budget}"] if budget else []
    command += ["--portable"] if constraints.portable else []
    command += [] if constraints.max_error is None else [f"--max-error={constraints.max_error}"]
    command += [f"--cache={constraints.cache}"] if constraints.cache else []
    command += [f"--objective={constraints.objective}"] if constraints.objective else []
    # It imports what the caller would, and so nothing else from the current folder.
    paths = [*(each or "." for each in sys.path), str(PACKAGE.parent)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )
    return (done.stderr.splitlines() or ["the tuner died"])[-1] if done.returncode else None
