"""The operations, by family. Importing a family enters it in the table that Tensor dispatches through."""

from . import (
    complex,
    creation,
    elementwise,
    fft,
    in_place,
    index,
    lengths,
    linalg,
    linalg_spectra,
    products,
    reduce,
    shape,
)

__all__ = [
    "complex",
    "creation",
    "elementwise",
    "fft",
    "in_place",
    "index",
    "lengths",
    "linalg",
    "linalg_spectra",
    "products",
    "reduce",
    "shape",
]
