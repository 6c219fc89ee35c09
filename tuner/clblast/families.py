"""CLBlast's kernel families: what its database calls them, and which parameters each has."""

from collections.abc import Mapping
from dataclasses import dataclass

from tuner.definition.parameters import ALGORITHM

PREFIX = "clblast:"
STOCK = "stock"
"""The algorithm that overrides nothing."""
SWITCH = "XGEMM_MIN_INDIRECT_SIZE"
PRECISION_CODES = {"fp16": 16, "fp32": 32, "fp64": 64, "complex64": 3232, "complex128": 6464}

Overrides = dict[str, dict[str, int]]
"""Parameter values, by the name of their family."""


@dataclass(frozen=True)
class Family:
    name: str
    routine: str
    """The call that reaches it."""
    entry: str
    """The kernel's name in its tuner's files."""
    safe: Mapping[str, int]
    """Each parameter, with values that any device of 64 items a work-group can run."""
    after: tuple[str, ...] = ()
    """The families whose speed decides which of its values are best."""

    @property
    def title(self) -> str:
        """The name that an override takes."""
        return self.name.title().replace("_", "")


_DIRECT = {"WGD": 16, "MDIMCD": 8, "NDIMCD": 8, "MDIMAD": 8, "NDIMBD": 8, "KWID": 1}
_DIRECT |= {"VWMD": 1, "VWND": 1, "PADA": 1, "PADB": 1}
_INDIRECT = {"GEMMK": 0, "MWG": 32, "NWG": 32, "KWG": 16, "KWI": 2, "KREG": 1, "VWM": 1, "VWN": 1}
_INDIRECT |= dict.fromkeys(("MDIMC", "NDIMC", "MDIMA", "NDIMB"), 8)
_INDIRECT |= dict.fromkeys(("SA", "SB", "STRM", "STRN"), 0)
_COPY = {"COPY_DIMX": 8, "COPY_DIMY": 8, "COPY_VW": 1, "COPY_WPT": 1}
_PAD = {"PAD_DIMX": 8, "PAD_DIMY": 8, "PAD_WPTX": 1, "PAD_WPTY": 1}
_TRANSPOSE = {"TRA_DIM": 8, "TRA_WPT": 1, "TRA_PAD": 0, "TRA_SHUFFLE": 0}
_PADTRANSPOSE = {"PADTRA_TILE": 8, "PADTRA_WPT": 1, "PADTRA_PAD": 0}
# Each comes after those that it depends on, and those that compile slowly come last.
FAMILIES = {
    family.name: family
    for family in (
        Family("xaxpy", "axpy", "XaxpyFastest", {"WGS": 64, "WPT": 1, "VW": 1}),
        Family("xdot", "dot", "Xdot", {"WGS1": 64, "WGS2": 32}),
        Family("xger", "ger", "Xger", {"WGS1": 32, "WGS2": 2, "WPT": 1}),
        Family("xgemv", "gemv", "Xgemv", {"WGS1": 64, "WPT1": 1}),
        Family("xgemv_fast", "gemv", "XgemvFast", {"WGS2": 64, "WPT2": 1, "VW2": 1}),
        Family("xgemv_fast_rot", "gemv", "XgemvFastRot", {"WGS3": 16, "WPT3": 8, "VW3": 4}),
        Family("trsv_routine", "trsv", "trsv_routine", {"TRSV_BLOCK_SIZE": 32}, ("xgemv",)),
        Family("xconvgemm", "convgemm", "XconvgemmNormal", _DIRECT),
        Family("copy", "omatcopy", "CopyMatrixFast", _COPY),
        Family("pad", "omatcopy", "CopyPadMatrix", _PAD),
        Family("transpose", "omatcopy", "TransposeMatrixFast", _TRANSPOSE),
        Family("padtranspose", "omatcopy", "TransposePadMatrix", _PADTRANSPOSE),
        Family("xgemm_direct", "gemm", "XgemmDirectTN", _DIRECT),
        Family("xgemm", "gemm", "Xgemm", _INDIRECT),
        Family(
            "gemm_routine",
            "gemm",
            "gemm_kernel_selection",
            {SWITCH: 896},
            ("xgemm", "xgemm_direct"),
        ),
    )
}


def family_of(kernel: str) -> Family | None:
    return FAMILIES.get(kernel.removeprefix(PREFIX)) if kernel.startswith(PREFIX) else None


def overrides_of(family: Family, params: Mapping[str, object]) -> Overrides:
    """What a configuration sets: its family, and any related one that it names."""
    if params.get(ALGORITHM) == STOCK:
        return {}
    siblings = (
        f for f in FAMILIES.values() if f.routine == family.routine or f.name in family.after
    )
    families = [family, *(each for each in siblings if each.safe.keys() <= params.keys())]
    return {
        each.name: {name: int(str(params[name])) for name in sorted(each.safe)} for each in families
    }
