"""Checkpoint files: written whole or not at all, and read without running code."""

import pickle
from pathlib import Path
from typing import Any

import torch

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path

CHECKPOINT_VERSION = 1
# mmengine stores its loss history as these objects. They are read as inert stand-ins.
LOG_HISTORY_GLOBALS = (
    "mmengine.logging.history_buffer.HistoryBuffer",
    *(f"mmengine.logging.history_buffer.HistoryBuffer.{name}" for name in ("min", "max", "mean", "current")),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    "numpy.ndarray",
    "numpy.dtype",
    "builtins.getattr",
)


class _Inert:
    def __init__(self, *_args: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def _stand_ins() -> list[Any]:
    return [(type("Inert", (_Inert,), {}), name) for name in LOG_HISTORY_GLOBALS]


def resolve_checkpoint(path: str | Path) -> Path:
    """The checkpoint file that ``path`` means: itself, or the one that a work folder's ``last_checkpoint`` names."""
    path = Path(path)
    pointer = path / "last_checkpoint" if path.is_dir() else path
    if pointer.name == "last_checkpoint" and pointer.is_file():
        named = Path(pointer.read_text(encoding="utf-8").strip())
        # A work folder that was copied or moved still means its own file.
        beside = pointer.with_name(named.name)
        path = beside if beside.is_file() else named
    if not path.is_file():
        raise UtopiaError(f"There is no checkpoint at {path}. Give a .pth file, or a work folder of tools/train.py.")
    return path


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint of this product or of mmdet, with at least ``state_dict`` and ``meta``."""
    path = resolve_checkpoint(path)
    try:
        with torch.serialization.safe_globals(_stand_ins()):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError, OSError) as error:
        raise UtopiaError(
            f"{path} is damaged, is not a checkpoint, or holds objects that could run code when loaded. "
            "Fetch it again, or have its author save the state_dict alone."
        ) from error
    if isinstance(content, dict) and "state_dict" not in content:
        content = {"state_dict": content}
    weights = content["state_dict"] if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(value, torch.Tensor) for value in weights.values()):
        raise UtopiaError(f"{path} holds no weights. Give a checkpoint written by tools/train.py or by mmdet.")
    if content.setdefault("meta", {}).get("format_version", CHECKPOINT_VERSION) > CHECKPOINT_VERSION:
        raise UtopiaError(f"{path} was written by a newer release of UTOPIA; upgrade to read it.")
    return content


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    content["meta"]["format_version"] = CHECKPOINT_VERSION
    with atomic_path(path) as partial, open(partial, "wb") as file:
        torch.save(content, file)
