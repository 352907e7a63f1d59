"""Writes a pickle of a run in the middle of training, with whichever release is imported.

    PYTHONPATH=<release>:tests/data python -c "import make_pickle_fixtures as m; m.write('<file>')"

`write_held('<file>')` does the same for a model that holds the library's own objects, and saves its model file too.

The module is imported, and not run, since the pickle names its classes and functions.
"""

import pickle
from functools import partial
from pathlib import Path

import numpy as np

import autograd
import nn
from autograd import Tensor, extend, jit, primitive

X, Y = np.random.default_rng(0).integers(5, size=(12, 4)), np.arange(12) % 2


def cube(x):
    return x**3


def cube_rule(g, out, x):
    return 3 * g * x**2


def size(w):
    return (w * w).sum()


class Net(nn.Module):
    def __init__(self, whole):
        """Release 0.1 has no Conv2d or BatchNorm, and cannot pickle a primitive, so its net is not `whole`."""
        self.table = nn.Embedding(5, 4, rng=0)
        self.images = nn.Sequential(nn.Conv2d(1, 1, 3, 1, 1, False, rng=1), nn.BatchNorm(1)) if whole else None
        self.bend = primitive(cube, cube_rule) if whole else np.tanh
        self.head = nn.Sequential(nn.LayerNorm(16), nn.Dropout(0.2, rng=2), nn.MLP([16, 5, 2], nn.gelu, 0.3, rng=3))
        self.scale, self.shift = Tensor(0.5, requires_grad=True), Tensor(np.linspace(0, 1, 16))

    def forward(self, tokens):
        h = self.table(tokens)[:, None]
        h = h if self.images is None else self.images(h)
        return self.head(self.bend(h.reshape(len(h), 16) * self.scale) + self.shift)


def backward(run):
    run["opt"].zero_grad()
    run["model"].train()
    nn.cross_entropy(run["model"](X), Y).backward()


def start(whole):
    """Two epochs, and then a backward pass whose step is still to be taken."""
    model, rng = Net(whole), np.random.default_rng(4)
    opt = nn.AdamW(model.parameters(), 0.05, betas=(0.5, 0.6))
    history = nn.fit(model, X, Y, optimizer=opt, epochs=2, batch_size=4, validation=(X, Y), rng=rng, progress=False)
    run = {"model": model, "opt": opt, "rng": rng, "history": history, "size": jit(size, "numpy")}
    run["tensors"] = [Tensor([1, 2]), Tensor(np.float32([[0.5, 1.5]]), requires_grad=True, name="w")]
    size(run["tensors"][1]).backward()
    run["size"](X)
    opt.lr = 0.02
    backward(run)
    return run


def finish(run):
    """The losses of two more epochs, and the state after them."""
    model, opt = run["model"], run["opt"]
    opt.step()
    backward(run)
    opt.step()
    history = nn.fit(model, X, Y, optimizer=opt, epochs=2, batch_size=4, rng=run["rng"], progress=False)
    return {"loss": np.array(history.loss), "size": run["size"](model.table.weight.numpy()), **model.state_dict()}


def write(path):
    """The run, and what this release makes of it when it goes on."""
    whole = hasattr(nn, "Conv2d")
    Path(path).write_bytes(pickle.dumps((start(whole), finish(start(whole)))))


def reach(mask, x):
    return [mask]


class Holder(nn.Module):
    """Holds what has been moved or rebuilt since release 0.2."""

    def __init__(self, **changes):
        from autograd.scipy import stats

        self.op = extend.define("cube", cube, cube_rule, reach=reach, source="{0} ** 3")
        self.priors = [stats.gamma(2, scale=3), stats.norm(np.arange(2.0), 2), stats.norm(Tensor(1.0), 2)]
        self.joint = stats.multivariate_normal(np.arange(2), [[2, 1], [1, 2]])
        self.link, self.tail = stats.norm.cdf, partial(stats.gamma.sf, a=2)
        vars(self).update(changes)

    def forward(self, x):
        densities = sum(prior.logpdf(x) for prior in self.priors) + self.joint.logpdf(x)
        return (self.op(x) + self.link(x) + self.tail(x) + densities).sum()


def holder_for_a_file(**changes):
    """With what release 0.2 could save but not pickle."""
    from autograd.scipy import stats

    more = {"density": stats.multivariate_normal(np.ones(2)).pdf, "cdf": stats.t(Tensor(3.0)).cdf}
    return Holder(**more | {"quiet": autograd.no_grad()} | changes)


def functions():
    of_autograd = autograd.hessian, autograd.jacobian, autograd.scan, autograd.no_grad, autograd.TraceError
    return *of_autograd, extend.as_operand, extend.define, extend.total, nn.draw_network, nn.summary


def write_held(path):
    np.random.seed(0)  # or release 0.2 notes this process's entropy with a distribution's method, and cannot load it
    table = nn.summary(nn.MLP([4, 2], rng=0), X)
    slope = autograd.grad(Holder())(np.array([0.5, 1.5]))
    Path(path).write_bytes(pickle.dumps((Holder(), slope, functions(), table)))
    nn.save(holder_for_a_file(), Path(path).with_suffix(".safetensors"))
