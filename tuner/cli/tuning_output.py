"""What the commands that tune print during their campaign, and after it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tuner.cli.output import milliseconds, note, print_json, print_table, printable, progress_line
from tuner.cli.results import count_trials, print_results
from tuner.formats.results import result_json
from tuner.text import counted, format_pairs
from tuner.tuning.budget import Progress, Result, count_by_status
from tuner.tuning.campaign import Display, Report


@contextmanager
def campaign_display() -> Iterator[Display]:
    """One bar for the whole campaign, with the stage, trials and best time of what is running."""

    def observe(progress: Progress) -> None:
        if progress.notice:
            note(progress.notice)
        status = progress.stage
        if progress.trials:
            status += f": {count_trials(count_by_status(progress.trials))}"
        times = [trial.time_ms for trial in progress.trials if trial.time_ms]
        if times and progress.are_comparable:
            status += f"; best {milliseconds(min(times))} ms"
        show(progress.fraction, status)

    with progress_line() as show:
        yield Display(note, observe)


def print_report(report: Report, as_json: bool) -> None:
    """Raises the campaign's failures, after the results that it did give."""
    results = report.results
    if any(state.task.is_closing and state.task.kernel.one_setting for state in report.states):
        _print_library(results, as_json)
    else:
        _print_winners(results, as_json)
    for warning in report.warnings:
        note(warning)
    if any(state.task.kernel.replaces_launches for state in report.states):
        from tuner.recording.savings import closing_remarks

        for remark in closing_remarks(report):
            note(remark)
    report.raise_failures()


def _print_winners(results: Sequence[Result], as_json: bool) -> None:
    documents = list(map(_result_json, results))
    if as_json:
        print_json({"results": documents})
    else:
        for result in (each for each in results if each.edit):
            print(printable(_edit_line(result)))
        print_results(documents)
    for result, document in zip(results, documents, strict=True):
        key = result.record.key
        which = f"{key.kernel} {format_pairs(key.shape)}{_where(result, results)}: "
        if not key.ranges:
            for remark in _remarks(result):
                note(which + remark if len(results) > 1 else remark)
        if result.losses and not as_json:
            _print_losses(document["shapes"])
    if any(result.record.key.ranges and not result.stored for result in results):
        note("the stored winners lie outside --set and were not beaten, so they stay")


def _edit_line(result: Result) -> str:
    edit, key = result.edit, result.record.key
    assert edit is not None
    problem = " ".join(filter(None, (key.kernel, format_pairs(key.shape))))
    times = f"{milliseconds(edit.old_time_ms)} ms before, {milliseconds(result.time_ms)} ms now"
    change = f"{edit.ratio - 1:+.1%} in time"
    if edit.ratio_ci is None:
        why = f"against its stored time, as the old winner cannot run again: {edit.why_unpaired}"
        return f"the edit changed {problem} by about {change} ({times}; {why})"
    low, high = edit.ratio_ci
    verdict = "slower" if low > 1 else "faster" if high < 1 else "neither slower nor faster"
    interval = f"95% interval {low - 1:+.1%} to {high - 1:+.1%}"
    return f"the edit made {problem} {verdict}: {change} ({interval}; {times})"


def _where(result: Result, results: Sequence[Result]) -> str:
    """The device, if there are several."""
    device = result.record.key.device
    is_fleet = any(each.record.key.device.key != device.key for each in results)
    return f" on {device.label}" if is_fleet else ""


def _remarks(result: Result) -> list[str]:
    remarks = []
    if result.is_default and result.ending == "budget" and len(result.trials) == 1:
        remarks.append("the time ran out with only the default tried; raise --budget")
    elif result.is_default:
        remarks.append("no candidate clearly beat the default, so the default is kept")
    if result.ending == "converged":
        remarks.append("stopped early, as more trials are unlikely to pay; --trials N goes on")
    for each in result.fallbacks:
        served = "other sizes" if each.record.key.shape["general"] == 1 else "any integers"
        speed_up = each.record.speed_up
        remarks.append(f"its fallback for {served} is {speed_up:.2f}x as fast as the default")
    if not result.stored:
        remarks.append("the stored winner lies outside --set and was not beaten, so it stays")
    return remarks


def _print_library(results: Sequence[Result], as_json: bool) -> None:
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
        setting = format_pairs(result.params, " ") if is_tuned else "keeps the stock setting"
        name = f"{key.kernel} {key.precision}{_where(result, results)}"
        print(f"{name}, {counted(len(result.trials), 'trial')}: {setting}")
    for device in dict.fromkeys(each["device"] for each in routines):
        print(f"\n{printable(device)}")
        rows = (
            (
                f"{each['routine']} ({each['family']})",
                each["precision"],
                format_pairs(each["shape"]),
                milliseconds(each["stock_time_ms"]),
                milliseconds(each["time_ms"]),
                f"{each['speed_up']:.2f}x",
            )
            for each in routines
            if each["device"] == device
        )
        print_table(("routine", "precision", "shape", "stock ms", "tuned ms", "speed-up"), rows)


def _print_losses(losses: Sequence[dict[str, Any]]) -> None:
    print()
    rows = (
        (
            format_pairs(each["shape"]),
            f"{each['weight']:g}",
            milliseconds(each["time_ms"]),
            milliseconds(each["best_time_ms"]),
            f"{each['loss']:.1%}",
        )
        for each in losses
    )
    print_table(("shape", "weight", "ms", "own best", "loses"), rows)


def _result_json(result: Result) -> dict[str, Any]:
    document = result_json(result.record, count_by_status(result.trials), stale=False) | {
        "new_trials": result.new_trials,
        "seconds": round(result.seconds, 3),
        "is_default": result.is_default,
        "stored": result.stored,
        "ending": result.ending,
    }
    if result.edit:
        document["edit"] = vars(result.edit)
    if fastest := result.fastest:
        document["fastest"] = {n: getattr(fastest, n) for n in ("params", "time_ms", "metrics")}
    if losses := result.losses:
        document["shapes"] = [vars(x) | {"loss": x.time_ms / x.best_time_ms - 1} for x in losses]
    return document
