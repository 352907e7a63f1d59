"""Laying an outline out with Graphviz."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import count

from ...engine.graph import Node
from ..render import FONT, Picture, escape
from .cards import GRADIENT_INK, Card, Row, brief, size, table
from .operations import backward_pass
from .outline import Outline

_FONT = {"fontname": FONT, "fontsize": "11"}
_OP = {"shape": "box", "style": "rounded,filled", "fillcolor": "#444444", "fontcolor": "white", "penwidth": "0"}
_FRAME = {"labeljust": "l", "style": "rounded,filled", "color": "#aaaaaa", "fillcolor": "#00000008", "margin": "6"}


class Drawing:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.ids: dict[object, str] = defaultdict(map("n{}".format, count()).__next__)  # the same from run to run
        self.largest = max((size(card.grad) for card in outline.cards.values() if card.grad is not None), default=0)
        self.is_sideways = outline.is_scalar and not outline.layers and (outline.is_compact or len(outline.home) <= 8)
        gaps = {"ranksep": "0.16" if outline.is_compact and not self.is_sideways else "0.22", "nodesep": "0.15"}
        self.picture = Picture(
            graph_attr={**_FONT, **gaps, "pad": "0.1", "rankdir": "LR" if self.is_sideways else "TB"},
            node_attr={**_FONT, "shape": "plain"},
            edge_attr={**_FONT, "fontsize": "9", "color": "#666666", "fontcolor": "#555555", "arrowsize": "0.6"},
        )
        for node, card in outline.cards.items():
            self._card(node, card)
        self._edges()

    def rows(self, card: Card) -> list[Row]:
        if not self.outline.is_compact or card.role == "left out":
            return card.in_full(self.largest)
        line = card.in_one_line(self.largest, "δ" if self.outline.layers else "grad")
        return [[cell] for cell in line] if self.is_sideways else [line]

    def _card(self, node: Node, card: Card) -> None:
        with ExitStack() as inside:
            graph, is_compact = self.picture, self.outline.is_compact
            for frame in card.frames:
                style = {**_FRAME, "label": f"<<b>{escape(frame[1])}</b>>"}
                graph = inside.enter_context(graph.subgraph(name=f"cluster_{self.ids[frame]}", graph_attr=style))
            graph.node(self.ids[node], table(self.rows(card), 1 if is_compact else 3), id=self.ids[node])
            if card.op and not is_compact:
                op = self.ids[node, "op"]
                graph.node(op, f"<{escape(card.op)}>", id=op, height="0.26", width="0.36", margin="0.1,0.03", **_OP)
                graph.edge(op, self.ids[node], weight="4")

    def _edges(self) -> None:
        outline, seed = self.outline, self.outline.cards[self.outline.root].grad
        uses = Counter(source for source, _ in outline.edges.values())
        first_uses = {source: use for use, (source, _) in reversed(outline.edges.items())}
        has_room = not (outline.layers or (outline.is_compact and self.is_sideways))  # for labels
        has_shares = has_room and not outline.hidden and len(uses) < len(outline.edges)
        shares = backward_pass(outline.root, seed)[1] if has_shares and seed is not None else {}
        for (node, k), (source, role) in outline.edges.items():
            target, card, is_first = outline.home[node], outline.cards[source], first_uses[source] == (node, k)
            lines = [escape(role)] if role else []
            if uses[source] > 1 and (node, k) in shares:
                lines.append(f'<font color="{GRADIENT_INK}">grad {brief(shares[node, k], 4)}</font>')
            label = f"<&#160;{'&#160;<br/>&#160;'.join(lines)}&#160;>" if lines and has_room else None
            weight = 8 if source.parents and is_first else 1  # skips go beside the chain
            is_between = card.frames != outline.cards[target].frames != ()
            length = 1 if outline.layers or not is_between else 5 if self.is_sideways else 2  # so that frames line up
            tail, head = self.ids[source], self.ids.get((target, "op"), self.ids[target])
            if uses[source] > 16 and not is_first:  # so many long edges would take Graphviz minutes
                self.picture.node(tail := self.ids[node, k, "name"], f"<{escape(card.name or brief(card.value))}>")
            self.picture.edge(tail, head, label=label, id=self.ids[node, k], minlen=str(length), weight=str(weight))
