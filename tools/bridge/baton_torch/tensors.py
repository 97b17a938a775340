"""Finding and replacing the tensors inside nested arguments."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only


def tensors_in(value: Any) -> list[Tensor]:
    """Each tensor once, in order."""
    return list({id(x): x for x in tree_leaves(value) if isinstance(x, Tensor)}.values())


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Applies `function` once to each tensor, so that one passed twice stays one."""
    mapped = {id(tensor): function(tensor) for tensor in tensors_in(value)}
    return tree_map_only(Tensor, lambda tensor: mapped[id(tensor)], value)


def size_of(tensor: Tensor) -> int:
    return tensor.numel() * tensor.element_size()


def is_differentiable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()
