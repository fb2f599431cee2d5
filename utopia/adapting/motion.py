"""What `utopia adapt --detections` does: label the user's detections with hindsight, and train the tracker on them."""

import itertools
import logging
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from utopia.datasets.motion.clips import CLUTTER, IDENTITY
from utopia.datasets.motion.self_labelled import OwnClips, self_labelled
from utopia.detection.open_model import check_model_folder
from utopia.errors import UtopiaError
from utopia.pipeline.observations import gathered, observe
from utopia.pipeline.progress import with_progress
from utopia.pipeline.sources import Source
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
FEWEST_TRACKED = 100
SPARE_SHARE_OF_TIME = 0.05


class TooFewTracks(UtopiaError):
    """The video holds too little motion to learn from."""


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
    """The first frames of each source: all of them, or the same share of each if that would be too much work."""
    found, costs = [], []
    for source in sources:
        sequence = source.sequence
        found.append(source.detections(class_names).between(sequence.first, sequence.last))
        per_frame = 1 + UNITS_IN_AN_IMAGE * (source.camera_file is None and sequence.has_frames)
        costs.append(per_frame * len(sequence.numbers) + (found[-1].scores >= MIN_SCORE).sum() / DETECTIONS_IN_A_UNIT)
    share, videos = min(1, units / sum(costs)), []
    stop = time.monotonic() + (deadline - time.monotonic()) / 3
    for source, rows in zip(sources, found, strict=True):
        sequence = source.sequence
        sequence = sequence.cut(None, sequence.first + math.ceil(share * len(sequence.numbers)) - 1)
        observations = with_progress(observe(sequence, rows, source.camera_file), sequence)
        videos.append(gathered(itertools.takewhile(lambda _: time.monotonic() < stop, observations), sequence.fps))
    return videos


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
