"""np.fft. Four transforms along one axis are primitives, and the rest are made of them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays.dispatch import Unsupported
from ..arrays.indexing import along
from ..arrays.registry import define, implements
from ..engine.broadcasting import Value
from ..engine.primitive import Primitive, Rule
from .common import axes_of, only

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _transform(name: str, rule: Rule) -> Primitive:
    return define(
        name,
        getattr(np.fft, name),
        rule,
        source=f"np.fft.{name}({{0}}, {{n}}, {{axis}}, {{norm}})",
        reach=lambda live, x, n, axis, norm: [live.any(axis, keepdims=True)],
    )


def _counts(half: Value, n: int, axis: int) -> Value:
    """How many of the n frequencies each one in half a spectrum stands for."""
    k = np.arange(half.shape[axis]).reshape(-1, *[1] * (half.ndim - 1 - axis))
    return np.where(2 * k % n, 2, 1).astype(np.finfo(half.dtype).dtype)


def _rfft_rule(g: Value, out: Value, x: Value, n: int, axis: int, norm: str | None) -> Value:
    return IRFFT(g.conj() / _counts(g, n, axis), n=n, axis=axis, norm=_OPPOSITE[norm])


def _irfft_rule(g: Value, out: Value, x: Value, n: int, axis: int, norm: str | None) -> Value:
    return RFFT(g, n=n, axis=axis, norm=_OPPOSITE[norm]).conj() * _counts(x, n, axis)


FFT: Primitive = _transform("fft", lambda g, out, x, **static: FFT(g, **static))  # its matrix is symmetric
IFFT: Primitive = _transform("ifft", lambda g, out, x, **static: IFFT(g, **static))
RFFT, IRFFT = _transform("rfft", _rfft_rule), _transform("irfft", _irfft_rule)


def _along(op: Primitive, a: Value, n: int | None, axis: int, norm: str | None) -> Value:
    """A transform of `a`, cut or padded with zeros to the length that it needs."""
    only(f"fft.{op.name}", "norm", norm, *_OPPOSITE)
    axis = normalize_axis_index(axis, a.ndim)
    length = a.shape[axis]
    if n is None:
        n = 2 * (length - 1) if op is IRFFT else length
    if (n := operator.index(n)) < 1:
        raise ValueError(f"a Fourier transform needs at least one point, and got {n}")
    needed = n // 2 + 1 if op is IRFFT else n
    if needed < length:
        a = a[along(axis, slice(needed))]
    elif needed > length:
        a = np.pad(a, [(0, needed - length if k == axis else 0) for k in range(a.ndim)])
    return op(a, n=n, axis=axis, norm=norm)


def _over(last: Primitive, others: Primitive, default: Any) -> Callable[..., Value]:
    """The transform over several axes, of which the last may be a real one."""

    def transform(a: Value, s: Any = None, axes: Any = default, norm: str | None = None) -> Value:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        sizes = [None] * len(axes) if s is None else s
        if len(sizes) != len(axes):
            raise ValueError(f"s={s} and axes={axes} have different lengths")
        if not 0 < len(axes) == len({normalize_axis_index(axis, a.ndim) for axis in axes}):
            raise Unsupported(f"needs one or more distinct axes on Tensors, and got {axes}")
        steps = [(others, a.shape[axis] if n == -1 else n, axis) for n, axis in zip(sizes, axes, strict=True)]
        steps[-1:] = [(last, n, axis) for _, n, axis in steps[-1:]]
        for op, n, axis in steps if last is IRFFT else steps[::-1]:
            a = _along(op, a, n, axis, norm)
        return a

    return transform


def _register(op: Primitive, others: Primitive) -> None:
    implements(op.forward)(lambda a, n=None, axis=-1, norm=None: _along(op, a, n, axis, norm))
    implements(getattr(np.fft, f"{op.name}2"))(_over(op, others, (-2, -1)))
    implements(getattr(np.fft, f"{op.name}n"))(_over(op, others, None))


for _op, _others in ((FFT, FFT), (IFFT, IFFT), (RFFT, FFT), (IRFFT, IFFT)):
    _register(_op, _others)


def _shift(x: Value, axes: Any, direction: int) -> Value:
    axes = axes_of(x, axes)
    return np.roll(x, [direction * (x.shape[k] // 2) for k in axes], axes)


implements(np.fft.hfft)(lambda a, n=None, axis=-1, norm=None: _along(IRFFT, a.conj(), n, axis, _OPPOSITE[norm]))
implements(np.fft.ihfft)(lambda a, n=None, axis=-1, norm=None: _along(RFFT, a, n, axis, _OPPOSITE[norm]).conj())
implements(np.fft.fftshift)(lambda x, axes=None: _shift(x, axes, 1))
implements(np.fft.ifftshift)(lambda x, axes=None: _shift(x, axes, -1))
