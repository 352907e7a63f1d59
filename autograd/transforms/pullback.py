"""The backward pass from chosen outputs to chosen variables, which is all that the transforms need."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import check_dtype, snapshot, unshared
from ..core.dispatch import Value
from ..core.graph import Node, ancestry, sweep
from ..core.mode import current, using
from ..core.tensor import Tensor, wrap
from ..ops.registry import define

_identity = define("identity", lambda x: x, lambda g, out, x: g, kind="moves")


def variable(x: Any) -> Tensor:
    """A fresh node for an argument. Sweeps stop there, which keeps nested derivatives apart."""
    if isinstance(x, Tensor):
        x = x._here()
        value = x._read()
        if x._needs_grad and current().recording:
            return _alias(x, value)
    elif x is None or isinstance(x, str) or callable(x):
        raise TypeError(
            f"cannot differentiate by a {type(x).__name__}: the argument must hold numbers and arrays. "
            "For a model, pass model.state_dict() and call nn.functional_call"
        )
    else:
        value = snapshot(x)
    if value.dtype.kind != "f" or value.__class__ is float:
        value = value.astype(np.float64)
    check_dtype(value.dtype)
    fresh = wrap(value)
    fresh._needs_grad = True
    fresh.name = x.name if isinstance(x, Tensor) else None
    return fresh


def _alias(tensor: Tensor, value: Value) -> Tensor:
    """A new Tensor with this value, whose gradient goes to `tensor`."""
    return wrap(value, (_identity, [value], {}, value, [(0, tensor)], ()))


def _lift(tensor: Tensor) -> tuple[Tensor, list[Value]]:
    """A node's result and operands as Tensors that hold the values of the forward pass."""
    op, saved, static, out, edges, _ = node = Node(*tensor._node)

    def as_it_was(tensor: Tensor, value: Value) -> Tensor:
        return tensor if tensor._read() is value else _alias(tensor, value)

    values = [wrap(value) if type(value) is np.ndarray else value for value in node.operands]
    for i, parent in edges:
        values[i] = as_it_was(parent, saved[i])
    if op.prepare is not None:
        values += op.prepare(*values, **static)
    return as_it_was(tensor, out), values


def call_with(variables: Sequence[Tensor], call: Callable[[], Any]) -> Any:
    """Record `call`, then retire the variables, so that no enclosing transform takes them for its own."""
    try:
        with using(recording=True, transforming=True):
            return call()
    finally:
        for tensor in variables:
            tensor._needs_grad = tensor._node is not None


class Pullback:
    """Maps gradients of the `outputs` to gradients of the `variables`."""

    def __init__(self, variables: Sequence[Tensor], outputs: Sequence[Tensor], extra: Sequence[Tensor] = ()) -> None:
        self.variables, self.outputs = variables, outputs
        self.limit = min([tensor._order for tensor in variables], default=1)
        self.ancestors = ancestry([*outputs, *extra], self.limit)
        # Whether the outputs, or the `extra` ones, depend on a Tensor that needs a gradient further out.
        self.is_nested = any(x._needs_grad for x in self.ancestors if x._node is None or x._order >= self.limit)

    @cached_property
    def between(self) -> set[Tensor]:
        """The variables, and the ancestors that depend on them."""
        found = set(self.variables)
        for tensor in self.ancestors:
            if tensor._order < self.limit and tensor._node and any(x in found for _, x in tensor._node[4]):
                found.add(tensor)
        return found

    def records(self, seeds: Sequence[Any] = ()) -> bool:
        """Whether results must be Tensors with a graph, not NumPy values."""
        return current().recording and (
            self.is_nested or any(isinstance(seed, Tensor) and seed._needs_grad for seed in seeds)
        )

    def steps(self, seeds: Sequence[Any], record: bool) -> Iterator[tuple[Tensor, Value]]:
        """Each tensor on the way with its gradient. There is one seed for each output; None means zero."""
        trace, starts = current().trace, []
        within = self.between if self.is_nested else None  # otherwise the graph leads only to the variables
        for output, seed in zip(self.outputs, seeds, strict=True):
            if seed is None:
                continue
            g = output._conform(seed, "the incoming gradient or tangent")
            g = g if trace is None else trace.constant(g)
            if record:
                g = _alias(seed._here(), g) if isinstance(seed, Tensor) and seed._needs_grad else wrap(g)
            if within is None or output in within:
                starts.append((output, g))
        return sweep(starts, within, _lift if record else None)

    def __call__(self, seeds: Sequence[Any], record: bool) -> list[Value]:
        found = dict.fromkeys(self.variables)
        for tensor, g in self.steps(seeds, record):
            if tensor in found:
                found[tensor] = g
        return [publish(np.zeros(x.shape, x.dtype) if g is None else g, record) for x, g in found.items()]

    def transposed(self) -> "Pullback":
        """The forward-mode derivative. A pullback is linear in its seeds, so its own pullback is that."""
        seeds = [variable(np.ones(output.shape, output.dtype)) for output in self.outputs]
        with np.errstate(all="ignore"):  # these seeds' values mean nothing
            return Pullback(seeds, call_with(seeds, lambda: self(seeds, True)))


def publish(x: Value, as_tensor: bool) -> Value:
    """A result for the user: a Tensor, or a NumPy value that shares memory with nothing."""
    if isinstance(x, Tensor):
        if as_tensor:
            return x
        x = x._here()._read()
    if as_tensor:
        return wrap(x)
    return unshared(x)
