"""Drawing a sequence's tracks in parts, so that an interruption costs no more than the part in hand."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from utopia.formats.frame import Frame
from utopia.formats.labelled_video import Sequence
from utopia.formats.video import VideoWriter
from utopia.formats.video_parts import VideoJoiner
from utopia.pipeline.loop import TrackedFrame
from utopia.pipeline.sinks import Overlay, Writer, picture_of

# A part is a few seconds' work, and at most the encoder's usual distance between key frames.
PIXELS_IN_A_PART, FEWEST_FRAMES_IN_A_PART, MOST_FRAMES_IN_A_PART = 250_000_000, 25, 250


class _Parts:
    """Each part is a video of its own. They begin at fixed frames, so the whole is the same however often it stops."""

    def __init__(
        self, folder: Path, suffix: str, sequence: Sequence, class_names: list[str], overlay: Overlay | None
    ) -> None:
        assert sequence.size is not None
        self.sequence, self.class_names, self.overlay = sequence, class_names, overlay
        self.length = int(
            np.clip(PIXELS_IN_A_PART // np.prod(sequence.size), FEWEST_FRAMES_IN_A_PART, MOST_FRAMES_IN_A_PART)
        )
        self.files = [folder / f"{first}{suffix}" for first in sequence.numbers[:: self.length]]
        self.written = 0
        self.open_part = ExitStack()
        self._video: VideoWriter | None = None
        self._frames: Iterator[Frame] | None = None

    def write(self, frame: TrackedFrame) -> None:
        if self.overlay:
            self.overlay.write(frame)
        part, place = divmod(self.written, self.length)
        self.written += 1
        if place == 0:
            self.open_part.close()
            self._video = None
            if not self.files[part].exists():
                self._video = self.open_part.enter_context(VideoWriter(self.files[part], self.sequence.fps))
        if self._video is None or frame.image is not None:
            self._frames = None
        if self._video:
            self._video.write(picture_of(self._with_image(frame), self.class_names, self.overlay))

    def _with_image(self, frame: TrackedFrame) -> TrackedFrame:
        if frame.image is not None:
            return frame
        self._frames = self._frames or self.sequence.timed_frames(frame.number)
        return frame._replace(image=next(self._frames).image)


@contextmanager
def resumable_video_sink(
    path: Path, sequence: Sequence, class_names: list[str], overlay: Overlay | None, folder: Path, settled: int
) -> Iterator[Writer]:
    """As `video_sink`, for all frames of a sequence, which need not bring their images.

    Args:
        folder: Where to keep the parts.
        settled: So many frames are known to be as they were when parts were last written there.
    """
    # Offline tracks and final classes depend on where the video ends.
    parts = _Parts(folder / f"video-to-{sequence.last}", path.suffix, sequence, class_names, overlay)
    whole = VideoJoiner(path, sequence.fps)
    sound = parts.files if settled == len(sequence.numbers) else parts.files[: settled // parts.length]
    for stale in set(folder.glob("video-to-*/*")) - set(sound):
        stale.unlink()
    with parts.open_part:
        yield parts
    with whole:
        for file, start in zip(parts.files, range(0, parts.written, parts.length), strict=False):
            whole.add(file, map(sequence.time_of, sequence.numbers[start:]))
    shutil.rmtree(parts.files[0].parent)
