"""The operations, by family. Importing a family enters it in the table that Tensor dispatches through."""

from . import elementwise, index, linalg, products, reduce, shape

__all__ = ["elementwise", "index", "linalg", "products", "reduce", "shape"]
