"""Convolutions and distances. Run on ndarrays, these are SciPy's own functions."""

from autograd.scipy import ndimage, signal
from autograd.scipy.spatial import distance

from .table import M, V, real, sample

MODES = ("reflect", "mirror", "nearest", "wrap", "constant")
sample(lambda a, v: [signal.convolve(a, v, mode) for mode in ("full", "same", "valid")], real(3, 4), M)
sample(lambda a, v: [signal.convolve(a, v, mode, "fft") for mode in ("full", "same", "valid")], V, real(4))
sample(lambda a, v: [ndimage.convolve(a, v, mode=mode, cval=0.5) for mode in MODES], real(3, 3), M)
sample(lambda a, b: [distance.cdist(a, b, m) for m in ("euclidean", "sqeuclidean", "cityblock")], M, real(4, 3))
