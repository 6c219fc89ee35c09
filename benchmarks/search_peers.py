"""Other searches of a recorded space: Kernel Tuner's strategies and a textbook Gaussian process."""

import json
import math
import random
import warnings
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tuner.measure.recorded import Timings

STRATEGIES: dict[str, dict[str, str]] = {
    "genetic_algorithm": {},
    "hybrid_vndx": {},
    # Its default method is this one where trials take seconds, but skips most of its model's
    # updates where they take no time, as here, which would flatter us.
    "bayes_opt": {"method": "multi-fast"},
}
_FAILURES = {"build_error": "CompilationFailedConfig"}
_OPENING, _REFIT, _LENGTHS, _NUGGET = 10, 10, (1.0, 1.5, 2.0, 3.0, 4.5, 7.0), 1e-3
_Z = np.linspace(-8, 8, 3201)
_GAIN = (
    np.array([z * (1 + math.erf(z / 2**0.5)) / 2 for z in _Z])
    + np.exp(-(_Z**2) / 2) / math.tau**0.5
)

Matrix = NDArray[np.float64]


class KernelTuner:
    def __init__(self, timings: Timings, cache_file: Path) -> None:
        self._timings, self._cache_file = timings, cache_file
        names = list(timings.rows[0][0])
        self._values = {name: sorted({row[0][name] for row in timings.rows}) for name in names}
        self._times = {tuple(row[0][name] for name in names): row[1] for row in timings.rows}
        entries = {
            ",".join(str(params[name]) for name in names): params
            | {"time": time_ms or _FAILURES.get(status, "RuntimeFailedConfig")}
            | dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0)
            for params, time_ms, status in timings.rows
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
        return [self._timings.optimum_ms / best for best in accumulate(found, min)]


@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def plain_process(timings: Timings, trials: int, seed: int) -> list[float]:
    """Matérn 5/2 with one length, fitted to log times; expected improvement over every row."""
    points, times = _encoded(timings)
    tried = np.random.default_rng(seed).permutation(len(times))[:_OPENING].tolist()
    distances = [np.linalg.norm(points - points[index], axis=1) for index in tried]
    # Row i is the covariance with trial i, less what the trials before it explain.
    basis = np.empty((trials, len(times)))
    while (count := len(tried)) < trials and times[tried].min() > timings.optimum_ms:
        seen = times[tried]
        logs = np.log(np.minimum(seen, seen[np.isfinite(seen)].max(initial=1e-9)))
        scores = (logs.mean() - logs) / (logs.std() or 1)
        is_refit = (count - _OPENING) % _REFIT == 0
        if is_refit:
            among = np.array([row[tried] for row in distances])
            length = max(_LENGTHS, key=partial(_evidence, among, scores))
            doubt = np.ones(len(times))
        for at in range(0 if is_refit else count - 1, count):
            rest = _matern(distances[at], length) - basis[:at, tried[at]] @ basis[:at]
            basis[at] = rest / math.sqrt(rest[tried[at]] + _NUGGET)
            doubt -= basis[at] ** 2
        factor = np.linalg.cholesky(
            _covariance(np.array([row[tried] for row in distances]), length)
        )
        weights = np.linalg.solve(factor, scores)
        deviation = np.sqrt(np.maximum(doubt, 1e-12) * (np.mean(weights**2) or 1))
        gain = deviation * np.interp(
            (weights @ basis[:count] - scores.max()) / deviation, _Z, _GAIN
        )
        gain[tried] = -1
        tried.append(int(gain.argmax()))
        distances.append(np.linalg.norm(points - points[tried[-1]], axis=1))
    return list(np.maximum.accumulate(timings.optimum_ms / times[tried]).tolist())


@cache
def _encoded(timings: Timings) -> tuple[Matrix, Matrix]:
    """Each value by its rank, and where there are over two, also as a category."""
    blocks = []
    for name in timings.parameters:
        values, ranks = np.unique([row[0][name] for row in timings.rows], return_inverse=True)
        blocks.append(ranks[:, None] / max(1, len(values) - 1))
        if len(values) > 2:
            blocks.append(np.eye(len(values))[ranks] / 8**0.5)
    return np.hstack(blocks), np.array([time_ms or np.inf for _, time_ms, _ in timings.rows])


def _matern(distances: Matrix, length: float) -> Matrix:
    scaled = distances * (5**0.5 / length)
    return np.asarray(np.exp(-scaled) * (1 + scaled * (1 + scaled / 3)))


def _covariance(distances: Matrix, length: float) -> Matrix:
    return _matern(distances, length) + _NUGGET * np.eye(len(distances))


def _evidence(distances: Matrix, scores: Matrix, length: float) -> float:
    """The log likelihood, up to a constant, at the amplitude that fits best."""
    covariance = _covariance(distances, length)
    fit = scores @ np.linalg.solve(covariance, scores) + 1e-12
    return -float(len(scores) * np.log(fit) + np.linalg.slogdet(covariance)[1])
