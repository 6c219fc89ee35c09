"""How a benchmark ends: its result file, or one line on why there is none."""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tuner.definition import Device
from tuner.errors import TunerError
from tuner.files import write_atomically

ROOT = Path(__file__).resolve().parents[1]


def device_json(device: Device) -> dict[str, str]:
    return {"name": device.name, "key": device.key, "driver": device.driver}


def result_path(subject: str, device_name: str) -> Path:
    device = "-".join(re.sub(r"\((r|tm)\)|/", " ", device_name.lower()).split())
    return Path("results") / f"{subject}-{device}.json"


def write_result(path: Path, report: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(report, indent=1) + "\n")


def exit_code(benchmark: Callable[[], int]) -> int:
    try:
        return benchmark()
    except TunerError as error:
        print(error, file=sys.stderr)
        return 2
    except subprocess.CalledProcessError as error:  # `tune` has said why
        return error.returncode
