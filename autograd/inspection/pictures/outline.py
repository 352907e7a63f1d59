"""Which cards and edges a graph's picture has. Each operation has its own card, shares one, or is passed over."""

from collections import Counter
from itertools import takewhile

import numpy as np

from ...arrays.history import LOST, ancestry, operands_of
from ...arrays.parts import grad_of
from ...engine.broadcasting import Value
from ...engine.graph import Node
from ..render import escape
from .cards import FAULT, Card
from .operations import REARRANGING, calls_around, overwritten, remark_on, roles_of, title_of

_MAX_TENSORS, _MAX_OPERANDS, _WHOLE_UP_TO, _IN_FULL_UP_TO = 500, 8, 40, 12  # the last two count operations
_MAX_BOXES, _FIRST_BOXES, _LAST_BOXES = 150, 4, 6  # a larger picture shows only its two ends


class Outline:
    def __init__(self, root: Node, detail: str | None, variables: dict[Node, str]) -> None:
        nodes = ancestry([root])
        if detail == "all" and len(nodes) > _MAX_TENSORS:
            raise ValueError(f"{len(nodes):,} Tensors are too many to show, as {_MAX_TENSORS} is the most. Use draw(t)")
        self.root, self.detail, self.variables, self.is_overwritten = root, detail, variables, overwritten(nodes)
        self.calls, self.is_scalar = calls_around(nodes), all(node.out.size == 1 for node in nodes)
        blocks = {call for calls in self.calls.values() for call in calls[:-1]}  # which call other layers
        self.layers = {node: calls[-1] for node, calls in self.calls.items() if calls and calls[-1] not in blocks}
        self.hidden: list[Node] = []  # the middle of a long graph
        boxes = self._boxes([node for node in nodes if node.parents])
        self.is_compact = bool(self.layers) or len(boxes) > _IN_FULL_UP_TO
        sizes = Counter(call for members in boxes for call in self.calls[members[-1]])
        self.frames = {call for call, size in sizes.items() if 1 < size < 0.75 * len(boxes)}  # not around nearly all
        self.home = {node: members[-1] for members in boxes for node in members}  # whose card stands for each
        self.cards: dict[Node, Card] = {} if boxes else {root: self._card(root, root.out, root)}
        self.edges: dict[tuple[Node, int], tuple[Node, str]] = {}  # the source and role of each operand
        for members in boxes:
            self._add(members)

    def _boxes(self, results: list[Node]) -> list[list[Node]]:
        """The operations that share each card. Where each gets its own, no `layers` are left."""
        is_plain = len(results) <= _WHOLE_UP_TO and len(set(self.layers.values())) == len(self.layers)
        if self.detail == "all" or (not self.detail and (len(results) <= _MAX_BOXES if self.is_scalar else is_plain)):
            self.layers = {}
            return [[node] for node in results]
        found: dict[object, list[Node]] = {}
        for node in results:
            only_rearranges = node.op and node.op.name in REARRANGING and len(node.values) == 1
            if node in self.layers or node is self.root or node.name or not only_rearranges:
                found.setdefault(self.layers.get(node, node), []).append(node)
        if len(boxes := list(found.values())) > _MAX_BOXES:
            self.hidden = [node for members in boxes[_FIRST_BOXES:-_LAST_BOXES] for node in members]
            boxes[_FIRST_BOXES:-_LAST_BOXES] = [self.hidden]
        return boxes

    def _add(self, members: list[Node]) -> None:
        last, inputs, parameters, spare = members[-1], {}, {}, 0
        is_layer = last in self.layers and members is not self.hidden
        roles = [] if is_layer or members is self.hidden else roles_of(last, self.is_compact)
        for node in members:
            for k in range(len(operands_of(node))) if roles else node.parents:
                source, value = self._source(node, k)
                if is_layer and source.op is None and hasattr(source.name, "group"):  # a Label, from a module
                    parameters[source] = value
                elif source is not last:
                    inputs[k if roles and source not in self.hidden[-1:] else source] = source, node, k, value
        card = self._layer(members, parameters) if is_layer else self._card(last, last.out, last)
        self.cards[last] = self._left_out() if members is self.hidden else card
        for position, (source, node, k, value) in enumerate(inputs.values()):
            if source in self.cards or position < _MAX_OPERANDS or (self.detail == "all" and source.needs_grad):
                self.cards[source] = self.cards.get(source) or self._card(source, value, node)
                self.edges[node, k] = source, roles[k] if roles else ""
            else:
                spare += 1
        if spare:
            self.cards[more := Node(last.out)] = Card(None, None, "left out", f"{spare:,} more operands left out")
            self.edges[last, -1] = more, ""

    def _source(self, node: Node, k: int) -> tuple[Node, Value]:
        """The Node of an operand's card, and its value as the forward pass saw it, which may have changed since."""
        source, value = node.parents.get(k), node.values[k]
        if source is None:
            return next((x for _, x in node.constants if x.out is value and not x.needs_grad), Node(value)), value
        while source.parents and source not in self.home:
            source, value = source.parents[0], source.values[0]
        return self.home.get(source, source), value

    def _card(self, node: Node, value: Value, user: Node) -> Card:
        """A leaf stands in the frames of its first `user`."""
        role = "result" if node.parents else "leaf" if node.needs_grad else "constant"
        role = "graph left behind" if node.op is LOST else "output" if node is self.root else role
        name, group = node.name or self.variables.get(node), getattr(node.name or user.name, "group", None)
        frames = tuple(call for call in self.calls[user] if call in self.frames and (node.needs_grad or not name))
        frames = frames if self.is_compact else ((0, group),) if group else ()
        card = Card(name, title_of(node), role, "not kept", np.shape(value), grad_of(node), None, frames)
        is_loss = node is self.root and np.size(value) == 1
        return (
            card if self.is_overwritten(value) else card._replace(value=value, remark=remark_on(node, value, is_loss))
        )

    def _layer(self, members: list[Node], parameters: dict[Node, Value]) -> Card:
        """One card for a call, named by the common path of its parameters, and red if anything inside it is."""
        *inside, card = [self._card(x, parameters.get(x, x.out), members[-1]) for x in (*parameters, *members)]
        levels = map(set, zip(*(str(x.name).split(".")[:-1] for x in parameters), strict=False))
        path = ".".join(names.pop() for names in takewhile(lambda names: len(names) == 1, levels))
        role = "leaf" if parameters and card.role == "result" else card.role
        remark = FAULT if any(x.is_faulty() for x in inside) else card.remark
        return card._replace(name=path or card.name, op=self.layers[members[-1]][1], role=role, remark=remark)

    def _left_out(self) -> Card:
        kinds = Counter(node.op.name for node in self.hidden if node.op).most_common(6)
        bad = [x for x in self.hidden if remark_on(x, x.out) == FAULT and not self.is_overwritten(x.out)]
        lines = [f"{n:,} × {name}" for name, n in kinds] + [f"the first fault is in {title_of(x)}" for x in bad[:1]]
        title, column = f"{len(self.hidden):,} operations left out", np.array([[escape(line)] for line in lines])
        return Card(title, None, "left out", column, remark=FAULT if bad else None)
