"""Layers for batches of images, of shape (N, C, H, W).

Inside, the batch is the last axis, so every copy and every sum of the backward pass runs over long contiguous
rows. Results are transposed views of that order, which the next of these layers gets back for free.
"""

import math
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, DTypeLike

from autograd import Tensor
from autograd.extend import Value, as_operand, call_layer, define, generator, only_where, value

from .activations import A, Output, floats
from .layers import Seed
from .module import Module
from .parameters import Parameter
from .pytorch_names import explained

Size = int | tuple[int, int]


def _pair(name: str, size: Size, least: int = 1) -> tuple[int, int]:
    sizes = np.asarray(size)
    if sizes.shape not in ((), (2,)) or sizes.dtype.kind not in "iu" or sizes.min() < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, or a pair of them, and is {size!r}")
    return int(sizes.flat[0]), int(sizes.flat[-1])


def _batch_last(x: Value, window: tuple[int, ...], padding: tuple[int, int] = (0, 0)) -> Output:
    if x.ndim != 4:
        cure = "x[:, None] adds a channel, and x[None] makes one image a batch" if x.ndim == 3 else "reshape them"
        raise ValueError(f"images need the shape (N, C, H, W), and have {x.shape}; {cure}")
    if any(n + 2 * pad < size for n, pad, size in zip(x.shape[2:], padding, window, strict=True)):
        raise ValueError(f"a window of {window} does not fit into images of shape {x.shape}, read as (N, C, H, W)")
    x = x.transpose(1, 2, 3, 0)
    return np.pad(x, [(0, 0), *((pad, pad) for pad in padding), (0, 0)]) if any(padding) else x


class Conv2d(Module):
    """Slides `filters` learnt windows over the images. The weight has shape (filters, channels, height, width)."""

    @explained
    def __init__(
        self,
        channels: int,
        filters: int,
        size: Size,
        stride: Size = 1,
        padding: Size = 0,
        bias: bool = True,
        *,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if channels < 1 or filters < 1:
            raise ValueError(f"Conv2d needs at least one channel and one filter, and got {channels} and {filters}")
        if not isinstance(bias, (bool, np.bool_)):
            raise TypeError(f"Conv2d has no dilation: its sixth argument is bias, True or False, and got {bias!r}")
        draws = generator(rng).uniform(-1, 1, (filters, channels, *_pair("size", size)))
        self.weight = Parameter(draws / math.sqrt(draws[0].size), dtype=dtype)
        self.bias = Parameter(np.zeros(filters), dtype=dtype) if bias else None
        self.stride, self.padding = _pair("stride", stride), _pair("padding", padding, 0)

    def forward(self, x: ArrayLike) -> Tensor:
        filters, channels, height, width = self.weight.shape
        x = _batch_last(floats(x, self.weight.dtype), (height, width), self.padding)
        if len(x) != channels:
            raise ValueError(f"this Conv2d takes {channels} channels on axis 1 of (N, C, H, W), and got {len(x)}")
        x = x.reshape(-1).reshape(x.shape)  # contiguous, before the windows read each pixel many times
        x = sliding_window_view(x, height, 1).transpose(0, 4, 1, 2, 3)
        x = sliding_window_view(x, width, 3).transpose(0, 1, 5, 2, 3, 4)  # (C, height, width, rows, columns, N)
        if self.stride != (1, 1):
            x = x[..., :: self.stride[0], :: self.stride[1], :]
        u = self.weight.reshape(filters, -1) @ x.reshape(channels * height * width, -1)
        if self.bias is not None:
            u = u + self.bias.reshape(filters, 1)
        return u.reshape(filters, *x.shape[3:]).transpose(3, 0, 1, 2)


def _first_max_rule(g: Value, out: Value, x: Value) -> Value:
    shares, unclaimed = [], np.True_
    for candidate in value(x):
        loses = (candidate != value(out)) & (candidate == candidate)  # a NaN wins
        shares.append(only_where(unclaimed & ~loses, g))
        unclaimed = unclaimed & loses
    return np.stack(shares)


_first_max = define("max_pool", lambda x: reduce(np.maximum, x), _first_max_rule)


@explained
def max_pool2d(x: A, size: Size) -> A:
    """The largest value of each window. Rows and columns left over are dropped, and the first of a tie wins."""
    return call_layer("max_pool2d", _pooled, (x, *_pair("size", size)), {})  # so that pictures show (N, C, H, W)


def _pooled(x: Output, height: int, width: int) -> Output:
    x = _batch_last(floats(x), (height, width))
    channels, rows, columns, batch = len(x), x.shape[1] // height, x.shape[2] // width, x.shape[3]
    if x.shape[1:3] != (rows * height, columns * width):
        x = x[:, : rows * height, : columns * width]
    x = x.reshape(channels, rows, height, columns, width, batch).transpose(2, 4, 0, 1, 3, 5)
    return _first_max.apply((x.reshape(height * width, channels, rows, columns, batch),)).transpose(3, 0, 1, 2)


def flatten(x: A) -> A:
    """One row for each sample: all axes but the first are joined."""
    x = as_operand(x)
    return x.reshape(len(x), math.prod(x.shape[1:]))
