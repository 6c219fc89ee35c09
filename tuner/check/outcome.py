"""What the gate found for each record, and that as JSON, table rows, Markdown and JUnit XML."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from tuner.check.coverage import Unchecked
from tuner.check.judge import Verdict
from tuner.devices.device import Device
from tuner.measure.statistics import Estimate
from tuner.store.records import Record
from tuner.text import format_pairs

HEADERS = ("record", "verdict", "change", "interval", "control", "ms today", "ms stored")
_UNCHECKED = "the definition lists this shape, and the baseline has no record for it"
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Outcome:
    record: Record
    verdict: Verdict
    reason: str = ""
    ratio: Estimate | None = None
    """Today's time over the snapshot's."""
    control: Estimate | None = None
    rounds: int = 0
    time_ms: float | None = None
    snapshot_time_ms: float | None = None
    own_device: bool = False
    driver_changed: bool = False
    seconds: float = 0.0
    accepted: Record | None = None
    """What `--update` puts in the record's place; None drops a record that has vanished."""
    can_accept: bool = False

    @property
    def name(self) -> str:
        key = self.record.key
        parts = key.kernel, key.precision, format_pairs(key.shape), key.variant.text
        return " ".join(filter(None, parts))

    @property
    def failed(self) -> bool:
        return self.verdict in ("slower", "wrong")


def exit_code(outcomes: Sequence[Outcome]) -> int:
    if any(outcome.failed for outcome in outcomes):
        return 1
    return 3 if any(outcome.verdict == "inconclusive" for outcome in outcomes) else 0


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    key = outcome.record.key
    return {
        "name": outcome.name,
        "kernel": key.kernel,
        "precision": key.precision,
        "shape": key.shape,
        "variant": key.variant.text,
        "baseline_device": key.device.name,
        "verdict": outcome.verdict,
        "reason": outcome.reason,
        "ratio": outcome.ratio.median if outcome.ratio else None,
        "ratio_ci": _interval(outcome.ratio),
        "control_ratio": outcome.control.median if outcome.control else None,
        "rounds": outcome.rounds,
        "time_ms": outcome.time_ms,
        "snapshot_time_ms": outcome.snapshot_time_ms,
        "stored_time_ms": outcome.record.time_ms if outcome.own_device else None,
        "driver_changed": outcome.driver_changed,
    }


def row(outcome: Outcome) -> tuple[str, ...]:
    interval = _interval(outcome.ratio)
    return (
        outcome.name,
        outcome.verdict,
        f"{outcome.ratio.median - 1:+.1%}" if outcome.ratio else "-",
        " to ".join(f"{end - 1:+.1%}" for end in interval) if interval else "-",
        f"{outcome.control.median - 1:+.1%}" if outcome.control else "-",
        f"{outcome.time_ms:.4g}" if outcome.time_ms else "-",
        f"{outcome.record.time_ms:.4g}" if outcome.own_device else "-",
    )


def remarks(
    outcomes: Sequence[Outcome], device: Device, unchecked: Sequence[Unchecked] = ()
) -> list[str]:
    lines = [f"{each.name}: {each.reason}" for each in outcomes if each.reason]
    lines += [f"{each.name}: unchecked, as {_UNCHECKED}" for each in unchecked]
    for old in sorted({each.record.key.device.driver for each in outcomes if each.driver_changed}):
        lines.append(
            f"the driver changed from {old} to {device.driver}, which slows or speeds both sides "
            "alike; a retune is due"
        )
    return lines


def markdown(
    outcomes: Sequence[Outcome],
    device: Device,
    threshold: float,
    unchecked: Sequence[Unchecked] = (),
) -> str:
    failed = sum(each.failed for each in outcomes)
    unclear = sum(each.verdict == "inconclusive" for each in outcomes)
    title = f"{failed} failed and {unclear} inconclusive of {len(outcomes)} kernels"
    lines = [f"### {title} on {_escaped(device.label)}, threshold {threshold * 100:g}%", ""]
    lines += [f"| {' | '.join(HEADERS)} |", "| --- | --- |" + " ---: |" * (len(HEADERS) - 2)]
    for outcome in outcomes:
        name, verdict, *numbers = row(outcome)
        cells = _escaped(name), f"**{verdict}**" if outcome.failed else verdict, *numbers
        lines.append(f"| {' | '.join(cells)} |")
    lines += ["", *(f"- {_escaped(line)}" for line in remarks(outcomes, device, unchecked))]
    return "\n".join(lines).rstrip() + "\n"


def junit(outcomes: Sequence[Outcome], device: Device, unchecked: Sequence[Unchecked] = ()) -> str:
    """An inconclusive record is a skipped test, and so is a shape that has no record."""
    counts = {
        "tests": len(outcomes) + len(unchecked),
        "failures": sum(each.failed for each in outcomes),
        "errors": 0,
        "skipped": sum(each.verdict == "inconclusive" for each in outcomes) + len(unchecked),
        "time": round(sum(each.seconds for each in outcomes), 3),
    }
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=f"tune check on {device.label}")
    for each in outcomes:
        names = {"classname": each.record.key.kernel, "name": each.name}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{each.seconds:.3f}")
        details = ", ".join(f"{k}: {v}" for k, v in zip(HEADERS[1:], row(each)[1:], strict=True))
        message = f"{each.verdict}: {each.reason}" if each.reason else details
        if each.failed:
            ElementTree.SubElement(case, "failure", type=each.verdict, message=message)
        elif each.verdict == "inconclusive":
            ElementTree.SubElement(case, "skipped", message=message)
        ElementTree.SubElement(case, "system-out").text = "\n".join(
            [details, *remarks([each], device)]
        )
    for shape in unchecked:
        case = ElementTree.SubElement(suite, "testcase", classname=shape.kernel, name=shape.name)
        ElementTree.SubElement(case, "skipped", message=f"unchecked: {_UNCHECKED}")
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("?", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _interval(ratio: Estimate | None) -> list[float] | None:
    return [ratio.low, ratio.high] if ratio and math.isfinite(ratio.high) else None


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#@$]", lambda match: f"\\{match[0]}", " ".join(text.split()))
