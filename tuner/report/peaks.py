"""Measures a device's peaks, verified and timed like any candidate, and rates records by them."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from tuner.definition.build_options import defines
from tuner.definition.kernel import EXACT, Array
from tuner.definition.plan import Argument, Buffer, Constant, Plan, Scratch, Step
from tuner.definition.problem import Problem
from tuner.devices.device import Device
from tuner.devices.discovery import LocalDevice, local_devices
from tuner.errors import TunerError
from tuner.measure.backend import CandidateError, build_all
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.process import Load
from tuner.measure.statistics import significant
from tuner.source.includes import load_source
from tuner.store.database import Database
from tuner.store.measurements import COPY, Peak, read_peaks
from tuner.store.reader import Reader
from tuner.store.records import Record, timestamp

_CHAINS = 12  # independent multiply-adds in each work-item
_ROUNDS = 1024
_COPIES = 6
# The built-in kernels may compute fp16 in floats, so its peak is the faster of both types.
_ARITHMETIC = {
    "fp16": ("float", "half"),
    "fp32": ("float",),
    "fp64": ("double",),
    "int32": ("uint",),
}
_BYTES = {"half": 2, "float": 4, "uint": 4, "double": 8}
_NEEDS = {"half": ("cl_khr_fp16",), "double": ("cl_khr_fp64",)}
_ATTEMPTS = 2
_MOST_SAMPLES = 15
_SAMPLING_MS = 250.0

_COUNTED_AS = {
    "tf32": "fp32",
    "bf16": "fp32",
    "bf16x3": "fp32",
    "complex64": "fp32",
    "complex128": "fp64",
}


@dataclass(frozen=True)
class Probe:
    problem: Problem
    plans: list[Plan]
    work: int
    """The operations or bytes of one run of any of the plans."""


def measure_peaks(local: LocalDevice, measures: Iterable[str]) -> list[Peak]:
    """A measure is left out if none of its plans gives the right answer on this device."""
    device, peaks = local.description, []
    with OpenCLBackend(device, local.twin) as backend:
        for measure in measures:
            probe = copy_probe(device) if measure == COPY else multiply_add_probe(device, measure)
            for _ in range(_ATTEMPTS):
                load = Load()
                time_ms = fastest_ms(backend, probe)
                if not (device.is_cpu and load.was_shared()):
                    break
            else:
                raise TunerError(
                    "other programs keep the processor busy; try again when it is idle"
                )
            if time_ms is not None:
                rate = significant(probe.work / time_ms / 1e6)
                peaks.append(Peak(device.key, device.driver, measure, rate, timestamp()))
    return peaks


def fastest_ms(backend: OpenCLBackend, probe: Probe) -> float | None:
    build_all(backend, probe.plans)
    times = []
    with Evaluator.open(backend, probe.problem, probe.plans[0]) as evaluator:
        for plan in probe.plans:
            with suppress(CandidateError):
                evaluator.check(plan)
                once = evaluator.rough_ms(plan, runs=1)
                count = max(3, min(_MOST_SAMPLES, int(_SAMPLING_MS / once)))
                samples = evaluator.time([(plan, evaluator.runs_per_sample(once))] * count)
                # Noise only ever slows a run, so a peak is the median of the faster half.
                times.append(statistics.median(sorted(samples)[: (count + 1) // 2]))
    return min(times, default=None)


def multiply_add_probe(device: Device, precision: str) -> Probe:
    lanes = device.compute_units * 16384
    starts = (np.arange(lanes) % 509).astype(np.float32)
    sums = _CHAINS * (starts + _ROUNDS) + sum(range(_CHAINS))
    arrays = {"starts": Array([lanes], "float32"), "sums": Array([lanes], "float32", "output")}
    plans = [_multiply_add_plan(device, kind, lanes) for kind in _ARITHMETIC[precision]]
    problem = Problem(arrays, {"starts": starts}, {"sums": sums}, "fp32", EXACT)
    return Probe(problem, plans, 2 * lanes * _CHAINS * _ROUNDS)


def copy_probe(device: Device) -> Probe:
    wanted = (128 if device.is_cpu else 256) << 20
    megabytes = max(1, min(wanted, device.max_alloc_bytes, device.global_mem_bytes // 8) >> 20)
    size = megabytes << 20
    start, end = np.zeros(2, np.int32), np.array([_COPIES, 0], np.int32)
    arrays = {"found": Array([2], "int32", "inout")}
    problem = Problem(arrays, {"found": start}, {"found": end}, "fp32", EXACT)
    plans = [_copy_plan(device, size, width) for width in (4, 16)]
    # Filling and inspecting move as many bytes as one more copy.
    return Probe(problem, plans, 2 * size * (_COPIES + 1))


def _copy_plan(device: Device, size: int, width: int) -> Plan:
    def step(entry: str, *args: Argument) -> Step:
        source, options = load_source("peak_copy.cl"), defines({"WIDTH": width, "PRECISION": 32})
        return Step(source, entry, args, [size // (4 * width)], _group(device), options)

    turns = [Scratch(f"buffer{turn % 2}", size) for turn in range(_COPIES + 1)]
    copies = [step("copy", *pair) for pair in pairwise(turns)]
    inspect = step("inspect", turns[-1], Buffer("found"), Constant("uint32", [_COPIES]))
    return Plan([step("fill", turns[0]), *copies, inspect])


def _multiply_add_plan(device: Device, kind: str, lanes: int) -> Plan:
    width = max(1, min(16, device.vector_bytes // _BYTES[kind]))
    macros = {"TYPE": kind, "WIDTH": width, "CHAINS": _CHAINS, "ROUNDS": _ROUNDS}
    macros |= {"PRECISION": 64 if kind == "double" else 32, "NEEDS_FP16": kind == "half"}
    one = Constant("float32", [1.0])
    step = Step(
        load_source("peak_multiply_add.cl"),
        "multiply_add",
        [Buffer("starts"), Buffer("sums"), one, one],
        [lanes // width],
        [1] if device.is_cpu else _group(device),  # a CPU's registers hold one item's chains
        defines(macros),
    )
    return Plan([step], _NEEDS.get(kind, ()))


def _group(device: Device) -> list[int]:
    return [next(size for size in (256, 128, 64, 32, 1) if device.fits_group(size))]


@dataclass(frozen=True)
class Share:
    fraction: float
    peak: Peak


class Peaks:
    """Finds the peak measured under a record's driver, or else under the device's latest one.

    `peaks` must be in order, oldest first.
    """

    def __init__(self, peaks: Sequence[Peak]) -> None:
        by_rate = sorted(peaks, key=lambda peak: peak.rate)
        self._highest = {(peak.device_key, peak.measure, peak.driver): peak for peak in by_rate}
        self._last_driver = {(peak.device_key, peak.measure): peak.driver for peak in peaks}

    def find(self, device: Device, measure: str) -> Peak | None:
        key = device.key, measure
        latest = self._highest.get((*key, self._last_driver.get(key, "")))
        return self._highest.get((*key, device.driver), latest)

    def of(self, records: Iterable[Record]) -> list[Peak]:
        """The peaks with which these records are compared."""
        found = {self.find(r.key.device, measure) for r in records for measure in _work(r)}
        return sorted(filter(None, found), key=astuple)

    def share(self, record: Record) -> Share | None:
        """The larger of its shares of arithmetic and of bandwidth; None if a peak is missing."""
        shares = []
        for measure, work in _work(record).items():
            peak = self.find(record.key.device, measure)
            if peak is None:
                return None
            shares.append(Share(work / record.time_ms / 1e6 / peak.rate, peak))
        return max(shares, key=lambda share: share.fraction, default=None)


def measure_missing(
    path: Path,
    records: Sequence[Record],
    stored: Sequence[Peak],
    say: Callable[[str], None],
) -> list[Peak]:
    """Measures what this machine's devices lack, and stores it if it can."""
    needed = {(record.key.device.key, measure) for record in records for measure in _work(record)}
    return _measured(path, needed, stored, say)


def peaks_for(
    path: Path, device: Device, measures: Iterable[str], say: Callable[[str], None]
) -> Peaks:
    with Reader(path) as reader:
        stored = read_peaks(reader)
    return Peaks(
        [*stored, *_measured(path, {(device.key, each) for each in measures}, stored, say)]
    )


def _measured(
    path: Path, needed: set[tuple[str, str]], stored: Sequence[Peak], say: Callable[[str], None]
) -> list[Peak]:
    known = {(peak.device_key, peak.driver, peak.measure) for peak in stored}
    found: list[Peak] = []
    for local in local_devices() if needed else ():
        device = local.description
        measures = sorted(
            measure
            for key, measure in needed
            if key == device.key and (key, device.driver, measure) not in known
        )
        if measures and not local.twin:
            say(f"measuring the peaks of {device.label}: {', '.join(measures)}")
            try:
                found += measure_peaks(local, measures)
            except TunerError as error:
                say(f"no peaks: {error}")
    if found:
        try:
            with Database(path) as database:
                database.add_measurements(peaks=found)
        except TunerError as error:
            say(f"the peaks were not stored: {error}")
    return found


def _work(record: Record) -> dict[str, int]:
    return measures_of(record.key.precision, record.flops, record.bytes)


def measures_of(precision: str, flops: int, moved: int) -> dict[str, int]:
    """The amount of work that each peak is compared with."""
    work = {_COUNTED_AS.get(precision, precision): flops, COPY: moved}
    return {measure: amount for measure, amount in work.items() if amount > 0}
