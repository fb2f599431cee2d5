"""Tensors within lists, tuples and dicts, as networks return them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """The same nest, with the function applied to each tensor."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return type(value)(**{key: map_tensors(function, each) for key, each in value.items()})
    return type(value)(map_tensors(function, each) for each in value) if type(value) in (list, tuple) else value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, value)
    return found
