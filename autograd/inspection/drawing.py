"""Laying a graph out as cards and edges."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from ..arrays.caller import argument_names
from ..arrays.dispatch import FUNCTIONS
from ..arrays.history import IDENTITY, LOST, ancestry, operands_of
from ..arrays.hooks import using
from ..arrays.indexing import ARRAY, index_source, pieces_of
from ..arrays.parts import INDEX, PUT, Part, Piece, grad_of, summed
from ..arrays.views import RESHAPE, TRANSPOSE
from ..engine.broadcasting import Value
from ..engine.graph import Node, chain_rule
from ..ops.choices import WHERE
from ..ops.joining import CONCATENATE
from ..ops.shape import CAST, WINDOWS
from .cards import GRADIENT_INK, Card, brief, legend, size
from .render import FONT, Picture, escape

_IN_FULL_UP_TO = 12  # ops; a larger graph has one line for each
_ALL_OPS_UP_TO, _FIRST_OPS, _LAST_OPS = 40, 4, 6  # and a still larger one shows only its two ends
_MAX_OPERANDS = 8
_SIGNS = {np.add: "+", np.subtract: "−", np.multiply: "×", np.divide: "÷", np.power: "**", np.matmul: "@"}
_SYMBOLS = {FUNCTIONS[function]: sign for function, sign in _SIGNS.items()}
_COMMUTING = {
    FUNCTIONS[f] for f in (np.add, np.multiply, np.maximum, np.minimum, np.hypot, np.logaddexp, np.logaddexp2)
}
_REARRANGING = {RESHAPE, TRANSPOSE, WINDOWS, CONCATENATE, CAST, IDENTITY}
_OP_STYLE = {"shape": "box", "style": "rounded,filled", "fillcolor": "#444444", "fontcolor": "white", "penwidth": "0"}


def _title(node: Node) -> str:
    assert node.op is not None
    if node.op is INDEX:
        return _place(node.static["template"])
    return "write" if node.op is PUT else _SYMBOLS.get(node.op, node.op.name)


def _place(template: tuple[object, ...]) -> str:
    return f"[{index_source(template, ['index'] * template.count(ARRAY))}]"


def _roles(node: Node) -> list[str]:
    """What each operand is to its op, or "" where that goes without saying."""
    op, count = node.op, len(operands_of(node))
    assert op is not None
    if count == 1 or op in _COMMUTING:
        return [""] * count
    if op is WHERE:
        return ["if", "then", "else"]
    if op is INDEX:
        return ["", *["index"] * (count - 1)]
    if op is PUT:
        roles = ["before"]
        for template, _, arrays in pieces_of(node.values[1:], node.static["templates"]):
            roles += [f"to {_place(template)}", *["index"] * len(arrays)]
        return roles
    if op.facts.source is None and not op.facts.custom:  # a fused op's own argument names say more than positions do
        return ["input" if name == "x" else name for name in argument_names(op.forward, count)]
    return ["1st", "2nd", "3rd", *(f"{k + 1}th" for k in range(3, count))]


def _only_rearranges(node: Node) -> bool:
    return node.op in _REARRANGING and len(node.parents) == 1 and node.name is None


def _shares(node: Node) -> dict[int, Value]:
    """What the last backward pass sent to each operand, by its position."""
    if node.grad is None:
        return {}
    g = np.conjugate(grad_of(node))
    # If no NaN arrived, any element that would make one did not count.
    is_sound = all(x.grad is None or np.isfinite(grad_of(x)).all() for x in node.parents.values())
    with using(unhooked=True), np.errstate(all="ignore"):
        shares = chain_rule(node, Part(node.out, Piece(g, live=g != 0)) if is_sound else g)
        return {k: summed(share) for k, (_, share) in zip(node.parents, shares, strict=True)}


class Drawing:
    def __init__(self, root: Node) -> None:
        nodes = ancestry([root])
        results = [node for node in nodes if node.parents]
        # In a large graph, the first to go are the ops that only rearrange, of which a convolution has a dozen.
        self.skipped = {x for x in results if len(results) > _ALL_OPS_UP_TO and x is not root and _only_rearranges(x)}
        results = [node for node in results if node not in self.skipped]
        hidden = results[_FIRST_OPS:-_LAST_OPS] if len(results) > _ALL_OPS_UP_TO else []
        self.root, self.hidden = root, set(hidden)
        self.is_compact = len(results) - len(hidden) > _IN_FULL_UP_TO
        self.uses = Counter(parent for node in results for parent, _ in self._parents(node).values())
        self.ids: dict[Hashable, str] = {}
        self.cards: dict[str, Card] = {}
        self.groups: dict[str, list[str]] = {}

        sideways = all(node.out.size == 1 for node in nodes) and len(results) <= 8
        font = {"fontname": FONT, "fontsize": "11"}
        gaps = {"ranksep": "0.16" if self.is_compact else "0.22", "nodesep": "0.25", "pad": "0.1"}
        self.picture = Picture(
            graph_attr={**font, **gaps, "rankdir": "LR" if sideways else "TB"},
            node_attr={**font, "shape": "plain"},
            edge_attr={**font, "fontsize": "9", "color": "#666666", "fontcolor": "#555555", "arrowsize": "0.6"},
        )
        for node in results:
            if node not in self.hidden:
                self._operation(node)
        self._result(root, root.out)
        if hidden:
            self._left_out(hidden)
        self._finish()

    def _parents(self, node: Node) -> dict[int, tuple[Node, Value]]:
        """By its position, each operand that needs a gradient, or what that was rearranged from, and its value."""
        parents = {}
        for k, parent in node.parents.items():
            value = node.values[k]
            while parent in self.skipped:
                [(i, earlier)] = parent.parents.items()
                parent, value = earlier, parent.values[i]
            parents[k] = parent, value
        return parents

    def _finish(self) -> None:
        """The cards come last, since their shades depend on the largest gradient among them."""
        largest = max((size(card.grad) for card in self.cards.values() if card.grad is not None), default=0)
        for key, card in self.cards.items():
            self.picture.node(key, card.in_one_line(largest) if self.is_compact else card.in_full(largest))
        for k, (title, members) in enumerate(self.groups.items()):
            style = {"label": f"<<b>{escape(title)}</b>>", "labeljust": "l", "style": "rounded", "color": "#aaaaaa"}
            with self.picture.subgraph(name=f"cluster_{k}", graph_attr=style) as cluster:
                for member in members:
                    cluster.node(member)
        if self.skipped:
            self.picture.node("skipped", f"{len(self.skipped):,} reshapes, transposes and the like are not shown")
        if largest:
            self.picture.attr(label=legend(largest))

    def _new_id(self, key: Hashable, home: str | None) -> str:
        """Numbered in drawing order, so that the source is the same from run to run."""
        self.ids[key] = f"n{len(self.ids)}"
        if (group := getattr(home, "group", None)) and not self.is_compact:
            self.groups.setdefault(group, []).append(self.ids[key])
        return self.ids[key]

    def _card(self, key: Hashable, name: str | None, home: str | None, card: Card) -> str:
        if key not in self.ids:
            symbol = getattr(name, "symbol", None) or name
            names = [] if name is None else [f"<b>{escape(symbol)}</b>"]
            if symbol != name and not self.is_compact:
                names.append(escape(name))
            self.cards[self._new_id(key, home)] = card._replace(title=names + card.title)
        return self.ids[key]

    def _result(self, node: Node, value: Value) -> str:
        """`value` is what the forward pass saw, which an optimiser may have changed since."""
        if node in self.hidden:
            return "left_out"
        role = "result" if node.parents else "leaf"
        if node is self.root or node.op is LOST:
            role = "graph left behind" if node.op is LOST else "output"
        title = [escape(_title(node))] if self.is_compact and node.parents else []
        return self._card(node, node.name, node.name, Card(title, role, value, grad_of(node)))

    def _operation(self, node: Node) -> None:
        operands, roles = operands_of(node), _roles(node)
        parents, constants = self._parents(node), dict(node.constants)
        shares = _shares(node) if any(self.uses[parent] > 1 for parent, _ in parents.values()) else {}
        if self.is_compact:
            op = self._result(node, node.out)
        else:
            op = self._new_id((node, "op"), node.name)
            box = {"height": "0.26", "width": "0.36", "margin": "0.1,0.03"}
            self.picture.node(op, f"<{escape(_title(node))}>", **_OP_STYLE, **box)
            self.picture.edge(op, self._result(node, node.out), weight="4")
        group = getattr(node.name, "group", None)
        for k, value in enumerate(operands[:_MAX_OPERANDS]):
            is_plain = self.is_compact and node.op and node.op.facts.source is None and not node.op.facts.custom
            lines, layout = [escape(roles[k])] if roles[k] and not is_plain else [], {}
            if k not in parents:
                name = constants[k].name if k in constants else None
                key = (name, id(value)) if np.ndim(value) or name else (op, k)
                title = [escape(roles[k])] if is_plain and roles[k] and name is None else []
                source = self._card(key, name, node.name, Card(title, "constant", value, None))
            else:
                parent, value = parents[k]
                source = self._result(parent, value)
                if k in shares and self.uses[parent] > 1:
                    lines.append(f'<font color="{GRADIENT_INK}">grad {brief(shares[k], 4)}</font>')
                if self.is_compact and parent.parents:  # which keeps the chain of results straight
                    layout = {"weight": "8"}
                elif group and getattr(parent.name, "group", group) != group:  # room for the layers to stack
                    layout = {"minlen": "2", "weight": "8"}
            label = f"<&#160;{'&#160;<br/>&#160;'.join(lines)}&#160;>" if lines else None
            self.picture.edge(source, op, label=label, **layout)
        if len(operands) > _MAX_OPERANDS:
            self.picture.node(f"{op}_more", f"{len(operands) - _MAX_OPERANDS:,} more operands left out", shape="note")
            self.picture.edge(f"{op}_more", op, style="dashed")

    def _left_out(self, nodes: list[Node]) -> None:
        kinds = Counter(node.op.name for node in nodes if node.op).most_common()
        lines = [f"<b>{len(nodes):,} operations left out</b>", *(f"{n:,} × {escape(name)}" for name, n in kinds[:6])]
        if len(kinds) > 6:
            lines.append(f"and {len(kinds) - 6} other kinds")
        if bad := [node.op.name for node in nodes if node.op and not np.isfinite(node.out).all()]:
            lines.append(f'<font color="red">{len(bad):,} not finite, the first from {escape(bad[0])}</font>')
        feeding = {x: value for node in nodes for x, value in self._parents(node).values() if x not in self.hidden}
        unseen = sorted((x for x in feeding if x not in self.ids), key=lambda x: x.op is not LOST)[_MAX_OPERANDS // 2 :]
        for node in unseen:
            del feeding[node]
        if unseen:
            lines.append(f"and {len(unseen):,} of the leaves that they use")
        label = f'<<table border="0" cellspacing="0"><tr><td>{"</td></tr><tr><td>".join(lines)}</td></tr></table>>'
        self.picture.node("left_out", label, shape="box", style="dashed,rounded", margin="0.2,0.12")
        for node, value in feeding.items():
            self.picture.edge(self._result(node, value), "left_out", style="dashed")
