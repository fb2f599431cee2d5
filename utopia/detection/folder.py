"""The detector in a model folder of format 2: its files, and the checks that make a stranger's safe to open."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from utopia.detection.detector import MODEL_FILE
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path

FORMAT_VERSION = 2
LONGEST_SHORT_SIDE, MOST_TEACHER_PIXELS, LONGEST_PERIOD = 2176, 2_500_000, 1000
LARGEST_CONFIG, LARGEST_PART = 2**20, 2**30  # bytes
# A part's name follows from its content, so the one rename of model.json switches all of them.
PART_NAME = re.compile(r"(student|teacher|detector)-[0-9a-f]{12}\.(onnx|safetensors)")


def damaged(folder: object, error: Exception) -> UtopiaError:
    return UtopiaError(f"The model {folder} is damaged ({type(error).__name__}: {error}). Copy it again.")


def own_file(folder: Path, name: str, most_bytes: int = LARGEST_PART) -> Path:
    """A plain file of the folder. A link could lead to any file of the machine."""
    file = folder / name
    if not file.is_file() or file.resolve().parent != folder.resolve():
        raise UtopiaError(f"The model {folder} lacks {name}, or has only a link to it. Copy it again, with its files.")
    if file.stat().st_size > most_bytes:
        raise UtopiaError(f"{file} is larger than a model's file may be, {most_bytes // 2**20} MB.")
    return file


def read_config(folder: Path) -> dict[str, Any]:
    """The content of model.json, in any format that this release reads."""
    try:
        config = json.loads(own_file(folder, MODEL_FILE, LARGEST_CONFIG).read_bytes())
        if config["format_version"] > FORMAT_VERSION:
            raise UtopiaError(f"{folder} was written by a newer release of UTOPIA; upgrade to read it.")
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise damaged(folder, error) from None
    return config


def holds_student(path: Path) -> bool:
    """Whether this is a model folder of format 2, and not one of format 1 or a checkpoint."""
    return (path / MODEL_FILE).exists() and read_config(path)["format_version"] == FORMAT_VERSION


def read_part(folder: Path, name: str) -> bytes:
    if not PART_NAME.fullmatch(name):
        raise ValueError(f"a file is called {name!r}")
    return own_file(folder, name).read_bytes()


def write_detector(folder: Path, config: dict[str, Any], parts: dict[str, bytes]) -> None:
    """Write model.json and the files that it names. An earlier detector there stays whole until this one is."""
    for name, content in parts.items():
        with atomic_path(folder / name) as partial:
            partial.write_bytes(content)
    with atomic_path(folder / MODEL_FILE) as partial:
        partial.write_text(json.dumps(config, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    for old in folder.iterdir():
        if PART_NAME.fullmatch(old.name) and old.name not in parts:
            old.unlink()


def part_name(kind: str, content: bytes, suffix: str) -> str:
    return f"{kind}-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"


def _whole_number(value: object, most: int, name: str) -> None:
    if not (isinstance(value, int) and 0 < value <= most):
        raise ValueError(f"{name} is {value}, not a whole number from 1 to {most}")


@dataclass(frozen=True)
class StoredStudent:
    """An ONNX ``network``, with the same as safetensors ``weights`` to train on.

    Frames are resized to ``short_side`` pixels, and scores have their odds multiplied by ``odds``.
    """

    network: bytes
    weights: bytes
    short_side: int
    odds: float

    def __post_init__(self) -> None:
        _whole_number(self.short_side, LONGEST_SHORT_SIDE, "short_side")
        if not 0 < self.odds < math.inf:
            raise ValueError(f"odds is {self.odds}")


@dataclass(frozen=True)
class StoredTeacher:
    """An ONNX ``network`` for images of one size. It finds ``classes``, on one frame in ``period``."""

    network: bytes
    classes: tuple[str, ...]
    width: int
    height: int
    period: int

    def __post_init__(self) -> None:
        _whole_number(self.width, MOST_TEACHER_PIXELS, "width")
        _whole_number(self.height, MOST_TEACHER_PIXELS // self.width, "height")
        _whole_number(self.period, LONGEST_PERIOD, "period")


def _names(names: Iterable[object]) -> tuple[str, ...]:
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise ValueError("classes must be a list of names")
    return tuple(names)


@dataclass(frozen=True)
class StoredModel:
    """The student, and the teacher if it was kept. ``origin`` names them in errors."""

    classes: tuple[str, ...]
    student: StoredStudent
    teacher: StoredTeacher | None = None
    origin: object = "the model"

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = read_config(folder)
        try:
            classes, student, teacher = _names(config["classes"]), config["student"], config.get("teacher")
            student = StoredStudent(
                **student | {key: read_part(folder, student[key]) for key in ("network", "weights")}
            )
            if teacher is not None:
                if not set(known := _names(teacher["classes"])) <= set(classes):
                    raise ValueError("the teacher has other classes")
                teacher = StoredTeacher(
                    **teacher | {"network": read_part(folder, teacher["network"]), "classes": known}
                )
        except (ValueError, LookupError, TypeError) as error:
            raise damaged(folder, error) from None
        return cls(classes, student, teacher, folder)

    def save(self, folder: Path) -> None:
        config: dict[str, Any] = {"format_version": FORMAT_VERSION, "classes": self.classes}
        parts = {}
        for kind, stored in ("student", self.student), ("teacher", self.teacher):
            config[kind] = stored and asdict(stored)
            for key, suffix in ("network", ".onnx"), ("weights", ".safetensors"):
                if content := getattr(stored, key, None):
                    config[kind][key] = part_name(kind, content, suffix)
                    parts[config[kind][key]] = content
        write_detector(folder, config, parts)
