"""The built-in kernels as functions of NumPy or pyopencl arrays, with their tuned parameters."""

from tuner.ops.convolution import convgemm
from tuner.ops.elementwise import binary, prelu
from tuner.ops.image_matmul import gemm_image
from tuner.ops.matmul import gemm
from tuner.ops.packed import Packed
from tuner.ops.transposition import transpose
from tuner.ops.unfolding import col2im, im2col
from tuner.runtime.prepared import Prepared, prepare

__all__ = [
    "Packed",
    "Prepared",
    "binary",
    "col2im",
    "convgemm",
    "gemm",
    "gemm_image",
    "im2col",
    "prelu",
    "prepare",
    "transpose",
]
