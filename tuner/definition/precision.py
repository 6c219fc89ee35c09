"""The precisions that a kernel can be tuned for."""

from dataclasses import dataclass

from tuner.errors import unknown


@dataclass(frozen=True)
class Precision:
    dtype: str
    error_limit: float
    """The default limit on a result's relative L2 error."""
    needs: tuple[str, ...] = ()


PRECISIONS = {
    "fp16": Precision("float16", 2e-3),
    "fp32": Precision("float32", 2e-5),
    "tf32": Precision("float32", 1e-3),
    "fp64": Precision("float64", 1e-12, ("cl_khr_fp64",)),
    "int32": Precision("int32", 0.0),
    "complex64": Precision("complex64", 2e-5),
    "complex128": Precision("complex128", 1e-12, ("cl_khr_fp64",)),
}


def precision_of(dtype: object) -> str:
    """The precision that stores its values as this NumPy type."""
    for name, precision in PRECISIONS.items():
        if precision.dtype == str(dtype):
            return name
    raise unknown("array type", str(dtype), [p.dtype for p in PRECISIONS.values()])
