"""Training the default tracker's networks in rounds, each on what the tracker meets with the weights so far."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from mmengine.dist import is_main_process
from mmengine.runner import IterBasedTrainLoop, Runner
from torch.utils.data import DataLoader

from utopia.datasets.motion.recording import PairSamples, record
from utopia.datasets.motion.scenes import generate_clip
from utopia.engine.runner import bare_model
from utopia.errors import UtopiaError
from utopia.tracking.clip import Clip
from utopia.tracking.offline.passes import looking_ahead
from utopia.tracking.tracker import Tracker

FEW_TRAINING_PAIRS = 10


@dataclass(frozen=True)
class Round:
    """Record the tracker on so many new clips, then take so many steps on them."""

    clips: int
    steps: int
    network: Literal["online", "offline"] = "online"


class RecordingLoop(IterBasedTrainLoop):
    """Trains `MotionNetworks`, and writes the motion model. A resumed round records its clips again.

    Args:
        dataloader: `batch_size`, in pairs. A batch holds whole frames.
        rounds: The fields of each `Round`.
        tracker: Settings of the `Tracker` that is recorded.
        out: The model's folder. By default `model/` in the work folder.

    Attributes:
        draw_clip: Gives the labelled clip of a number. Generated motion, unless it is replaced.
        deadline: The `time.monotonic()` at which to stop early.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        rounds: list[dict[str, Any]],
        tracker: dict[str, Any] | None = None,
        out: str | None = None,
    ) -> None:
        self.rounds = [Round(**each) for each in rounds]
        self.batch_size = dataloader["batch_size"]
        # Recording needs every detection to keep its row.
        self.tracker: dict[str, Any] = (tracker or {}) | {"min_score": 0}
        self.out = Path(out or Path(runner.work_dir, "model"))
        self.draw_clip: Callable[[int], Clip] = generate_clip
        self.deadline = math.inf
        # Samples exist only once a round has recorded them, but the runner needs a loader from the start.
        steps = sum(each.steps for each in self.rounds)
        super().__init__(runner, DataLoader(range(steps)), steps)  # type: ignore[arg-type]

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        last_steps = itertools.accumulate(each.steps for each in self.rounds)
        first_clips = itertools.accumulate((each.clips for each in self.rounds), initial=0)
        for this_round, last_step, first_clip in zip(self.rounds, last_steps, first_clips, strict=False):
            if self.iter < last_step:
                self._learn(self._record(this_round, first_clip), this_round.network, last_step)
        self.runner.call_hook("after_train_epoch")
        self.runner.call_hook("after_train")
        if is_main_process():
            bare_model(self.runner).export().save(self.out)
            self.runner.logger.info(f"Wrote the motion model {self.out}")
        return self.runner.model

    def _record(self, this_round: Round, first_clip: int) -> list[PairSamples]:
        model, frames = bare_model(self.runner).export(), list[PairSamples]()
        # Half of the time that is left belongs to the steps.
        stop = (time.monotonic() + self.deadline) / 2
        for number in range(first_clip, first_clip + this_round.clips):
            clip = self.draw_clip(number + 1_000_000 * self.runner.seed)
            if this_round.network == "offline":
                tracker = looking_ahead(clip, model, **self.tracker)
            else:
                tracker = Tracker(clip.fps, model, **self.tracker)
            frames += record(tracker, clip, np.random.default_rng(number))
            if frames and time.monotonic() > stop:
                break
        if not frames:
            raise UtopiaError("The clips hold no track that meets a detection, so there is nothing to learn from.")
        self.runner.logger.info(
            f"Recorded {sum(len(frame.same) for frame in frames):,} pairs in {len(frames):,} frames"
        )
        return frames

    def _learn(self, frames: list[PairSamples], network: str, last_step: int) -> None:
        model = bare_model(self.runner)
        typical = PairSamples.join(frames[:: 1 + len(frames) // 1000]).cues
        model.begin(network, model.data_preprocessor.cast_data(torch.from_numpy(typical)))
        # Sparse frames are drawn more often, or crowds would drown the other scenes.
        sizes = np.array([len(frame.same) for frame in frames])
        chances = (sizes + FEW_TRAINING_PAIRS) ** -0.5
        count, ends = math.ceil(self.batch_size / np.average(sizes, weights=chances)), chances.cumsum()
        while self.iter < last_step and time.monotonic() < self.deadline:
            rng = np.random.default_rng([self.runner.seed, self.runner.rank, self.iter])
            batch = PairSamples.join([frames[index] for index in ends.searchsorted(rng.uniform(0, ends[-1], count))])
            tensors = {name: torch.from_numpy(values) for name, values in batch._asdict().items()}
            self.run_iter({"network": network, **tensors})  # type: ignore[arg-type]
