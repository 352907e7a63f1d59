"""The "native" back end: runs of the program become machine code, and the rest stay NumPy calls.

layout    views become strides into the buffers that they look at
loops     which ops can be loops, and their Numba source
products  small matrix products, as register tiles
fuse      elementwise ops of one shape share a loop
machine   kernels to machine code, through a disk cache
buffers   reused memory
runner    the Python function that ties these together
"""

from .runner import build

__all__ = ["build"]
