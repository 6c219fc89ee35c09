"""python -m benchmarks.layer_cost: what the layer adds to the host's time for one launch.

The database holds 100 records, all of the kernel that is launched.
"""

import argparse
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import tuner
from benchmarks.harness import start_from_nothing
from benchmarks.output import exit_code
from benchmarks.recording import TUNE, add_result, printed, with_layer
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.locations import database_path
from tuner.store.database import Database

_RECORDS = 100
_TUNED_SIZE, _FAR_SIZE = 1024, 100


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="default: results/recording-DEVICE.json")
    output = parser.parse_args().output
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as name:
        start_from_nothing(folder := Path(name))
        program = [folder / "launches", select_device().handle.platform.name]
        source = Path(__file__).with_name("launches.cpp")
        printed("c++", "-O2", source, "-lOpenCL", "-o", program[0])
        printed(*TUNE, "record", "-o", folder / "add", "--", *program, _TUNED_SIZE)
        _store_winners(next((folder / "add").glob("*.py")))
        for outcome, size in (("passes_through", _FAR_SIZE), ("replaced", _TUNED_SIZE)):
            added = [
                float(printed(*program, size, **with_layer())) - float(printed(*program, size))
                for _ in range(15)
            ]
            add_result(output, "added_microseconds", outcome, statistics.median(added))
            print(outcome, f"{statistics.median(added):.2f} µs")
    return 0


def _store_winners(definition: Path) -> None:
    """One is tuned, and the others are its copies for larger sizes."""
    [result] = tuner.tune_kernel(str(definition), trials=1, set={"GROUP_X": 64, "RESTRICT": 1})
    record, fields = result.record, find_kernel(str(definition)).fields
    with Database(database_path()) as database:
        for number in range(1, _RECORDS):
            size = _TUNED_SIZE + 100 * number
            terms = record.plan.meta["recorded"] | {"size": [size]}
            key = replace(record.key, shape={"x": size, "launch": number})
            copy = replace(record, key=key, plan=record.plan.with_meta({"recorded": terms}))
            database.trial_store(key, fields, str(definition)).save(copy, None)


if __name__ == "__main__":
    sys.exit(exit_code(main))
