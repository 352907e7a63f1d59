"""Complex numbers on the way from real arguments, and Fourier transforms."""

import numpy as np
from numpy import fft

from .table import M, T, V, real, sample
from .writes import after, assigned

for f in (np.imag, np.angle, np.iscomplex, np.isreal):
    sample(f, M)
sample(np.real_if_close, M, in_complex=False)  # whose dtype depends on values
sample(lambda x, y: ((x + 1j * y).real, (x * 1j + y).imag, np.exp(1j * x).conj(), np.angle(x + 1j * y, True)), M, V)
sample(lambda x: (1j * x[0, 0] * x[1], np.multiply(2j, x[0, 1]), (1 + 1j) ** x, x / (2 - 1j), np.sign(x + 1j)), M)
sample(lambda x, y: after(x * (1 + 2j), lambda z: setattr(z, "imag", y), lambda z: z.real.T[1:].fill(y[0])), M, V)
sample(lambda x, y: after(x + 1j, lambda z: np.multiply(z[0].imag, y, out=z[1].real)), M, V)
sample(lambda x, y: assigned(x * 1j, (0, y), (x > 0, 2j)), M, V)

for f in (fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft, fft.fftshift, fft.ifftshift):
    sample(f, real(2, 5))
for f in (fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2, fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn):
    sample(f, real(2, 2, 3))
sample(lambda x: (fft.fft(x, 2, 1, "ortho"), fft.ifft(x, 5, 0, "forward"), fft.fftn(x, (3, -1), (2, 0))), T)
sample(lambda x: (fft.rfft(x, 4, 0, "ortho"), fft.rfft(x, 2, norm="forward"), fft.rfftn(x, (2, 3), (1, 0))), M)
sample(lambda x: (fft.irfft(x * (1 + 1j), 5, 0), fft.irfft(x * (2 - 1j), 2, norm="ortho"), fft.fftshift(x, 1)), M)
