"""`detect_nan`: stop at the first step that makes a NaN or an infinity."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..core.mode import current, using


@contextmanager
def detect_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first step that turns finite numbers into NaN or inf.

    That is an op, its backward pass, a sum of gradients or an update of a parameter. The error names the step, its
    inputs and the line that called it. Compiled functions run eagerly meanwhile.
    """
    if trace := current().trace:
        trace.refuse("detect_nan needs real values", "Put it around the call of the compiled function")
    from .watch import Watch

    with using(hook=Watch()):
        yield
