"""Kernel Tuner's strategies on a recording, in its simulation mode."""

import json
import math
import random
import warnings
from itertools import accumulate
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from tuner.measure.recorded import Recording

STRATEGIES: dict[str, dict[str, str]] = {
    "genetic_algorithm": {},
    "hybrid_vndx": {},
    # Its default method is this one where trials take seconds, but skips most of its model's
    # updates where they take no time, as here, which would flatter us.
    "bayes_opt": {"method": "multi-fast"},
}
_FAILURES = {"build_error": "CompilationFailedConfig"}


class KernelTuner:
    def __init__(self, recording: Recording, cache_file: Path) -> None:
        self._recording, self._cache_file = recording, cache_file
        names = list(recording.rows[0][0])
        self._values = {name: sorted({row[0][name] for row in recording.rows}) for name in names}
        self._times = {tuple(row[0][name] for name in names): row[1] for row in recording.rows}
        entries = {
            ",".join(str(params[name]) for name in names): params
            | {"time": time_ms or _FAILURES.get(status, "RuntimeFailedConfig")}
            | dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0)
            for params, time_ms, status in recording.rows
        }
        header = {"device_name": "recorded", "kernel_name": "k", "tune_params_keys": names}
        cache_file.write_text(json.dumps(header | {"tune_params": self._values, "cache": entries}))

    def curve(self, strategy: str, trials: int, seed: int) -> list[float]:
        """Charged as we are: once for each distinct valid configuration, failed or not."""
        import kernel_tuner
        from kernel_tuner.strategies.bayes_opt import BayesianOptimization as Bayesian

        times, names = self._times, list(self._values)

        def is_recorded(*given: Any) -> bool:
            return (tuple(given[0][n] for n in names) if len(given) == 1 else given) in times

        random.seed(seed)
        np.random.seed(seed)
        # 1.5.0 scores a failure as the largest float but looks for 1e20, so that one failure
        # ruins its Bayesian model. We would rather race the strategy as it was meant.
        mended = patch.object(Bayesian, "is_valid", lambda bo, cost: cost < bo.invalid_value)
        with mended, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results, _ = kernel_tuner.tune_kernel(
                "k",
                "__kernel void k() {}",
                1,
                [],
                self._values,
                restrictions=is_recorded,
                lang="OpenCL",
                strategy=strategy,
                strategy_options={"max_fevals": trials, **STRATEGIES[strategy]},
                cache=str(self._cache_file),
                simulation_mode=True,
                quiet=True,
                seed=seed,
            )
        visited = dict.fromkeys(tuple(result[name] for name in names) for result in results)
        found = [times[key] or math.inf for key in visited if key in times][:trials]
        return [self._recording.optimum_ms / best for best in accumulate(found, min)]
