"""What each launch of a plan uses, as far as the driver tells, and how it fills the device."""

import math
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.definition.plan import Local, Step
from tuner.devices.device import Device
from tuner.errors import InputError

# By compute capability: the work-items, work-groups and KB of local memory of one compute unit.
_NVIDIA_UNITS = {
    "SM7.0": (2048, 32, 96),
    "SM7.5": (1024, 16, 64),
    "SM8.0": (2048, 32, 164),
    "SM8.6": (1536, 16, 100),
    "SM8.9": (1536, 24, 100),
    "SM9.0": (2048, 32, 228),
}
_NVIDIA_REGISTERS = 65536
_WARP = 32
_STACK_STORE = re.compile(r"(ss|sd|[xyz]mm)[^,\n]*,(-?0x\w+)?\(%rsp\)")
_WIDTHS = {"ss": 4, "sd": 8, "xmm": 16, "ymm": 32, "zmm": 64}
_LARGE_FRAME = 512  # bytes; a smaller one is a call's ordinary stack on a CPU


@dataclass(frozen=True)
class Resources:
    """What the driver does not tell is None."""

    entry: str
    registers: int | None
    spill_bytes: int | None
    local_bytes: int
    private_bytes: int
    group_items: int | None
    groups: int | None
    groups_on_a_unit: int | None
    limited_by: str


def resources_of(step: Step, told: Mapping[str, Any], binary: bytes, device: Device) -> Resources:
    """`told` is the worker's answer for this step, and `binary` its program."""
    # ptxas reports each kernel of a program after its name.
    log = told["log"].partition(f"function '{step.entry}'")[2].partition("Compiling entry")[0]
    registers, spills, frame = (
        int(found[1]) if (found := re.search(pattern, log)) else None
        for pattern in (r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack")
    )
    if device.is_cpu:
        spills = _stack_stores(binary, step.entry)
    local = told["local"] + sum(arg.bytes for arg in step.args if isinstance(arg, Local))
    items = math.prod(step.local_size) if step.local_size else None
    limits: dict[str, int] = {"the core, which runs one at a time": 1} if device.is_cpu else {}
    if items and device.architecture in _NVIDIA_UNITS:
        most_items, most_groups, kilobytes = _NVIDIA_UNITS[device.architecture]
        lanes = -(-items // _WARP) * _WARP
        limits = {"work-items": most_items // lanes, "the hardware's slots": most_groups}
        limits["local memory"] = (kilobytes << 10) // (local + 1024)
        if registers:
            limits["registers"] = _NVIDIA_REGISTERS // (-(-registers // 8) * 8 * lanes)
    elif local and not limits:
        limits["local memory, if nothing else"] = device.local_mem_bytes // local
    cause = min(limits, key=limits.__getitem__, default="")
    return Resources(
        step.entry,
        registers,
        spills,
        local,
        told["private"] if frame is None else frame,
        items,
        math.prod(step.global_size) // items if items else None,
        limits.get(cause),
        cause,
    )


def _stack_stores(binary: bytes, entry: str) -> int | None:
    """No CPU driver tells of spills, but they show as x86 vector stores to fixed stack slots."""
    with suppress(InputError):
        functions = (each for each in assembly(binary).split("\n\n") if "%r" in each)
        own = [each for each in functions if entry in each.partition("\n")[0]]
        slots = (set(_STACK_STORE.findall(each)) for each in own)
        return max((sum(_WIDTHS[kind] for kind, _ in each) for each in slots), default=None)
    return None


def causes(used: Resources, device: Device) -> list[str]:
    found, least = [], _LARGE_FRAME if device.is_cpu else 1
    if (used.spill_bytes or 0) >= least:
        found.append(f"{used.entry} spills {used.spill_bytes:,} bytes of registers to memory")
    elif used.private_bytes and not device.is_cpu:  # a CPU's private arrays lie in its caches
        found.append(
            f"{used.entry} keeps {used.private_bytes:,} bytes in private memory, so its arrays or "
            "spills are not in registers"
        )
    if used.groups is not None and used.groups < device.compute_units:
        found.append(
            f"{used.entry} has too few work-groups: {used.groups} for {device.compute_units} "
            "compute units"
        )
    return found


def assembly(binary: bytes) -> str:
    """NVIDIA's binaries are PTX. The CPU runtimes' hold an object file, as their last ELF."""
    if b"\0" not in binary.rstrip(b"\0") and binary:
        return binary.rstrip(b"\0").decode(errors="replace")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "kernel.o")
        file.write_bytes(binary[max(0, binary.rfind(b"\x7fELF")) :])
        for tool in filter(shutil.which, ("objdump", "llvm-objdump")):
            words = [tool, "-d", "--no-show-raw-insn", file.name]
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
            if done.returncode == 0 and "Disassembly" in done.stdout:
                return done.stdout
    raise InputError(
        "this driver's binary is no text, and objdump cannot read it; install binutils or LLVM"
    )
