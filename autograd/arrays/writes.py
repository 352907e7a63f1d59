"""`x[index]` and `x[index] = value`. A write through a view becomes one into its base, and all views follow."""

import operator
import sys
from itertools import zip_longest
from types import FrameType
from typing import Any

import numpy as np

from ..engine.broadcasting import Shape, Value
from ..engine.modes import current
from .caller import is_assigning
from .complex import COMPLEX, IMAG, REAL
from .history import IDENTITY
from .hooks import transforming
from .indexing import ARRAY, Index, fill, parse
from .inputs import positions
from .loans import Loan
from .operand import Operand
from .parts import INDEX, pick
from .places import listed, place_of
from .registry import implements
from .views import RESHAPE, TRANSPOSE, View, base_of, derive, layout_of, view_of


@implements(operator.getitem)
def getitem(x: Any, index: object) -> Any:
    at = parse(index)
    return derive(INDEX, x, *at.arrays, template=at.template)


@implements(operator.setitem)
def setitem(x: Operand, index: object, value: Any, is_fresh: bool = False) -> None:
    """`is_fresh` says that nothing else refers to the value, so that `x` may take it over."""
    x, at = x._here(), parse(index)
    view, layout, mode = view_of(x), layout_of(x), current()
    base = view.base if view else x
    _check_writable(layout, view)
    if mode.hook:
        mode.hook.writing(base)
    if _is_in_place(value, base, view, at):  # the last step of `x[i] += v`, which has written already
        return
    if type(index) is int and value is not base and base_of(value) is base:
        _check_not_shuffled(sys._getframe(2))
    value = base._accept(value)
    if view is not None and view.detached and mode.recording:
        raise RuntimeError(
            "this view was made under no_grad(), so a write through it would cut its base's gradient. "
            "Make the view again outside no_grad(), or write under no_grad() too"
        )
    if type(base.source) is Loan and transforming() and not (base.node.needs_grad or base.source.is_back()):
        cure = "Take that array with autograd.numpy, or copy it"  # it is np.asarray(x), which must show the write
        lent: Any = x.data  # type: ignore[attr-defined]
        lent[index] = value._leave("A Tensor was written into an array that NumPy itself also holds", cure)
        return
    if view is not None and x.dtype != base.dtype:
        return _write_part(view, index, value.real)
    if at.arrays:
        at, value = _as_where(x, at, value) or (at, value)
    value = _stretched(value, layout[fill(at.template, [*map(layout_of, at.arrays)])].shape)
    if view is not None and not base.ndim:  # which has no axis for an index into it to use
        copy = x.copy()
        copy[fill(*at)] = value
        base[...] = copy.reshape(()) if copy.size else base
        return
    if view is not None:
        at, value = _in_base(view, at, value)
    if _is_whole(at) and _lies_alike(value._layout(), base._layout()):
        base._become((value if is_fresh and view is None else IDENTITY(value)).node)
    else:
        base._put(at, value)


def _is_whole(at: Index) -> bool:
    return at.template.count(...) + at.template.count(slice(None)) == len(at.template)


def _in_base(view: View, at: Index, value: Any) -> tuple[Index, Any]:
    """The same write, into the view's base."""
    views = view.chain()
    while views and _is_whole(at) and views[-1].op in (INDEX, RESHAPE, TRANSPOSE):
        last = views.pop()
        if last.op is INDEX:
            at = Index(last.static["template"], last.operands)
        else:  # whose rule undoes it
            value = last.op.rules[0](value, None, views[-1].node.out if views else view.base, **last.static)
    if not views:
        return at, value
    shape, select = view.base.shape, views[-1].select
    if at.is_fixed() and not any(view.operands for view in views):
        place = place_of(shape, select, at)
    else:
        place = listed(pick(select(positions(shape)), at), shape)
    return place.at, place.fit(value)


def _write_part(view: View, index: object, value: Value) -> None:
    """Write real or imaginary parts, as whole numbers whose other part is as it was."""
    numbers: Any = view.base
    steps = view.chain()
    for step in steps:
        if step.op not in (REAL, IMAG):
            numbers = derive(step.op, numbers, *step.operands, **step.static)
    old = numbers[index]
    is_real = any(step.op is REAL for step in steps)
    numbers[index] = COMPLEX(value, old.imag) if is_real else COMPLEX(old.real, value)


def _check_writable(layout: Value, view: View | None) -> None:
    if not isinstance(layout, np.ndarray):
        raise TypeError("a 0-d result is a scalar, as in NumPy, and cannot be written into; rebind the name instead")
    if view is not None and view.read_only:
        raise ValueError(
            "assignment destination is read-only, as NumPy's broadcasts, diagonals and windows are; copy it"
        )


def _check_not_shuffled(caller: FrameType) -> None:
    """NumPy's shuffle swaps a Tensor's rows like a list's items. They are views, so one of the two would be lost."""
    if not (is_assigning(caller) or {"setitem", "__setitem__"} & {*caller.f_code.co_names}):
        raise TypeError("shuffle would repeat some rows of a Tensor. Write t = t[rng.permutation(len(t))]")


def _is_in_place(value: Any, base: Operand, view: View | None, at: Index) -> bool:
    other = view_of(value) if isinstance(value, Operand) else None
    if other is None or other.base is not base or other.parent is not view or at.arrays or other.detached:
        return False
    return other.op is INDEX and other.static["template"] == at.template


def _lies_alike(a: Value, b: Value) -> bool:
    """A base keeps its layout, which decides whether a later reshape is a view."""
    return isinstance(a, np.ndarray) and a.strides == b.strides


def _stretched(value: Any, shape: Shape) -> Any:
    """Broadcast as assignment does, which also drops leading axes of length 1."""
    if value.shape == shape:
        return value
    if any(n not in (1, m) for n, m in zip_longest(value.shape[::-1], shape[::-1], fillvalue=1)):
        raise ValueError(f"could not broadcast a value of shape {value.shape} into shape {shape}")
    if value.ndim > len(shape):
        value = value.reshape(value.shape[value.ndim - len(shape) :])
    return value if value.shape == shape else np.broadcast_to(value, shape)


def _as_where(x: Any, at: Index, value: Any) -> tuple[Index, Any] | None:
    """A write under a mask that varies, as one at a fixed place. The values must not depend on how many it picks."""
    if len(at.arrays) > 1 or at.is_fixed() or at.arrays[0].dtype != bool:
        return None
    mask, k = at.arrays[0], at.template.index(ARRAY)
    layout_of(x)[fill(at.template, [layout_of(mask)])]  # NumPy checks the mask's shape
    box = Index((*at.template[:k], *[slice(None)] * mask.ndim, *at.template[k + 1 :]))
    old, after = pick(x, box), at.template[k + 1 :]
    if ... in at.template[:k]:
        trailing = sum(type(item) is not int for item in after)
    else:
        trailing = old.ndim - mask.ndim - sum(type(item) is not int for item in at.template[:k])
    if any(n != 1 for n in value.shape[: max(value.ndim - trailing, 0)]):
        return None
    value = _stretched(value, old.shape[old.ndim - trailing :])
    return box, np.where(mask.reshape(mask.shape + (1,) * trailing), value, old)
