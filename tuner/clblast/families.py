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
FAMILIES = {
    family.name: family
    for family in (
        Family("xconvgemm", "convgemm", "XconvgemmNormal", _DIRECT),
        Family("copy", "omatcopy", "CopyMatrixFast", _COPY),
        Family("pad", "omatcopy", "CopyPadMatrix", _PAD),
        Family("transpose", "omatcopy", "TransposeMatrixFast", _TRANSPOSE),
        Family("padtranspose", "omatcopy", "TransposePadMatrix", _PADTRANSPOSE),
        Family("xgemm_direct", "gemm", "XgemmDirectTN", _DIRECT),
        Family("xgemm", "gemm", "Xgemm", _INDIRECT),
        Family("gemm_routine", "gemm", "gemm_kernel_selection", {SWITCH: 896}),
    )
}


def family_of(kernel: str) -> Family | None:
    return FAMILIES.get(kernel.removeprefix(PREFIX)) if kernel.startswith(PREFIX) else None


def overrides_of(family: Family, params: Mapping[str, object]) -> Overrides:
    """What a configuration sets: its family, and any other of the routine's that it names."""
    if params.get(ALGORITHM) == STOCK:
        return {}
    siblings = (each for each in FAMILIES.values() if each.routine == family.routine)
    families = [family, *(each for each in siblings if each.safe.keys() <= params.keys())]
    return {
        each.name: {name: int(str(params[name])) for name in sorted(each.safe)} for each in families
    }
