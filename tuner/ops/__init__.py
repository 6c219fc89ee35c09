"""The built-in kernels as functions of NumPy or pyopencl arrays, with their tuned parameters."""

from tuner.ops.convolution import col2im, conv_transpose, convgemm, im2col
from tuner.ops.elementwise import binary, prelu
from tuner.ops.matmul import gemm, gemm_image
from tuner.ops.packed import Packed
from tuner.ops.quantized import from_ggml, gemm_quantized
from tuner.ops.transposition import transpose
from tuner.runtime.bound import BoundCall, bind
from tuner.runtime.operation import Prepared, prepare

__all__ = [
    "BoundCall",
    "Packed",
    "Prepared",
    "binary",
    "bind",
    "col2im",
    "conv_transpose",
    "convgemm",
    "from_ggml",
    "gemm",
    "gemm_image",
    "gemm_quantized",
    "im2col",
    "prelu",
    "prepare",
    "transpose",
]
