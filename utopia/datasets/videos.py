"""The videos that a config names."""

from collections.abc import Sequence as Many
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS

from utopia.errors import UtopiaError
from utopia.formats.sequences import Sequence, find_sequences


@DATASETS.register_module(name="Videos")
def stored_videos(path: str, names: Many[str] | None = None, half: str | None = None, **options: Any) -> list[Sequence]:
    """The sequences at ``path``, as their data set ships them: all or ``names``, whole or one ``half`` of each."""
    sequences = find_sequences(Path(path), names, **options)
    return [sequence.half(half) if half else sequence for sequence in sequences]


def open_videos(videos: Many[dict[str, Any]], need_frames: bool = True, labelled: bool = False) -> list[Sequence]:
    """Open configs of ``Videos``, the default type, or of ``ToyVideos``; with ``labelled``, only labelled frames."""
    sequences = [sequence for each in videos for sequence in DATASETS.build(each, default_args={"type": "Videos"})]
    sequences = [sequence.labelled_part() for sequence in sequences] if labelled else sequences
    if not sequences:
        raise UtopiaError("The config names no videos; give at least one as dict(path=...).")
    if need_frames and (bare := [sequence.name for sequence in sequences if not sequence.has_frames]):
        raise UtopiaError(f"There are no frames for {', '.join(bare)}; download them, or leave those sequences out.")
    return sequences
