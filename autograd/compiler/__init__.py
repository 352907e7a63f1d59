"""The compiler behind `jit` and `explain`: trace -> program -> NumPy source or native kernels."""

from typing import Any

MISS: Any = object()  # a program's answer to a call that it was not compiled for
