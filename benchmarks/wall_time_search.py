"""One search of benchmarks.wall_time. It prints each result as it comes, until it is killed.

It runs as a script, so that it can import `tuner` from another checkout.
"""

import json
import os
import random
import runpy
import sys
import time
from typing import Any
from unittest.mock import patch

import numpy as np


def _report(params: Any, time_ms: float) -> float:
    print("result", json.dumps([time.time(), params, time_ms]), flush=True)
    return time_ms


def _ours(case: str, seed: int) -> None:
    import tuner
    from tuner.tuning.history import TrialHistory

    passed = TrialHistory.passed

    def reporting(history: Any, params: Any, plan: Any, time_ms: float, error: float) -> Any:
        return passed(history, params, plan, _report(params, time_ms), error)

    with patch.object(TrialHistory, "passed", reporting):
        tuner.tune_kernel(case, budget=3600, seed=seed, db="tuning.db")


def _kernel_tuner(case: str, strategy: str, seed: int) -> None:
    import kernel_tuner

    keywords = runpy.run_path(case)["PEER"]
    names = list(keywords["tune_params"])
    platform, device = map(int, os.environ["PYOPENCL_CTX"].split(":"))
    random.seed(seed)
    np.random.seed(seed)
    kernel_tuner.tune_kernel(
        **keywords,
        lang="OpenCL",
        platform=platform,
        device=device,
        strategy=strategy,
        strategy_options={"max_fevals": 1000},
        metrics={"told": lambda p: _report({name: int(p[name]) for name in names}, p["time"])},
        quiet=True,
    )


if __name__ == "__main__":
    _, file, search, number = sys.argv
    if search == "ours":
        _ours(file, int(number))
    else:
        _kernel_tuner(file, search, int(number))
