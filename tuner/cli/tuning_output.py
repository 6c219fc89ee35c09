"""What the commands that tune print when their campaign has ended."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tuner.cli.output import (
    milliseconds,
    note,
    pairs,
    print_json,
    print_results,
    print_table,
    printable,
)
from tuner.text import counted

if TYPE_CHECKING:
    from tuner.store.records import Trial
    from tuner.tuning.budget import Result, ShapeLoss
    from tuner.tuning.campaign import Report


def print_report(report: "Report", as_json: bool) -> None:
    """Raises the campaign's failures, after the results that it did give."""
    results = report.results
    if any(state.task.is_closing for state in report.states):
        _print_library(results, as_json)
    else:
        _print_winners(results, as_json)
    for warning in report.warnings:
        note(warning)
    report.raise_failures()


def _print_winners(results: Sequence["Result"], as_json: bool) -> None:
    documents = list(map(_result_json, results))
    if as_json:
        print_json({"results": documents})
    else:
        print_results(documents)
    for result in results:
        key = result.record.key
        which = f"{key.kernel} {pairs(key.shape, ',')}{_where(result, results)}: "
        if not key.ranges:
            for remark in _remarks(result):
                note(which + remark if len(results) > 1 else remark)
        if result.losses and not as_json:
            _print_losses(result.losses)
    if any(result.record.key.ranges and not result.stored for result in results):
        note("the stored winners lie outside --set and were not beaten, so they stay")


def _where(result: "Result", results: Sequence["Result"]) -> str:
    """The device, if there are several."""
    device = result.record.key.device
    is_fleet = any(each.record.key.device.key != device.key for each in results)
    return f" on {device.label}" if is_fleet else ""


def _remarks(result: "Result") -> list[str]:
    remarks = []
    if result.is_default and result.ending == "budget" and len(result.trials) == 1:
        remarks.append("the time ran out with only the default tried; raise --budget")
    elif result.is_default:
        remarks.append("no candidate clearly beat the default, so the default is kept")
    if result.ending == "converged":
        remarks.append("stopped early, as more trials are unlikely to pay; --trials N goes on")
    if not result.stored:
        remarks.append("the stored winner lies outside --set and was not beaten, so it stays")
    return remarks


def _print_library(results: Sequence["Result"], as_json: bool) -> None:
    routines: list[dict[str, Any]] = [
        vars(each)
        | {
            "family": result.record.key.kernel.partition(":")[2],
            "precision": result.record.key.precision,
            "device": result.record.key.device.label,
            "time_ms": each.stock_time_ms / each.speed_up,
        }
        for result in results
        for each in result.comparisons
    ]
    for result in results:
        if result.withdrawn:
            key = result.record.key
            note(f"{key.kernel} {key.precision} keeps the stock setting, as {result.withdrawn}")
    if as_json:
        print_json({"results": list(map(_result_json, results)), "routines": routines})
        return
    for result in results:
        key, is_tuned = result.record.key, result.stored and not result.is_default
        setting = pairs(result.params) if is_tuned else "keeps the stock setting"
        name = f"{key.kernel} {key.precision}{_where(result, results)}"
        print(f"{name}, {counted(len(result.trials), 'trial')}: {setting}")
    for device in dict.fromkeys(each["device"] for each in routines):
        print(f"\n{printable(device)}")
        rows = (
            (
                f"{each['routine']} ({each['family']})",
                each["precision"],
                pairs(each["shape"], ","),
                milliseconds(each["stock_time_ms"]),
                milliseconds(each["time_ms"]),
                f"{each['speed_up']:.2f}x",
            )
            for each in routines
            if each["device"] == device
        )
        print_table(("routine", "precision", "shape", "stock ms", "tuned ms", "speed-up"), rows)


def _print_losses(losses: Sequence["ShapeLoss"]) -> None:
    print()
    rows = (
        (
            pairs(each.shape, ","),
            f"{each.weight:g}",
            *map(milliseconds, (each.time_ms, each.best_time_ms)),
            f"{each.time_ms / each.best_time_ms - 1:.1%}",
        )
        for each in losses
    )
    print_table(("shape", "weight", "ms", "own best", "loses"), rows)


def _result_json(result: "Result") -> dict[str, Any]:
    from tuner.formats.results import result_json
    from tuner.tuning.budget import count_by_status

    losses = [vars(x) | {"loss": x.time_ms / x.best_time_ms - 1} for x in result.losses]
    return result_json(result.record, count_by_status(result.trials), stale=False) | {
        "new_trials": result.new_trials,
        "seconds": round(result.seconds, 3),
        "is_default": result.is_default,
        "stored": result.stored,
        "ending": result.ending,
        **({"fastest": _trial_json(result.fastest)} if result.fastest else {}),
        **({"shapes": losses} if losses else {}),
    }


def _trial_json(trial: "Trial") -> dict[str, Any]:
    return {name: getattr(trial, name) for name in ("params", "time_ms", "metrics")}
