"""What `tune model` prints."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.cli.output import milliseconds, print_json, print_table, printable
from tuner.cli.progress import note

if TYPE_CHECKING:
    from tuner.model.campaign import Standing
    from tuner.model.network import Layer, Network
    from tuner.model.shape_files import ShapeFile

_NAME_WIDTH = 32


def print_written(files: Sequence["ShapeFile"]) -> None:
    for file in files:
        words = ["tune", file.kernel, "--shapes", str(file.path), "--precision", file.precision]
        note(f"wrote the shapes for: {shlex.join(words)}")


def print_layers(file: Path, network: "Network", as_json: bool) -> None:
    if as_json:
        print_json(_network_json(file, network))
        return
    print(_title(file, network))
    flops = [layer.repeats * layer.flops for layer in network.layers]
    rows = [
        (*_cells(network, layer), f"{own / 1e9:.4g}", f"{own / sum(flops):.1%}")
        for layer, own in zip(network.layers, flops, strict=True)
    ]
    total = ("total", "", "", sum(x.repeats for x in network.layers), f"{sum(flops) / 1e9:.4g}", "")
    print_table(("layer", "kernel", "shape", "repeats", "GFLOP", "share"), [*rows, total])
    _print_left_out(network)
    for text in network.notes:
        note(text)


def print_tuned(
    file: Path, network: "Network", standings: Sequence["Standing"], seconds: float, as_json: bool
) -> None:
    results = {each: _result_json(each) for each in standings if each.record}
    before = sum(each["repeats"] * _before(each) for each in results.values())
    after = sum(each["repeats"] * each["time_ms"] for each in results.values())
    unreached = [each.layer.name for each in standings if not (each.record or each.failure)]
    if as_json:
        failed = [{"name": x.layer.name, "reason": x.failure} for x in standings if x.failure]
        print_json(
            _network_json(file, network)
            | {"results": list(results.values()), "default_time_ms": before, "time_ms": after}
            | {"unreached": unreached, "failed": failed, "seconds": round(seconds, 3)}
        )
    else:
        print(f"{_title(file, network)} on {printable(standings[0].space.device.label)}")
        rows = [
            (*_cells(network, each.layer), *_timing(each, results.get(each), after))
            for each in standings
        ]
        if results:
            part = f"total of {len(results)} layer{'s' * (len(results) != 1)}"
            label = "total" if len(results) == len(standings) else part
            repeats = sum(each.layer.repeats for each in results)
            trials = sum(len(each.trials) for each in results)
            rows.append((label, "", "", repeats, *_change(before, after), "", trials))
        headers = ("before ms", "after ms", "speed-up", "share", "trials")
        print_table(("layer", "kernel", "shape", "repeats", *headers), rows)
        _print_left_out(network)
    if unreached:
        note(
            f"the budget ended before {len(unreached)} of {len(standings)} layers; the same "
            "command goes on with them"
        )


def _timing(each: "Standing", result: dict[str, Any] | None, total: float) -> tuple[object, ...]:
    if result is None:
        return "-", "failed" if each.failure else "not reached", "-", "-", len(each.trials)
    share = each.layer.repeats * result["time_ms"] / total
    return *_change(_before(result), result["time_ms"]), f"{share:.1%}", len(each.trials)


def _before(result: dict[str, Any]) -> float:
    """Where the default failed, no gain is claimed."""
    return float(result["default_time_ms"] or result["time_ms"])


def _change(before: float, after: float) -> tuple[str, str, str]:
    return milliseconds(before), milliseconds(after), f"{before / after:.2f}x"


def _title(file: Path, network: "Network") -> str:
    precisions = " and ".join(dict.fromkeys(layer.shape.precision for layer in network.layers))
    return printable(
        f"{file.name}{f' at batch {network.batch}' * bool(network.batch)} in {precisions}"
    )


def _cells(network: "Network", layer: "Layer") -> tuple[object, ...]:
    name = layer.name if len(layer.name) <= _NAME_WIDTH else f"...{layer.name[3 - _NAME_WIDTH :]}"
    is_mixed = any(each.shape.precision != layer.shape.precision for each in network.layers)
    kernel = layer.kernel.name + f" {layer.shape.precision}" * is_mixed
    return name, kernel, layer.shape, layer.repeats


def _print_left_out(network: "Network") -> None:
    counts = (f"{count} {operator}" for operator, count in network.left_out.most_common())
    print(printable(f"left out: {', '.join(counts) or 'nothing'}"))


def _network_json(file: Path, network: "Network") -> dict[str, Any]:
    layers = [
        {"kernel": each.kernel.name, "precision": each.shape.precision}
        | {"shape": each.shape.canonical, "name": each.name, "repeats": each.repeats}
        | {"nodes": each.nodes, "flops": each.flops}
        for each in network.layers
    ]
    return {
        "model": str(file),
        "batch": network.batch,
        "layers": layers,
        "left_out": dict(network.left_out.most_common()),
        "notes": network.notes,
    }


def _result_json(standing: "Standing") -> dict[str, Any]:
    from tuner.formats.results import result_json
    from tuner.tuning.job import count_by_status

    assert standing.record is not None
    result, layer = standing.result, standing.layer
    return result_json(standing.record, count_by_status(standing.trials), stale=False) | {
        "name": layer.name,
        "repeats": layer.repeats,
        "new_trials": result.new_trials if result else 0,
        "seconds": round(result.seconds, 3) if result else 0.0,
    }
