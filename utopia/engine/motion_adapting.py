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
from utopia.engine.motion_sources import Source
from utopia.engine.motion_tracking import with_progress
from utopia.errors import UtopiaError
from utopia.tracking.inputs import Screen
from utopia.tracking.motion_model import CONFIG_FILE, DEFAULT_FOLDER, MotionModel
from utopia.tracking.observations import gathered, observe
from utopia.tracking.passes import Clip
from utopia.tracking.tracker import MIN_SCORE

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
    if not 0 < minutes < math.inf:
        raise UtopiaError(f"--minutes must be above 0, not {minutes:g}.")
    deadline = time.monotonic() + 60 * minutes * (1 - SPARE_SHARE_OF_TIME)
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / CONFIG_FILE).is_file()):
        raise UtopiaError(f"{out} already holds something that is not a motion model. Choose another --out.")
    start, data_minutes = MotionModel.resolve(model), min(minutes, MOST_MINUTES_OF_DATA)
    videos = _read(sources, class_names, LABELLING_UNITS_A_MINUTE * data_minutes, deadline)
    videos = [self_labelled(video, start, **settings) for video in videos]
    tracked = sum(int((rows[:, IDENTITY] != CLUTTER).sum()) for video in videos for rows in video.detections)
    if tracked < FEWEST_TRACKED:
        raise UtopiaError(
            f"Only {tracked} detections form tracks, and adapting needs {FEWEST_TRACKED}. "
            "Give more video or more --minutes, or lower --start-score."
        )

    clips = OwnClips(videos)
    units = np.tile([_units(stretch) for stretch in clips.stretches], MOST_HIDINGS).cumsum()
    count = max(1, int(units.searchsorted(RECORDING_UNITS_A_MINUTE * data_minutes)))
    steps = math.ceil(min(STEPS_A_MINUTE * minutes, MOST_STEPS_A_UNIT * units[count - 1]))
    _train(clips, dict(clips=count, steps=steps), Path(model or DEFAULT_FOLDER), out, deadline, settings)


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
    share, screen, videos = min(1, units / sum(costs)), Screen(MIN_SCORE), []
    stop = time.monotonic() + (deadline - time.monotonic()) / 3
    for source, rows in zip(sources, found, strict=True):
        sequence = source.sequence
        sequence = sequence.cut(None, sequence.first + math.ceil(share * len(sequence.numbers)) - 1)
        observations = with_progress(observe(sequence, rows, source.camera_file), sequence)
        detections, cameras = gathered(itertools.takewhile(lambda _: time.monotonic() < stop, observations))
        videos.append(Clip([each[screen.usable(each)] for each in detections], cameras, sequence.fps))
    return videos


def _train(
    clips: OwnClips, one_round: dict[str, int], start: Path, out: Path, deadline: float, settings: dict[str, Any]
) -> None:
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
        if loop.iter < loop.max_iters:
            logger.warning(f"Time ran out after {loop.iter:,} of {loop.max_iters:,} steps. Give more --minutes.")
