"""The compiler behind `jit` and `explain`: trace -> program -> NumPy source or native kernels."""
