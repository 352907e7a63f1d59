"""The operations, by family. Importing a family enters it in the table that Tensor dispatches through."""

from . import creation, elementwise, in_place, index, lengths, linalg, products, reduce, shape

__all__ = ["creation", "elementwise", "in_place", "index", "lengths", "linalg", "products", "reduce", "shape"]
