"""`misc`: a tree of arrays as one vector, and optimisers that step that vector along `grad(x, i)`."""
# mypy: allow-untyped-defs, allow-untyped-calls

import sys
from itertools import count

import numpy as np

from ..transforms.tree import leaves, rebuild

__path__: list[str] = []  # it is its own submodules; if `flatten` had to be imported, that would replace the function
optimizers = sys.modules["autograd.misc.flatten"] = sys.modules[__name__]


def _by_key(tree):
    items = [tree[key] for key in sorted(tree)] if isinstance(tree, dict) else tree
    return [leaf for item in items for leaf in _by_key(item)] if isinstance(items, list | tuple) else [tree]


def flatten(value):
    """All the numbers as a vector, a dict's by sorted key, and a function that makes such a tree of a vector."""
    numbers, shapes, pieces = rebuild(value, count()), [*map(np.shape, leaves(value))], [*map(np.ravel, _by_key(value))]

    def unflatten(vector):
        parts = dict(zip(_by_key(numbers), np.split(vector, np.cumsum([*map(len, pieces)])[:-1]), strict=False))
        return rebuild(numbers, (parts[k].reshape(shape) for k, shape in enumerate(shapes)))

    return np.concatenate(pieces or [np.zeros(0)]), unflatten


def flatten_func(func, example):
    vector, unflatten = flatten(example)
    return lambda x, *args: flatten(func(unflatten(x), *args))[0], unflatten, vector


def _descend(grad, x0, callback, num_iters, step, b1=0.0, b2=0.0, square=0.0):
    """`step` takes the running means of the gradient and of its square, which decay by b1 and b2, and their length."""
    (x, unflatten), mean = flatten(x0), 0.0
    for i in range(num_iters):
        g = flatten(grad(unflatten(x), i))[0]
        if callback:
            callback(unflatten(x), i, unflatten(g))
        mean, square = b1 * mean + (1 - b1) * g, b2 * square + (1 - b2) * g**2
        x = x - step(mean, square, i + 1)
    return unflatten(x)


def sgd(grad, x0, callback=None, num_iters=200, step_size=0.1, mass=0.9):
    return _descend(grad, x0, callback, num_iters, lambda mean, *_: step_size * mean, b1=mass)


def rmsprop(grad, x0, callback=None, num_iters=100, step_size=0.1, gamma=0.9, eps=1e-8):
    return _descend(grad, x0, callback, num_iters, lambda g, v, _: step_size * g / (v**0.5 + eps), b2=gamma, square=1.0)


def adam(grad, x0, callback=None, num_iters=100, step_size=0.001, b1=0.9, b2=0.999, eps=1e-8):
    def step(mean, square, n):
        return step_size * mean / (1 - b1**n) / (np.sqrt(square / (1 - b2**n)) + eps)

    return _descend(grad, x0, callback, num_iters, step, b1, b2)
