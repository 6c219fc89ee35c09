"""The built-in kernels as functions of NumPy or pyopencl arrays, with their tuned parameters."""

from tuner.ops.convolution import convgemm

__all__ = ["convgemm"]
