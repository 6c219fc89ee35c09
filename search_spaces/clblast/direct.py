"""The settings of the one-kernel product, which convgemm shares with the direct gemm."""

from dataclasses import replace

from tuner.definition import Device, Shape

from .parts import Tuned, divides, few_sums, group_fits, loads_evenly, local_memory_fits, powers

_ORDER = ("WGD", "MDIMCD", "NDIMCD", "MDIMAD", "NDIMBD", "KWID", "VWMD", "VWND", "PADA", "PADB")
_CONVOLUTION_STARTS = (
    (64, 16, 8, 32, 32, 8, 2, 2, 1, 1),
    (64, 16, 16, 32, 32, 8, 2, 2, 1, 1),
    (64, 16, 8, 64, 32, 8, 1, 2, 0, 1),
    (64, 16, 16, 64, 16, 16, 1, 4, 0, 1),
    (32, 8, 8, 32, 16, 8, 1, 2, 0, 1),
    (32, 16, 8, 32, 32, 8, 1, 1, 1, 1),
)
# WGD, and the items along a padded tile and along the other
_PRODUCT_TILES = ((32, 8, 8), (32, 8, 4), (32, 4, 8), (64, 16, 8), (32, 16, 4), (64, 16, 16))
_CPU_STARTS = ((32, 8, 8, 8, 8, 1, 4, 4, 0, 0), (32, 4, 8, 4, 8, 1, 8, 4, 0, 0))


def _convolution_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    rows = _CPU_STARTS if device.is_cpu else _CONVOLUTION_STARTS
    return [dict(zip(_ORDER, row, strict=True)) for row in rows]


def _product_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    """A tile that lies along k needs padding against bank conflicts; another, whole vectors."""
    if device.is_cpu:
        return _convolution_starts(shape, device)
    pad_a, pad_b = shape.column_major == shape.trans_a, shape.column_major != shape.trans_b
    starts = []
    for narrowest in (1, 4):
        for size, *items in _PRODUCT_TILES:
            m, n = items if pad_a else items[::-1]
            a, b = (narrowest if padded else 4 for padded in (pad_a, pad_b))
            row = size, m, n, size // a, size // b, 8, a, b, int(pad_a), int(pad_b)
            starts.append(dict(zip(_ORDER, row, strict=True)))
    return starts


FOR_CONVOLUTION = Tuned(
    {
        "WGD": (powers(8, 128), "a work-group's tile, along m, n and k"),
        "MDIMCD": (powers(4, 64), "items along m"),
        "NDIMCD": (powers(4, 64), "items along n"),
        "MDIMAD": (powers(4, 64), "items along m while A is loaded"),
        "NDIMBD": (powers(4, 64), "items along n while B is loaded"),
        "KWID": (powers(1, 32), "unrolling along k"),
        "VWMD": (powers(1, 8), "vector width of A"),
        "VWND": (powers(1, 8), "vector width of B"),
        "PADA": ((0, 1), "1 pads A's tile"),
        "PADB": ((0, 1), "1 pads B's tile"),
    },
    (
        group_fits("MDIMCD", "NDIMCD"),
        local_memory_fits(lambda c: c.WGD * (2 * c.WGD + c.PADA + c.PADB)),
        divides("WGD", "KWID"),
        *(divides("WGD", items, "VWMD") for items in ("MDIMCD", "MDIMAD")),
        *(divides("WGD", items, "VWND") for items in ("NDIMCD", "NDIMBD")),
        *(loads_evenly("WGD", "MDIMCD", "NDIMCD", items) for items in ("MDIMAD", "NDIMBD")),
        few_sums(lambda c: c.WGD**2 // (c.MDIMCD * c.NDIMCD), "KWID"),
    ),
    _convolution_starts,
)
FOR_PRODUCTS = replace(FOR_CONVOLUTION, starts=_product_starts)
