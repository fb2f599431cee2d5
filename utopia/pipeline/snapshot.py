"""A tracker's state as bytes, from which it goes on to the same bits. Reading them runs no code but the tracker's."""

import ctypes
import importlib
import io
import pickle
from collections import Counter, defaultdict, deque
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

TRUSTED_PACKAGE = "utopia.tracking."


class _Memory(NamedTuple):
    """It loads as an array, so that the views of it know their base when they are saved again."""

    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _bytes, (self.content,)


def _bytes(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8).copy()


def _array(memory: np.ndarray, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> np.ndarray:
    if np.dtype(dtype).kind not in "biuf":
        raise pickle.UnpicklingError(f"an array of {dtype} is not plain numbers")
    return np.ndarray(shape, dtype, memory, offset, strides) if all(shape) else np.empty(shape, dtype)


def _scalar(array: np.ndarray) -> Any:
    return array[()]


_TRUSTED = {
    (each.__module__, each.__name__): each
    for each in (_bytes, _array, _scalar, slice, int, list, deque, Counter, defaultdict)
}


class _Saver(pickle.Pickler):
    """Plain pickling would part a view from its array, and change its strides and with them the order of sums."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self._memories: dict[tuple[int, int], _Memory] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return _scalar, (np.array(value),)
        if not isinstance(value, np.ndarray):
            return NotImplemented
        owner = value
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        low, high = bounds = byte_bounds(owner) if value.size else (0, 0)
        if bounds not in self._memories:
            self._memories[bounds] = _Memory(ctypes.string_at(low, high - low))
        return _array, (self._memories[bounds], value.dtype.str, value.shape, value.strides, value.ctypes.data - low)


class _Loader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _TRUSTED:
            return _TRUSTED[module, name]
        if module.startswith(TRUSTED_PACKAGE):
            found = vars(importlib.import_module(module)).get(name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a tracker")


def freeze(state: Any) -> bytes:
    """`state` holds plain values, arrays of numbers and objects of the tracking package."""
    _Saver(file := io.BytesIO()).dump(state)
    return file.getvalue()


def thaw(content: bytes) -> Any:
    """The inverse of `freeze`. Anything else in the bytes raises `pickle.UnpicklingError`."""
    return _Loader(io.BytesIO(content)).load()
