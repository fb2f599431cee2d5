"""What `utopia adapt --detections` does: label the user's detections with hindsight, and train the tracker on them."""

import itertools
import logging
import math
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from utopia.adapting.timeline import spread
from utopia.datasets.motion.clips import CLUTTER, IDENTITY
from utopia.datasets.motion.self_labelled import OwnClips, self_labelled
from utopia.detection.open_model import check_model_folder
from utopia.errors import UtopiaError
from utopia.formats.labelled_video import Sequence
from utopia.pipeline.observations import gathered, observe
from utopia.pipeline.progress import with_progress
from utopia.pipeline.sources import Source
from utopia.rows import Rows
from utopia.tracking.clip import Clip
from utopia.tracking.learned.model import DEFAULT_FOLDER, MotionModel
from utopia.tracking.scores import MIN_SCORE

logger = logging.getLogger(__name__)

# The work is planned from counts and not from the clock, so the same input gives the same model. The plan takes
# about half of the time on one core; on a slower one, the clock cuts it short.
# A unit of work is one frame with nothing in it.
DETECTIONS_IN_A_UNIT, UNITS_IN_AN_IMAGE = 25, 8
LABELLING_UNITS_A_MINUTE, RECORDING_UNITS_A_MINUTE, STEPS_A_MINUTE = 7000, 12000, 900
# Beyond this, a longer run takes more steps and no more memory.
MOST_MINUTES_OF_DATA = 15
MOST_HIDINGS, MOST_STEPS_A_UNIT = 4, 0.1
FEWEST_TRACKED, FEWEST_STRETCHES = 100, 8
SPARE_SHARE_OF_TIME = 0.05


class TooFewTracks(UtopiaError):
    """The video holds too little motion to learn from."""


class _Part(NamedTuple):
    """Some frames of a source, with all of that source's detections."""

    source: Source
    sequence: Sequence
    rows: Rows

    @property
    def detected(self) -> int:
        return int((self.rows.between(self.sequence.first, self.sequence.last).scores >= MIN_SCORE).sum())

    @property
    def units(self) -> float:
        per_frame = 1 + UNITS_IN_AN_IMAGE * (self.source.camera_file is None and self.sequence.has_frames)
        return per_frame * len(self.sequence.numbers) + self.detected / DETECTIONS_IN_A_UNIT

    def stretches(self, units: float) -> list["_Part"]:
        """In pieces of about so many units."""
        numbers = self.sequence.numbers
        length = math.ceil(len(numbers) / math.ceil(self.units / units))
        cuts = (self.sequence.cut(first, min(first + length - 1, numbers[-1])) for first in numbers[::length])
        return [self._replace(sequence=each) for each in cuts]


def adapt_motion(
    sources: list[Source],
    out: Path,
    model: str | None = None,
    class_names: list[str] | None = None,
    minutes: float = 3,
    **settings: Any,
) -> None:
    """Write a motion model for these sources to the folder `out`, which stays as it was until the model is ready.

    Args:
        model: The motion model to go on from.
        settings: As for `Tracker`.
    """
    deadline = time.monotonic() + 60 * minutes * (1 - SPARE_SHARE_OF_TIME)
    check_model_folder(out)
    MotionModel.resolve(model)  # a faulty one should show before the reading
    videos = _read(sources, class_names, LABELLING_UNITS_A_MINUTE * min(minutes, MOST_MINUTES_OF_DATA), deadline)
    if unfinished := learn_motion(videos, Path(model or DEFAULT_FOLDER), out, minutes, deadline, **settings):
        logger.warning(f"Time ran out {unfinished:,} steps before the end. Give more --minutes.")


def learn_motion(videos: list[Clip], start: Path, out: Path, minutes: float, deadline: float, **settings: Any) -> int:
    """Train the model in `start` on unlabelled clips and write it to `out`. Returns the steps that did not fit."""
    model = MotionModel.load(start)
    videos = [self_labelled(video, model, **settings) for video in videos]
    tracked = sum(int((rows[:, IDENTITY] != CLUTTER).sum()) for video in videos for rows in video.detections)
    if tracked < FEWEST_TRACKED:
        raise TooFewTracks(
            f"Only {tracked} detections form tracks, and adapting needs {FEWEST_TRACKED}. "
            "Give more video or more --minutes, or lower --start-score."
        )

    clips = OwnClips(videos)
    units = np.tile([_units(stretch) for stretch in clips.stretches], MOST_HIDINGS).cumsum()
    count = max(1, int(units.searchsorted(RECORDING_UNITS_A_MINUTE * min(minutes, MOST_MINUTES_OF_DATA))))
    steps = math.ceil(min(STEPS_A_MINUTE * minutes, MOST_STEPS_A_UNIT * units[count - 1]))
    return _train(clips, dict(clips=count, steps=steps), start, out, deadline, settings)


def _units(clip: Clip) -> float:
    return len(clip.detections) + sum(map(len, clip.detections)) / DETECTIONS_IN_A_UNIT


def _read(sources: list[Source], class_names: list[str] | None, units: float, deadline: float) -> list[Clip]:
    """Each source whole or, if that would be too much work, stretches with detections from across all of them."""
    parts = [_Part(each, each.sequence, each.detections(class_names)) for each in sources]
    if sum(part.units for part in parts) > units:
        stretches = [each for part in parts for each in part.stretches(units / FEWEST_STRETCHES) if each.detected]
        parts = [stretches[index] for index in spread(len(stretches))]
        parts = parts[: max(1, int(np.cumsum([part.units for part in parts]).searchsorted(units)))]
    stop, videos = time.monotonic() + (deadline - time.monotonic()) / 3, []
    for source, sequence, rows in parts:
        observations = with_progress(observe(sequence, rows, source.camera_file), sequence)
        videos.append(gathered(itertools.takewhile(lambda _: time.monotonic() < stop, observations), sequence.fps))
    return [video for video in videos if video.detections]


def _train(
    clips: OwnClips, one_round: dict[str, int], start: Path, out: Path, deadline: float, settings: dict[str, Any]
) -> int:
    from utopia.engine.config import load_config, shipped_config
    from utopia.engine.runner import build_runner

    with tempfile.TemporaryDirectory() as work_dir:
        options = {
            "work_dir": work_dir,
            "model.start": str(start),
            "train_cfg.rounds": [one_round],
            "train_cfg.tracker": settings,
            "param_scheduler.T_max": one_round["steps"],
        }
        runner = build_runner(load_config(shipped_config("motiontrack/adapt.py"), options))
        loop: Any = runner.train_loop
        loop.draw_clip, loop.deadline, loop.out = clips, deadline, out
        runner.train()
        return loop.max_iters - loop.iter
