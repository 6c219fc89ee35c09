"""CLBlast's one-kernel gemm, which it uses for small products."""

from .direct import FOR_PRODUCTS
from .parts import library_kernel
from .products import ALWAYS_DIRECT, PROBLEM, arguments, switch_at

# The first is the size of CLBlast's own tuner. By itself it lets tiles win that are several times
# slower on the smallest products, which only this kernel can serve.
_SIDES = (256, 64)

KERNEL = library_kernel(
    "xgemm_direct",
    [FOR_PRODUCTS],
    arguments,
    lambda shape: switch_at(ALWAYS_DIRECT),
    summary="CLBlast's gemm for small products",
    default_shapes=lambda device: [{"m": n, "n": n, "k": n, "beta_zero": 0} for n in _SIDES],
    **PROBLEM,
)
