"""The two outcomes of `gradcheck`."""

from collections.abc import Sequence


class GradcheckError(AssertionError):
    """A gradient disagrees with finite differences, or cannot be checked at this point."""

    op: str | None = None  # the primitive whose rule is wrong, if that is the cause


class Report:
    """What a check covered, as a table under a heading. It is true."""

    def __init__(self, heading: str, rows: Sequence[Sequence[object]]) -> None:
        self.heading, self.rows = heading, [[str(cell) for cell in row] for row in rows]

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows]
        return "\n  ".join([self.heading, *lines])
