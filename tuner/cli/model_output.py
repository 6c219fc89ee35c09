"""What `tune model` prints. A layer takes several lines, so that all fits in 80 columns."""

import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.cli.output import milliseconds, note, print_json, printable
from tuner.formats.results import result_json
from tuner.onnx.network import Layer, Network, ShapeFile

if TYPE_CHECKING:
    from tuner.onnx.tuning import LayerState

_WIDTH, _NAME_WIDTH, _INDENT = 80, 72, " " * 4


def print_written(files: Sequence[ShapeFile]) -> None:
    for file in files:
        words = ["tune", file.kernel, "--shapes", str(file.path), "--precision", file.precision]
        note(f"wrote the shapes for: {shlex.join(words)}")


def print_layers(file: Path, network: Network, as_json: bool) -> None:
    if as_json:
        print_json(_network_json(file, network))
        return
    flops = [layer.repeats * layer.flops for layer in network.layers]
    rows = [
        (layer.repeats, f"{own / 1e9:.4g}", f"{own / sum(flops):.1%}")
        for layer, own in zip(network.layers, flops, strict=True)
    ]
    total = sum(layer.repeats for layer in network.layers), f"{sum(flops) / 1e9:.4g}", ""
    _print_table(title_of(file, network), network, ("repeats", "GFLOP", "share"), rows, total)
    for text in network.notes:
        note(text)


def print_tuned(
    file: Path, network: Network, states: Sequence["LayerState"], seconds: float, as_json: bool
) -> None:
    from tuner.tuning.budget import BUSY

    results = {each: _result_json(each) for each in states if each.record}
    before = sum(each["repeats"] * _before(each) for each in results.values())
    after = sum(each["repeats"] * each["time_ms"] for each in results.values())
    unreached = [each.layer.name for each in states if not (each.record or each.failure)]
    hurried = [each.layer.name for each in states if each.is_hurried]
    if as_json:
        failed = [{"name": x.layer.name, "reason": x.failure} for x in states if x.failure]
        print_json(
            _network_json(file, network)
            | {"results": list(results.values()), "default_time_ms": before, "time_ms": after}
            | {"unreached": unreached, "too_little_time": hurried, "failed": failed}
            | {"seconds": round(seconds, 3)}
        )
    else:
        rows = [(each.layer.repeats, *_timing(each, results.get(each), after)) for each in states]
        total: tuple[object, ...] = ()
        if results:
            ends = (
                sum(r["repeats"] * r["time_ci_ms"][end] for r in results.values()) for end in (0, 1)
            )
            trials = f"{sum(len(each.trials) for each in results)} "
            total = (
                sum(x.layer.repeats for x in results),
                *_change(before, after, *ends),
                "",
                trials,
            )
        headers = ("repeats", "before ms", "after ms", "95% interval", "gain", "share", "trials ")
        title = f"{title_of(file, network)} on {states[0].space.device.label}"
        _print_table(title, network, headers, rows, total)
        if hurried:
            _print_wrapped(
                f"* too little time: {len(hurried)} of {len(states)} layers had so few trials that "
                "a faster configuration is likely; the same command goes on with them"
            )
    if any(each.result and each.result.busy for each in states):
        note(BUSY)
    if unreached:
        note(
            f"the budget ended before {len(unreached)} of {len(states)} layers, which the total "
            "leaves out; the same command goes on with them"
        )


def title_of(file: Path, network: Network) -> str:
    precisions = " and ".join(dict.fromkeys(layer.shape.precision for layer in network.layers))
    return printable(
        f"{file.name}{f' at batch {network.batch}' * bool(network.batch)} in {precisions}"
    )


def _timing(each: "LayerState", result: dict[str, Any] | None, total: float) -> tuple[object, ...]:
    trials = f"{len(each.trials)}{'*' if each.is_hurried else ' '}"
    if result is None:
        return "-", "-", "failed" if each.failure else "not reached", "-", "-", trials
    share = each.layer.repeats * result["time_ms"] / total
    return (
        *_change(_before(result), result["time_ms"], *result["time_ci_ms"]),
        f"{share:.1%}",
        trials,
    )


def _before(result: dict[str, Any]) -> float:
    """Where the default failed, no gain is claimed."""
    return float(result["default_time_ms"] or result["time_ms"])


def _change(before: float, after: float, *interval: float) -> tuple[str, ...]:
    ends = "-".join(map(milliseconds, interval))
    return milliseconds(before), milliseconds(after), ends, f"{before / after:.2f}x"


def _print_table(
    title: str,
    network: Network,
    headers: Sequence[str],
    rows: Sequence[Sequence[object]],
    total: Sequence[object],
) -> None:
    """Each layer's figures, and beneath them its name and its shape."""
    numbered = [("#", *headers), *((n, *row) for n, row in enumerate(rows, 1))]
    cells = [list(map(str, row)) for row in (*numbered, *([("total", *total)] if total else []))]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    _print_wrapped(network.headline)
    _print_wrapped(title)
    for at, (label, *figures) in enumerate(cells):
        print(label.ljust(widths[0]), "  ".join(map(str.rjust, figures, widths[1:])).rstrip())
        if 0 < at <= len(rows):
            _print_layer(network, network.layers[at - 1])
    counts = (f"{count} {operator}" for operator, count in network.left_out.most_common())
    _print_wrapped(f"left out: {', '.join(counts) or 'nothing'}")


def _print_layer(network: Network, layer: Layer) -> None:
    name = layer.name if len(layer.name) <= _NAME_WIDTH else f"...{layer.name[3 - _NAME_WIDTH :]}"
    is_mixed = any(each.shape.precision != layer.shape.precision for each in network.layers)
    kernel = layer.kernel.name + f" {layer.shape.precision}" * is_mixed
    print(_INDENT + printable(name))
    # A shape may break after a comma, and nowhere else.
    for line in _lines(f"{kernel} {str(layer.shape).replace(',', ', ')}", _INDENT, _INDENT + "  "):
        print(line.replace(", ", ","))


def _print_wrapped(text: str) -> None:
    print(*_lines(printable(text), "", "  "), sep="\n")


def _lines(text: str, first: str, others: str) -> list[str]:
    return textwrap.TextWrapper(
        _WIDTH, first, others, break_long_words=False, break_on_hyphens=False
    ).wrap(text)


def _network_json(file: Path, network: Network) -> dict[str, Any]:
    layers = [
        {"kernel": each.kernel.name, "precision": each.shape.precision}
        | {"shape": each.shape.canonical, "name": each.name, "repeats": each.repeats}
        | {"nodes": each.nodes, "flops": each.flops}
        for each in network.layers
    ]
    return {
        "model": str(file),
        "batch": network.batch,
        "coverage": network.coverage,
        "uncovered": dict(network.uncovered.most_common()),
        "layers": layers,
        "left_out": dict(network.left_out.most_common()),
        "notes": network.notes,
    }


def _result_json(state: "LayerState") -> dict[str, Any]:
    from tuner.tuning.budget import count_by_status

    assert state.record is not None
    result, layer = state.result, state.layer
    return result_json(state.record, count_by_status(state.trials), stale=False) | {
        "name": layer.name,
        "repeats": layer.repeats,
        "new_trials": result.new_trials if result else 0,
        "seconds": round(result.seconds, 3) if result else 0.0,
    }
