"""What the commands that tune print when they end."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tuner.cli.output import milliseconds, pairs, print_json, print_results, print_table
from tuner.cli.progress import note
from tuner.errors import TunerError

if TYPE_CHECKING:
    from tuner.tuning.job import Result
    from tuner.tuning.shared import Loss


def finish(results: list["Result"], failures: list[str], as_json: bool) -> None:
    documents = [_result_json(result) for result in results]
    if as_json:
        print_json({"results": documents})
    else:
        print_results(documents)
    is_fleet = len({result.record.key.device.key for result in results}) > 1
    for result in results:
        key = result.record.key
        where = f" on {key.device.label}" * is_fleet
        which = f"{key.kernel} {pairs(key.shape, ',')}{where}: " * (len(results) > 1)
        if result.is_default and result.ending == "budget" and len(result.trials) == 1:
            note(f"{which}the time ran out with only the default tried; raise --budget")
        elif result.is_default:
            note(f"{which}no candidate clearly beat the default, so the default is kept")
        if result.ending == "converged":
            note(f"{which}stopped early, as more trials are unlikely to pay; --trials N goes on")
        if not result.stored:
            note(f"{which}the stored winner lies outside --set and was not beaten, so it stays")
    if failures:
        raise TunerError("; ".join(failures))


def print_shared(result: "Result", losses: Sequence["Loss"], as_json: bool) -> None:
    shapes = [
        {
            "shape": each.member.space.shape.canonical,
            "weight": each.member.weight,
            "time_ms": each.time_ms,
            "best_time_ms": each.best_time_ms,
            "best_params": each.best_params,
            "loss": each.time_ms / each.best_time_ms - 1,
        }
        for each in losses
    ]
    if as_json:
        print_json({"results": [_result_json(result) | {"shapes": shapes}]})
        return
    finish([result], [], as_json)
    print()
    rows = (
        (
            each.member.space.shape,
            f"{each.member.weight:g}",
            *map(milliseconds, (each.time_ms, each.best_time_ms)),
            f"{each.time_ms / each.best_time_ms - 1:.1%}",
        )
        for each in losses
    )
    print_table(("shape", "weight", "ms", "own best", "loses"), rows)


def _result_json(result: "Result") -> dict[str, Any]:
    from tuner.formats.results import result_json
    from tuner.tuning.job import count_by_status

    return result_json(result.record, count_by_status(result.trials), stale=False) | {
        "new_trials": result.new_trials,
        "seconds": round(result.seconds, 3),
        "is_default": result.is_default,
        "stored": result.stored,
        "ending": result.ending,
    }
