"""The `matrix` algorithm, for any family that can state its problem as a product."""

from collections.abc import Callable
from functools import lru_cache

from tuner.definition import Algorithm, Config, Shape

from . import warp_starts, warps
from .warps import Family, WarpProduct


def matrix_algorithm(
    product_of: Callable[[Shape], WarpProduct],
    family_of: Callable[[Config, Shape], Family],
    takes: Callable[[Shape], bool] = lambda shape: True,
) -> Algorithm:
    product = lru_cache(maxsize=16)(product_of)  # most rules and parameters ask
    return Algorithm(
        name="matrix",
        parameters=warps.parameters(product),
        rules=warps.rules(product),
        plan=lambda c, s, device: warps.plan(c, s, device, product(s), family_of(c, s)),
        starts=lambda s, device: warp_starts.starts(product(s), s, device),
        adapt=lambda c, s, device: warp_starts.adapt(c, product(s), device),
        offered=lambda s, device: takes(s) and warps.offered(s, device),
        suits=lambda s, device: warps.has_units(device, s.precision),
        portable=False,
    )
