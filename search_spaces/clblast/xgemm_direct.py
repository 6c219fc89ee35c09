"""CLBlast's one-kernel gemm, which it uses for small products."""

from .direct import FOR_PRODUCTS
from .parts import library_kernel
from .products import ALWAYS_DIRECT, PROBLEM, arguments, switch_at

KERNEL = library_kernel(
    "xgemm_direct",
    [FOR_PRODUCTS],
    arguments,
    lambda shape: switch_at(ALWAYS_DIRECT),
    summary="CLBlast's gemm for small products",
    default_shapes=lambda device: [{"m": 256, "n": 256, "k": 256, "beta_zero": 0}],
    **PROBLEM,
)
