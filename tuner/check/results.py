"""What the gate found for each record, and that as JSON, table rows, Markdown and JUnit XML."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any
from xml.etree import ElementTree

from tuner.check.coverage import Unchecked
from tuner.check.judge import CONTROL, SNAPSHOT, TODAY, SideTimes, Verdict
from tuner.devices.device import Device
from tuner.store.records import Record
from tuner.text import format_pairs

HEADERS = ("record", "verdict", "change", "interval", "control", "ms today", "ms stored")
_UNDECIDED = ("inconclusive", "changed")
_UNCHECKED = "the definition lists this shape, and the baseline has no record for it"
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class GateResult:
    record: Record
    device: Device
    """The one that the check ran on."""
    verdict: Verdict
    reason: str = ""
    times: SideTimes | None = None
    seconds: float = 0.0
    can_accept: bool = False
    accepted: Record | None = None
    """What `--update` puts in the record's place; None drops a record that has vanished."""

    @property
    def name(self) -> str:
        key = self.record.key
        parts = key.kernel, key.precision, format_pairs(key.shape), key.variant.text
        return " ".join(filter(None, parts))

    @property
    def failed(self) -> bool:
        return self.verdict in ("slower", "wrong")

    @property
    def is_own_device(self) -> bool:
        return self.record.key.device.key == self.device.key

    @property
    def driver_changed(self) -> bool:
        return self.is_own_device and self.record.key.device.driver != self.device.driver

    def to_json(self) -> dict[str, Any]:
        key, times = self.record.key, self.times
        ratio = times.ratio(TODAY) if times else None
        return {
            "name": self.name,
            "kernel": key.kernel,
            "precision": key.precision,
            "shape": key.shape,
            "variant": key.variant.text,
            "baseline_device": key.device.name,
            "verdict": self.verdict,
            "reason": self.reason,
            "ratio": ratio.median if ratio else None,
            "ratio_ci": [ratio.low, ratio.high] if ratio and math.isfinite(ratio.high) else None,
            "control_ratio": times.ratio(CONTROL).median if times else None,
            "rounds": times.rounds if times else 0,
            "time_ms": median(times.samples[TODAY]) if times else None,
            "snapshot_time_ms": median(times.samples[SNAPSHOT]) if times else None,
            "stored_time_ms": self.record.time_ms if self.is_own_device else None,
            "driver_changed": self.driver_changed,
        }

    def row(self) -> tuple[str, ...]:
        found = self.to_json()
        return (
            self.name,
            self.verdict,
            _change(found["ratio"]),
            " to ".join(map(_change, found["ratio_ci"] or ())) or "-",
            _change(found["control_ratio"]),
            f"{found['time_ms']:.4g}" if found["time_ms"] else "-",
            f"{self.record.time_ms:.4g}" if self.is_own_device else "-",
        )


def exit_code(results: Sequence[GateResult]) -> int:
    if any(result.failed for result in results):
        return 1
    return 3 if _count_inconclusive(results) else 0


def remarks(results: Sequence[GateResult], unchecked: Sequence[Unchecked] = ()) -> list[str]:
    lines = [f"{each.name}: {each.reason}" for each in results if each.reason]
    lines += [f"{each.name}: unchecked, as {_UNCHECKED}" for each in unchecked]
    for old in sorted({each.record.key.device.driver for each in results if each.driver_changed}):
        lines.append(
            f"the driver changed from {old} to {results[0].device.driver}, which slows or speeds "
            "both sides alike; a retune is due"
        )
    return lines


def markdown(
    results: Sequence[GateResult], threshold: float, unchecked: Sequence[Unchecked] = ()
) -> str:
    failed, device = sum(each.failed for each in results), results[0].device
    title = f"{failed} failed and {_count_inconclusive(results)} inconclusive of {len(results)}"
    lines = [f"### {title} kernels on {_escaped(device.label)}, threshold {threshold * 100:g}%", ""]
    lines += [f"| {' | '.join(HEADERS)} |", "| --- | --- |" + " ---: |" * (len(HEADERS) - 2)]
    for result in results:
        name, verdict, *numbers = result.row()
        cells = _escaped(name), f"**{verdict}**" if result.failed else verdict, *numbers
        lines.append(f"| {' | '.join(cells)} |")
    lines += ["", *(f"- {_escaped(line)}" for line in remarks(results, unchecked))]
    return "\n".join(lines).rstrip() + "\n"


def junit(results: Sequence[GateResult], unchecked: Sequence[Unchecked] = ()) -> str:
    """An inconclusive record is a skipped test, and so is a shape that has no record."""
    counts = {
        "tests": len(results) + len(unchecked),
        "failures": sum(each.failed for each in results),
        "errors": 0,
        "skipped": _count_inconclusive(results) + len(unchecked),
        "time": round(sum(each.seconds for each in results), 3),
    }
    totals, device = {name: str(count) for name, count in counts.items()}, results[0].device
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=f"tune check on {device.label}")
    for each in results:
        names = {"classname": each.record.key.kernel, "name": each.name}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{each.seconds:.3f}")
        details = ", ".join(f"{k}: {v}" for k, v in zip(HEADERS[1:], each.row()[1:], strict=True))
        message = f"{each.verdict}: {each.reason}" if each.reason else details
        if each.failed:
            ElementTree.SubElement(case, "failure", type=each.verdict, message=message)
        elif each.verdict in _UNDECIDED:
            ElementTree.SubElement(case, "skipped", message=message)
        ElementTree.SubElement(case, "system-out").text = "\n".join([details, *remarks([each])])
    for shape in unchecked:
        case = ElementTree.SubElement(suite, "testcase", classname=shape.kernel, name=shape.name)
        ElementTree.SubElement(case, "skipped", message=f"unchecked: {_UNCHECKED}")
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("?", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _count_inconclusive(results: Sequence[GateResult]) -> int:
    return sum(result.verdict in _UNDECIDED for result in results)


def _change(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio - 1:+.1%}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#@$]", lambda match: f"\\{match[0]}", " ".join(text.split()))
