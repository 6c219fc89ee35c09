"""Fills the page's templates. Everything that comes from a database is escaped."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tuner.definition.paths import without_paths
from tuner.formats.results import result_json
from tuner.report.charts import check_strip
from tuner.report.comparisons import loss_text
from tuner.report.contents import Contents
from tuner.report.influence import FEWEST_TRIALS
from tuner.store.measurements import COPY
from tuner.store.reader import identity
from tuner.store.records import timestamp
from tuner.text import format_pairs
from tuner.version import __version__

_COLDEST = 4.0
"""The multiple of the best time at which a heat map's colour has faded out."""


def render(contents: Contents) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "duration": _duration,
        "heat": lambda ratio: max(0.0, 1 - math.log(ratio, _COLDEST)) ** 2,
        "identity": identity,
        "loss": loss_text,
        "moment": lambda text: text[:16].replace("T", " "),
        "pairs": _pairs,
        "percent": lambda part: "<1%" if 0 < part < 0.005 else f"{part:.0%}",
        "rate": _rate,
        "strip": check_strip,
        "times": lambda ratio: f"{ratio:,.{2 if ratio < 10 else 0}f}\N{MULTIPLICATION SIGN}",
        "without_paths": without_paths,
    }
    environment.globals |= {"COPY": COPY, "FEWEST_TRIALS": FEWEST_TRIALS}
    anchors = {identity(search.key): f"search-{n}" for n, search in enumerate(contents.searches)}
    page = environment.get_template("page.html.jinja").render(
        vars(contents), anchors=anchors, version=__version__, now=timestamp()
    )
    return page.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def summary(contents: Contents) -> dict[str, Any]:
    """The page's winners, and its counts."""
    results = [
        result_json(winner.record, winner.trials, winner.stale)
        | {
            "peak": winner.share.peak.measure if winner.share else None,
            "share_of_peak": winner.share.fraction if winner.share else None,
        }
        for winner in contents.winners
    ]
    peaks = contents.peaks.of(winner.record for winner in contents.winners)
    return {
        "results": results,
        "peaks": [asdict(peak) for peak in peaks],
        "comparisons": contents.comparisons,
        "trials": dict(contents.trials),
        "left_out": contents.left_out,
    }


def _pairs(values: Mapping[str, object]) -> str:
    return format_pairs(values, " ") or "\N{EN DASH}"


def _duration(time_ms: float) -> str:
    scale, unit = (1e3, "µs") if time_ms < 0.9995 else (1, "ms") if time_ms < 999.5 else (1e-3, "s")
    return _quantity(time_ms * scale, unit)


def _rate(billions: float, measure: str) -> str:
    unit = "B/s" if measure == COPY else "OPS" if measure.startswith("int") else "FLOPS"
    scale, prefix = (1e-3, "T") if billions >= 999.5 else (1, "G")
    return _quantity(billions * scale, prefix + unit)


def _quantity(value: float, unit: str) -> str:
    return f"{value:{'.3g' if value < 999.5 else ',.0f'}}\N{NO-BREAK SPACE}{unit}"
