"""The counterpart of kernels/common/subgroups.h: which bodies and sizes a device offers.

A family adds `PARAMETERS` and `RULES` to its own, builds with `options`, and gives `needs` to
its plan. `default_body` and `closest_size` make a start that is valid on every device.
"""

from collections.abc import Mapping

from tuner.definition import Config, Device, Parameter, Rule, defines

# In the header's order, which is also the order of preference.
_NEEDS = {
    "intel": ("cl_intel_subgroups", "cl_intel_required_subgroup_size"),
    "khr": ("cl_khr_subgroup_shuffle",),
    "ptx": ("ptx",),
    "local": (),
}
_SIZES = (4, 8, 16, 32, 64)
_WARP = 32
_REQUIRED_SIZE = "cl_intel_required_subgroup_size"
_SHORT_BLOCKS = "cl_intel_subgroups_short"


def sizes(body: str, device: Device) -> list[int]:
    """The subgroup sizes that a body can have on a device; none if it cannot run there."""
    if not all(device.has(need) for need in _NEEDS[body]):
        return []
    if body == "local":
        return [size for size in _SIZES if device.fits_group(size)] or [1]
    if _requires_size(body, device):
        offered = [size for size in _SIZES if size in device.subgroup_sizes]
    else:
        # Any aligned part of the hardware's subgroup will do, if its size is known.
        hardware = _WARP if body == "ptx" else min(device.subgroup_sizes, default=0)
        offered = [size for size in _SIZES if size <= hardware]
    return [size for size in offered if device.fits_group(size)]


def bodies(device: Device) -> list[str]:
    return [body for body in _NEEDS if sizes(body, device)]


def default_body(device: Device) -> str:
    return bodies(device)[0]


def closest_size(body: str, device: Device, wanted: int) -> int:
    return min(sizes(body, device), key=lambda size: abs(size - wanted))


def local_bytes(c: Config, items: int, count: int = 1) -> int:
    """What `SUBGROUP_SLOTS` takes for `count` values a lane in a work-group of `items`."""
    return 4 * count * items if c.SUBGROUP_BODY == "local" else 0


def options(c: Config, device: Device, values: Mapping[str, object]) -> tuple[str, ...]:
    """Build options that define `values` and whatever the header reads."""
    body = c.SUBGROUP_BODY
    header = {
        "SUBGROUP_BODY": list(_NEEDS).index(body) + 1,
        "SUBGROUP_SIZE": c.SUBGROUP_SIZE,
        "SUBGROUP_REQUIRE_SIZE": _requires_size(body, device),
        "SUBGROUP_SHORT_BLOCKS": _has_short_blocks(body, device),
    }
    return defines({**values, **header}) + ((_khr_language(device),) if body == "khr" else ())


def needs(c: Config, device: Device) -> tuple[str, ...]:
    body = c.SUBGROUP_BODY
    optional = {
        _REQUIRED_SIZE: _requires_size(body, device),
        _SHORT_BLOCKS: _has_short_blocks(body, device),
    }
    return tuple(sorted({*_NEEDS[body], *(name for name, used in optional.items() if used)}))


def _khr_language(device: Device) -> str:
    """An OpenCL 3.0 device may lack OpenCL C 2.0; it then reports 1.2, and compiles 3.0."""
    lacks_2 = device.reported.get("opencl_c_version", "").startswith("OpenCL C 1.")
    return "-cl-std=CL3.0" if lacks_2 else "-cl-std=CL2.0"


def _requires_size(body: str, device: Device) -> bool:
    return body in ("intel", "khr") and device.has(_REQUIRED_SIZE)


def _has_short_blocks(body: str, device: Device) -> bool:
    return body == "intel" and device.has(_SHORT_BLOCKS)


def _all_sizes(device: Device) -> list[int]:
    return sorted({size for body in _NEEDS for size in sizes(body, device)})


SUBGROUP_BODY = Parameter(
    "SUBGROUP_BODY",
    lambda shape, device: bodies(device),
    meaning="how lanes share values: intel, khr, ptx or local (memory)",
)
SUBGROUP_SIZE = Parameter(
    "SUBGROUP_SIZE", lambda shape, device: _all_sizes(device), 16, "lanes in a subgroup"
)
PARAMETERS = (SUBGROUP_BODY, SUBGROUP_SIZE)
RULES = (
    Rule(
        "subgroup size",
        lambda c, shape, device: c.SUBGROUP_SIZE in sizes(c.SUBGROUP_BODY, device),
        "the device must offer this size with this body",
    ),
)
