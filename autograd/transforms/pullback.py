"""The backward pass from chosen outputs to chosen variables, which is all that the transforms need."""

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from traceback import walk_tb
from typing import Any, TypeVar

import numpy as np

from ..arrays.history import IDENTITY, LOST, VARIABLES, altered, ancestry, copy_of, operands_of
from ..arrays.hooks import engine_pull, is_watched, tracing, using
from ..arrays.inputs import as_operand, check_dtype, snapshot, unshared
from ..arrays.parts import Part, Piece, summed
from ..arrays.refusals import LostGradient, cure_for_library
from ..arrays.tensor import Tensor, conformed, tensor_on, wrap
from ..arrays.views import layout_of
from ..engine.broadcasting import Value
from ..engine.graph import Node, Pull, Shares, conjugated, sweep
from ..engine.modes import current
from ..engine.primitive import node_of

R = TypeVar("R")


def variable(x: Any) -> Tensor:
    """A copy of an argument on a fresh Node. Sweeps stop there, which keeps nested derivatives apart."""
    if x is None or isinstance(x, str) or callable(x):
        raise TypeError(
            f"cannot differentiate by a {type(x).__name__}: the argument must hold numbers and arrays. "
            "For a model, pass model.state_dict() and call nn.functional_call"
        )
    if isinstance(x, Tensor):
        if x.requires_grad and current().recording:
            return tensor_on(copy_of(node_of(x)))
        value = node_of(x).out
    else:
        value = snapshot(x)
        value = value[...] if isinstance(x, np.ndarray) and not x.ndim else value
    if value.dtype.kind in "iub" or value.__class__ is float:  # type: ignore[comparison-overlap]
        value = value.astype(np.float64)
    check_dtype(value.dtype)
    node = Node(value, IDENTITY)  # with an op it is no leaf, so the function may write to it
    node.name = x.name if isinstance(x, Tensor) else None
    return tensor_on(node)


def call_with(variables: Sequence[Node], call: Callable[[], R]) -> R:
    """Record `call`, then retire the variables, so that no enclosing transform takes them for its own."""
    try:
        VARIABLES.update(variables)
        with using(recording=True, transforming=True):
            return call()
    except (ValueError, SystemError) as error:
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, LostGradient):  # NumPy's and SciPy's compiled code hide it behind errors that mislead
            raise cause.with_traceback(error.__traceback__) from None
        # A library may also trip over a Tensor before it asks for the values.
        if cure := cure_for_library(reversed([*walk_tb(error.__traceback__)])):
            error.add_note(f"If a Tensor was passed to SciPy: {cure}.")
        raise
    finally:
        VARIABLES.difference_update(variables)
        for node in variables:
            if not node.parents:
                node.op, node.needs_grad = None, False


def as_it_was(node: Node, value: Value) -> Tensor:
    """A Tensor with a value that the Node had, whose gradient goes to it. A leaf may have changed since."""
    return tensor_on(node if node.out is value else copy_of(node, value))


def lifted(node: Node, linked: bool) -> Node:
    """The Node with Tensors for values, so that its rules record a graph too. Unless `linked`, they are constants."""
    assert node.op is not None
    values: list[Any] = [wrap(x) if type(x) is np.ndarray and x.dtype.kind in "fc" else x for x in node.values]
    if linked:
        for i, parent in node.parents.items():
            values[i] = as_it_was(parent, node.values[i])
        if node.op.prepare is not None:
            count = len(operands_of(node))
            values[count:] = node.op.prepare(*values[:count], **node.static)
    out: Any = tensor_on(node) if linked else wrap(node.out)
    return altered(node, out, values)


class Pullback:
    """Maps gradients of the `outputs` to gradients of the `variables`."""

    def __init__(self, variables: Sequence[Node], outputs: Sequence[Node], extra: Sequence[Node] = ()) -> None:
        self.variables, self.outputs = variables, outputs
        self.since = min([node.order for node in variables], default=0)
        self.ancestors = ancestry([*outputs, *extra], self.since)
        ends = [x for x in self.ancestors if x.needs_grad and (not x.parents or x.order < self.since)]
        self.links = True  # whether a recorded pass can be differentiated by the values too, and not only by the seeds
        self.leads_elsewhere = bool(ends)
        # Whether the outputs, or the `extra` ones, depend on a Tensor that needs a gradient further out.
        self.is_nested = any(node.op is not LOST for node in ends)

    @cached_property
    def between(self) -> set[Node]:
        """The variables, and the ancestors that depend on them."""
        found = set(self.variables)
        for node in self.ancestors:
            if node.order >= self.since and any(parent in found for parent in node.parents.values()):
                found.add(node)
        return found

    def records(self, seeds: Sequence[object] = ()) -> bool:
        """Whether results must be Tensors with a graph, not NumPy values."""
        return current().recording and (
            self.is_nested or any(isinstance(seed, Tensor) and seed.requires_grad for seed in seeds)
        )

    def _pull(self, record: bool) -> Pull:
        pull = engine_pull()
        if not (record or self.leads_elsewhere):
            return pull

        def within(node: Node, g: Value) -> Shares:
            if not (parents := {i: parent for i, parent in node.parents.items() if parent in self.between}):
                end = altered(node, node.out, (), {})
                end.op = None  # it passes nothing on, and the hooks see its gradient all the same
                return pull(end, g)
            node = lifted(node, self.links) if record else node
            return pull(altered(node, node.out, node.values, parents), g)

        return within

    def steps(
        self, seeds: Sequence[Any], record: bool, masks: Sequence[Value | None] = ()
    ) -> Iterator[tuple[Node, Part | Value]]:
        """Each Node on the way with its gradient. Each output has a seed, or None for zero, and may have a mask."""
        starts: dict[Node, Any] = {}
        for k, (output, seed) in enumerate(zip(self.outputs, seeds, strict=True)):
            if seed is None:
                continue
            g: Any = conformed(seed := as_operand(seed), output.out, "the incoming gradient or tangent")
            if record:
                g = tensor_on(copy_of(node_of(seed), g)) if isinstance(seed, Tensor) and seed.requires_grad else wrap(g)
                g.node.is_seed = True
            g = conjugated(g)
            if masks and masks[k] is not None:
                g = Part(output.out, Piece(g, live=masks[k]))
            starts[output] = starts[output] + g if output in starts else g
        return sweep(starts, self._pull(record))

    def __call__(self, seeds: Sequence[Any], record: bool, masks: Sequence[Value | None] = ()) -> list[Any]:
        found: dict[Node, Any] = dict.fromkeys(self.variables)
        reached: dict[Node, Any] = dict.fromkeys(self.variables, np.False_)
        for node, g in self.steps(seeds, record, masks):
            if node in found:
                found[node], reached[node] = summed(g), g.live if isinstance(g, Part) else None
        self.reached = [np.True_ if live is None else live for live in reached.values()]  # each variable's mask
        return [publish(np.zeros(x.out.shape, x.out.dtype) if g is None else g, record) for x, g in found.items()]

    def transposed(self, record: bool) -> "Pullback":
        """The forward-mode derivative. A pullback is linear in its seeds, so its own pullback is that."""
        seeds = [variable(np.ones(node.out.shape, node.out.dtype)) for node in self.outputs]
        nodes = [seed.node for seed in seeds]
        linear = copy.copy(self)
        linear.links = record
        with np.errstate(all="ignore"):  # these seeds' values mean nothing
            return Pullback(nodes, call_with(nodes, lambda: [node_of(g) for g in linear(seeds, True)]))


def masked_if_need_be(attempt: Callable[[bool], Sequence[Any]], record: bool) -> Any:
    """Gradients, with masks or without. Masks cost as much again and only keep NaN out, so it tries without first."""
    trace = tracing()
    if not record and (trace.can_start_again if trace else not is_watched()):
        with np.errstate(invalid="ignore"):
            gradients = attempt(False)
        has_nan: Any = reduce(operator.or_, [np.isnan(g).any() for g in gradients if g is not None], np.False_)
        if not layout_of(has_nan) and (trace is None or trace.expect(~has_nan)):
            return gradients
    return attempt(True)


def publish(x: Node | Tensor | Value, as_tensor: bool) -> Any:
    """A result for the user, which shares nothing with another: a Tensor, or a NumPy value."""
    if isinstance(x, Tensor):
        x = node_of(x)
    if not as_tensor:
        return unshared(x.out if isinstance(x, Node) else x)
    if isinstance(x, Node):
        return tensor_on(copy_of(x)) if x.needs_grad else wrap(x.out)
    return wrap(x)
