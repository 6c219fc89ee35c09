"""The table of winners that tuning and `tune show` print."""

from collections.abc import Iterable, Mapping
from typing import Any

from tuner.cli.output import milliseconds, print_table, printable
from tuner.text import format_pairs

_HEADERS = ("#", "shape", "ms", "95% interval", "vs default", "rate", "error", "trials")
_REFERENCE_MARKS = {"self": "self-checked", "none": "unverified"}


def print_results(results: Iterable[Mapping[str, Any]]) -> bool:
    """One table for each kernel, precision and device, then each winner in full. False for none."""
    groups: dict[str, tuple[list[tuple[object, ...]], list[str]]] = {}
    for result in results:
        title = "{kernel} {precision} on {device} ({implementation})".format_map(result)
        rows, winners = groups.setdefault(title, ([], []))
        rows.append((len(rows) + 1, *_row(result)))
        word = "best imported" if result.get("imported") else "winner"
        winners.append(f"{word} {len(rows)}: {format_pairs(result['params'], ' ')}")
        if metrics := result.get("metrics"):
            winners.append(f"  {_figures(metrics)}")
        if fastest := result.get("fastest"):
            figures = f"{milliseconds(fastest['time_ms'])} ms {_figures(fastest['metrics'])}"
            winners.append(f"  fastest: {format_pairs(fastest['params'], ' ')}: {figures}")
    for position, (title, (rows, winners)) in enumerate(groups.items()):
        if position:
            print()
        print(printable(title))
        print_table(_HEADERS, rows)
        print(*map(printable, winners), sep="\n")
    return bool(groups)


def print_comparisons(comparisons: Iterable[Mapping[str, Any]]) -> None:
    from tuner.report.comparisons import loss_text

    for each in comparisons:
        problem = " ".join(filter(None, (each["kernel"], format_pairs(each["shape"]))))
        print(printable(f"\n{problem} in {each['precision']}: time over each device's winner"))
        numbers = range(1, len(each["choices"]) + 1)
        columns = zip(*(map(loss_text, c["losses"]) for c in each["choices"]), strict=True)
        rows = [
            (device["device"], milliseconds(device["time_ms"]), *losses)
            for device, losses in zip(each["devices"], columns, strict=True)
        ]
        print_table(("device", "ms", *(f"choice {number}" for number in numbers)), rows)
        for number, choice in zip(numbers, each["choices"], strict=True):
            print(printable(f"choice {number}: {format_pairs(choice['params'], ' ')}"))


def count_trials(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count) or "-"


def _figures(metrics: Mapping[str, float]) -> str:
    return " ".join(f"{name}={value:.4g}" for name, value in metrics.items())


def _row(result: Mapping[str, Any]) -> tuple[str, ...]:
    flags = [flag for flag in ("stale", "busy") if result[flag]]
    notes = [result["variant"], *flags, _REFERENCE_MARKS.get(result["reference"])]
    marks = ", ".join(filter(None, notes))
    shape = format_pairs(result["shape"]) or "-"
    default = result["default_time_ms"]
    rate = "-"
    if result["gflops"]:
        rate = f"{result['gflops']:,.{0 if result['gflops'] >= 100 else 1}f} GFLOPS"
    elif result.get("gb_per_s"):
        rate = f"{result['gb_per_s']:,.1f} GB/s"
    return (
        f"{shape} ({marks})" if marks else shape,
        milliseconds(result["time_ms"]),
        "-".join(map(milliseconds, result["time_ci_ms"] or ())) or "-",
        f"{default / result['time_ms']:.2f}x" if default else "-",
        rate,
        "-" if result.get("error") is None else f"{result['error']:.2g}",
        count_trials(result["trials"]),
    )
