"""The operations, by family. Importing a family enters it in the table that Tensor dispatches through."""

from . import (
    calculus,
    complex,
    creation,
    cumulative,
    elementwise,
    fft,
    in_place,
    index,
    joining,
    lengths,
    linalg,
    linalg_composed,
    linalg_spectra,
    moving,
    products,
    questions,
    reduce,
    shape,
    sorting,
    statistics,
)
