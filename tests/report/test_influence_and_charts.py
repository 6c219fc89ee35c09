import re

import numpy as np
import pytest

from tuner.report.charts import best_so_far
from tuner.report.influence import heat_map, influences


def test_neither_a_copy_nor_many_values_earn_credit():
    rng = np.random.default_rng(0)
    timed = [
        ({"REAL": n % 2, "COPY": n % 2, "MANY": n // 4, "EACH": n}, 2 ** (n % 2 + noise))
        for n, noise in enumerate(rng.normal(0, 0.2, 400))
    ]
    assert influences(timed) == {"REAL": pytest.approx(0.25 / 0.29, abs=0.03)}
    assert influences([(params, 1.5) for params, _ in timed]) == {}


def test_a_wide_heat_map_keeps_the_fastest_values():
    found = heat_map([({"A": a, "B": b}, 1 / a) for a in range(1, 21) for b in (1, "x")], "A", "B")
    assert (found.rows, found.columns, found.is_cut) == (list(range(13, 21)), [1, "x"], True)
    assert found.cells[13, "x"] == pytest.approx(20 / 13)


def test_the_curve_steps_only_at_gains_even_if_their_dots_are_not_drawn():
    times = [None, 8.0, *[9.0] * 5001, 4.0, *[6.0] * 5001, 2.0]
    curve = best_so_far(times, default_ms=8.0)
    first, second, third = map(float, re.findall(r"[ V]([\d.]+)", curve.best_path))
    assert first == curve.default_y
    assert 0 < second - first == pytest.approx(third - second, abs=0.2)
    assert curve.dots_path.count("M") <= 500
    assert curve.failures_path.count("M") == 1
