"""Turns what drivers report into names that tell chips apart and survive a driver update."""

import re
from dataclasses import dataclass

_VENDORS = {
    "nvidia": "NVIDIA",
    "intel": "Intel",
    "advanced micro": "AMD",
    "amd": "AMD",
    "qualcomm": "Qualcomm",
    "apple": "Apple",
    "imagination": "Imagination",
}
_IMPLEMENTATIONS = {
    "portable computing language": "PoCL",
    "nvidia": "NVIDIA",
    "intel": "Intel",
    "amd accelerated": "AMD",
    "qualcomm": "Qualcomm",
    "arm platform": "ARM",
}
# AMD's older drivers report a code name where newer ones report the instruction set.
AMD_CODE_NAMES = {
    "Hawaii": "gfx701",
    "Tonga": "gfx802",
    "Fiji": "gfx803",
    "Ellesmere": "gfx803",
    "Baffin": "gfx803",
    "Vega": "gfx900",
}
_UNSTABLE_PARTS = re.compile(
    r"^(pthread|cpu|basic)-([a-z0-9_]+-)*"  # PoCL's driver, and its LLVM's name for the CPU
    r"|\([^()]*(LLVM|DRM)[^()]*\)"  # Mesa's version list
    r"|\[0x[0-9a-fA-F]+\]"  # Intel's PCI id, which only some drivers append
    r"|:(sramecc|xnack)[+-]"  # ROCm's settings
    r"| r[0-9]+p[0-9]+\b"  # Mali's revision
)


@dataclass(frozen=True)
class Reported:
    """A driver's own words. The last three come from vendor extensions."""

    vendor: str
    name: str
    platform: str = ""
    versions: str = ""
    board_name: str = ""
    compute_capability: str = ""
    cpuid: int = 0


def identify(reported: Reported) -> dict[str, str]:
    """The vendor, name, architecture and implementation of a device's identity."""
    name = tidy(_UNSTABLE_PARTS.sub("", tidy(reported.name)))
    name = AMD_CODE_NAMES.get(name, name)
    architecture = ""
    if reported.compute_capability:
        architecture = f"SM{reported.compute_capability}"
    elif reported.cpuid:
        architecture = f"CPUID {reported.cpuid:x}"
    elif adreno := re.search(r"Adreno ?\(TM\) ([0-9X][\w-]*)", f"{name};{reported.versions}"):
        name = architecture = f"Adreno {adreno[1]}"
    elif chip := re.match(r"gfx[0-9a-f]+|Mali-\w+", name):
        architecture = chip[0]
    return {
        "vendor": _short(reported.vendor, _VENDORS),
        "name": tidy(reported.board_name) or name,
        "architecture": architecture,
        "implementation": _short(reported.platform, _IMPLEMENTATIONS),
    }


def tidy(text: str) -> str:
    return " ".join(text.partition("\0")[0].split())


def _short(text: str, names: dict[str, str]) -> str:
    return next((short for part, short in names.items() if part in text.lower()), tidy(text))
