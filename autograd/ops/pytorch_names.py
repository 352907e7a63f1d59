"""Methods that people bring from PyTorch. A Tensor lacks them, and says what to write."""

from typing import NoReturn

from ..arrays.tensor import Tensor

_OURS = {"clone": "t.copy()", "float": "t.astype(np.float32)", "numel": "t.size", "permute": "t.transpose(...)"}
_OURS |= {"to": "t.astype(dtype), as there are no devices", "unsqueeze": "np.expand_dims(t, axis)"}


def _lacking(name: str) -> property:
    def refuse(tensor: Tensor) -> NoReturn:
        raise AttributeError(f"a Tensor has NumPy's methods, and .{name}() is PyTorch's; write {_OURS[name]}")

    return property(refuse)


for _name in _OURS:
    setattr(Tensor, _name, _lacking(_name))
