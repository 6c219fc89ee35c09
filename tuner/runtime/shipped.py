"""The selectors that come with the package."""

import json
import os
from functools import cache, lru_cache
from pathlib import Path

from tuner.definition.kernel import Kernel
from tuner.definition.registry import builtin_kernel
from tuner.devices.device import Device
from tuner.locations import bundled
from tuner.selection.selector import Selector, family_of


def shipped_selectors(kernel: Kernel, precision: str, device: Device, level: int) -> list[Selector]:
    """Those of the device's kin at this level, with the same compiler first."""
    is_wanted = os.environ.get("TUNER_SHIPPED", "").lower() not in ("0", "no", "false", "off")
    family = family_of(device, level)
    if not (is_wanted and family and builtin_kernel(kernel.name) is kernel):
        return []
    known = read_selectors(kernel, shipped_folder() / f"{kernel.name}.json").get(precision, [])
    kin = (each for each in known if family_of(each.device, level) == family)
    return sorted(kin, key=lambda each: each.device.implementation != device.implementation)


@cache
def shipped_folder() -> Path:
    return bundled("db") / "selectors"


@lru_cache(maxsize=64)
def read_selectors(kernel: Kernel, file: Path) -> dict[str, list[Selector]]:
    """By precision."""
    found: dict[str, list[Selector]] = {}
    for each in json.loads(file.read_bytes()) if file.is_file() else ():
        selector = Selector.from_json(each, Device(**each["device"]), kernel.fields)
        found.setdefault(each["precision"], []).append(selector)
    return found
