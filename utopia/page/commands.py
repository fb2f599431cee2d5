"""The commands that come after drawing."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import TypedDict

from utopia.page.store import DEFAULT_CLASS, IGNORE, REGIONS_FILE, Store


class Step(TypedDict):
    purpose: str
    command: str


def next_steps(store: Store, source: Path, model: str | None) -> list[Step]:
    """Adapt if a frame that is done has an object, then track, then count if there are lines or zones.

    Paths are as the user gave them. Outputs get names that are free, so that no command replaces a file.
    """
    regions, sequence, steps = store.regions(), store.sequence, []
    is_whole = len(sequence.numbers) == sequence.length
    video: list[str | Path] = [source] if is_whole else [source, "--frames", f"{sequence.first}:{sequence.last}"]
    with_regions: list[str | Path] = ["--regions", store.folder / REGIONS_FILE] if regions else []
    with_model: list[str | Path] = ["--model", model] if model else []
    if any(box[4] != IGNORE for number in store.done for box in store.frames[number]["boxes"]):
        adapted = _unused(f"{sequence.name}-model", "")
        command = _command("adapt", *video, "--labels", store.folder, *with_model, "--out", adapted)
        steps.append(Step(purpose="Train a model on the frames that are done", command=command))
        with_model = ["--model", adapted]
    elif not regions:
        return []
    elif store.classes != [DEFAULT_CLASS]:
        with_model += ["--classes", ",".join(store.classes)]
    tracks, table = (_unused(f"{sequence.name}-tracks", suffix) for suffix in (".txt", ".csv"))
    command = _command("track", *video, *with_model, *with_regions, "--out", tracks, "--table", table)
    purpose = "Track the video into a table. If the same individuals stay throughout, add --objects with their number"
    steps.append(Step(purpose=purpose, command=command))
    if regions.keys() - {"arena"}:
        command = _command("count", table, *with_regions, "--out", _unused(f"{sequence.name}-counts", ".csv"))
        steps.append(Step(purpose="Count at the lines and zones", command=command))
    return steps


def _unused(stem: str, suffix: str) -> Path:
    path, copy = Path(f"{stem}{suffix}"), 1
    while path.exists():
        copy += 1
        path = Path(f"{stem}-{copy}{suffix}")
    return path


def _command(*parts: str | Path) -> str:
    # A path that starts with a dash would be read as an option.
    words = [f"./{part}" if isinstance(part, Path) and str(part)[0] == "-" else str(part) for part in parts]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["utopia", *words])
