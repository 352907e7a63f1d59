"""scipy.special. Run on ndarrays, these are SciPy's own functions."""

import numpy as np

from autograd.scipy import special

from .table import M, V, between, positive, real, sample

P, U = positive(3), between(0.1, 0.9, 3)
sample(lambda x: [f(x) for f in (special.gamma, special.rgamma, special.loggamma, special.psi)], P, in_complex=False)
sample(lambda x: (special.gammaln(x), special.gammasgn(x), special.polygamma([0, 1, 3], x), special.entr(x)), P)
sample(lambda x: [f(x) for f in (special.erf, special.erfc, special.erfi, special.erfcx, special.wofz)], V)
sample(lambda x: [f(x) for f in (special.ndtr, special.log_ndtr, special.expm1, special.exp1)], P)
sample(lambda x: [f(x) for f in (special.expit, special.log_expit, special.log_ndtr, special.expi)], V)
sample(lambda x: [f(x) for f in (special.erfinv, special.erfcinv, special.ndtri, special.logit, special.log1p)], U)
sample(lambda x: [f(x) for f in (special.j0, special.j1, special.i0, special.i1, special.i0e, special.i1e)], V)
sample(lambda x: [f(x) for f in (special.y0, special.y1, special.k0, special.k1, special.k0e, special.k1e)], P)
sample(lambda x: [f(1.5, x) for f in (special.jv, special.yv, special.iv, special.ive, special.kv, special.kve)], P)
sample(lambda x: (special.yn(np.arange(3), x), special.kn(np.arange(3), x), special.stdtr(3.5, x)), P)
sample(lambda x: [f(2.5, x) for f in (special.gammainc, special.gammaincc)], P)
sample(lambda x: [f(2.5, 1.5, x) for f in (special.betainc, special.betaincc)], U)
sample(lambda x, y: [f(x, y) for f in (special.xlogy, special.xlog1py)], M, P)
sample(lambda x, y: [f(x, y) for f in (special.beta, special.betaln, special.rel_entr, special.kl_div)], positive(), P)
sample(lambda x: special.multigammaln(x + 1, 3), P)
sample(lambda x: (special.logsumexp(x), special.logsumexp(x, 1, keepdims=True), special.logsumexp(x[0, 0])), M)
sample(lambda x, b: (special.logsumexp(x, 1, abs(b)), special.logsumexp(x, b=b, return_sign=True)), M, real(3))
sample(lambda x: (special.softmax(x), special.softmax(x, axis=0), special.log_softmax(x, -1)), M)
