"""What `tune model` prints. A layer takes several lines, so that all fits in 80 columns."""

import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.cli.output import milliseconds, note, print_json, printable
from tuner.formats.results import result_json
from tuner.onnx.network import Layer, Network, ShapeFile
from tuner.store.records import largest_part
from tuner.tuning.budget import count_by_status
from tuner.tuning.scheduler import TaskState

if TYPE_CHECKING:
    from tuner.onnx.campaign import TunedModel

_WIDTH = 80
_NAME_WIDTH = 72
_INDENT = "    "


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
    _print_table(network.title(file), network, ("repeats", "GFLOP", "share"), rows, total)
    for text in network.notes:
        note(text)


def print_tuned(
    file: Path, models: Sequence["TunedModel"], seconds: float, as_json: bool, *, is_fleet: bool
) -> None:
    documents = [_tuned_json(file, model) | {"seconds": round(seconds, 3)} for model in models]
    if as_json:
        print_json({"devices": documents} if is_fleet else documents[0])
        return
    for model, document in zip(models, documents, strict=True):
        _print_timings(file, model, document)


def _tuned_json(file: Path, model: "TunedModel") -> dict[str, Any]:
    layers = list(zip(model.network.layers, model.states, strict=True))
    results = [_result_json(layer, state) for layer, state in layers if state.results]
    return _network_json(file, model.network) | {
        "device": model.states[0].task.device.label,
        "results": results,
        "default_time_ms": sum(each["repeats"] * _before(each) for each in results),
        "time_ms": sum(each["repeats"] * each["time_ms"] for each in results),
        "unreached": [layer.name for layer, state in layers if state.is_unreached],
        "too_little_time": [layer.name for layer, state in layers if state.is_hurried],
        "failed": [
            {"name": layer.name, "reason": str(state.failure)}
            for layer, state in layers
            if state.failure
        ],
    }


def _print_timings(file: Path, model: "TunedModel", document: dict[str, Any]) -> None:
    network, results, after = model.network, document["results"], document["time_ms"]
    rows = [
        (layer.repeats, *_timing(layer, state, after))
        for layer, state in zip(network.layers, model.states, strict=True)
    ]
    total: tuple[object, ...] = ()
    if results:
        ends = (sum(r["repeats"] * r["time_ci_ms"][end] for r in results) for end in (0, 1))
        change = _change(document["default_time_ms"], after, *ends)
        trials = sum(len(state.trials) for state in model.states if state.results)
        total = sum(each["repeats"] for each in results), *change, "", f"{trials} "
    headers = ("repeats", "before ms", "after ms", "95% interval", "gain", "share", "trials ")
    title = f"{network.title(file)} on {model.states[0].task.device.label}"
    _print_table(title, network, headers, rows, total)
    if hurried := document["too_little_time"]:
        _print_wrapped(
            f"* too little time: {len(hurried)} of {len(rows)} layers had so few trials that "
            "a faster configuration is likely; the same command goes on with them"
        )


def _timing(layer: Layer, state: TaskState, total: float) -> tuple[object, ...]:
    trials = f"{len(state.trials)}{'*' if state.is_hurried else ' '}"
    if not state.results:
        return "-", "-", "failed" if state.failure else "not reached", "-", "-", trials
    result = _result_json(layer, state)
    share = layer.repeats * result["time_ms"] / total
    change = _change(_before(result), result["time_ms"], *result["time_ci_ms"])
    return *change, f"{share:.1%}", trials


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
    labelled = [("#", *headers), *((n, *row) for n, row in enumerate(rows, 1))]
    if total:
        labelled.append(("total", *total))
    cells = [list(map(str, row)) for row in labelled]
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
    kernel = f"{layer.kernel.name} {layer.shape.precision}" if is_mixed else layer.kernel.name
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


def _result_json(layer: Layer, state: TaskState) -> dict[str, Any]:
    """A layer with a range reports the part that has its largest sizes."""
    record = largest_part([result.record for result in state.results])
    return result_json(record, count_by_status(state.trials), stale=False) | {
        "name": layer.name,
        "repeats": layer.repeats,
        "new_trials": state.results[-1].new_trials,
        "seconds": round(state.results[-1].seconds, 3),
    }
