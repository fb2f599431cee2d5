"""The third stage: the student trains on the runner of tools/train.py, by the clock."""

import math
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config, ConfigDict
from mmengine.hooks import Hook
from mmengine.runner import Runner

from utopia.adapting.candidates import Candidates
from utopia.adapting.examples import Examples
from utopia.adapting.progress import RunProgress
from utopia.adapting.sizing import choose_config, choose_short_side, fit_anchors, training_window
from utopia.adapting.training_folder import TrainingFolder
from utopia.adapting.workspace import Workspace
from utopia.detection.saved import USUAL_ODDS, SavedDetector
from utopia.detection.trained import TrainedDetector
from utopia.engine.config import load_config, shipped_config
from utopia.engine.runner import build_runner
from utopia.models.checkpoints import write_checkpoint

TRAINING_ENDS = 0.91  # a share of the whole budget
CHECKPOINTS = 5
WARM_UP_STEPS, LAST_RATE = 30, 0.05
# A short video is learnt before its time is up.
MOST_STEPS_A_FRAME = 40
SAVE_SECONDS, LOSS_STEPS = 20, 20
# For a model that is trained already: how far its scale may move, and its share of the learning rate.
START_SCALES, START_RATE = (0.75, 1.5), 0.3


def student_config(
    workspace: Workspace, examples: Examples, classes: tuple[str, ...], start: SavedDetector | None
) -> Config:
    """The config of a run, with the scale and anchors that suit the examples."""
    size, boxes = max(map(examples.size, range(len(examples.corrections))), key=min), examples.boxes()
    side = choose_short_side(boxes, size)
    if start:
        side = round(np.clip(side, *np.multiply(START_SCALES, start.short_side)))
    source = "train_dataloader.dataset.source"
    options = {
        "work_dir": str(workspace.folder / "training"),
        "resume": True,
        "model.classes": list(classes),
        "model.short_side": side,
        "train_cfg.max_iters": round(MOST_STEPS_A_FRAME * len(examples.timeline)),
        f"{source}.videos": [dict(path=str(workspace.folder / "training_frames"))],
        f"{source}.window": training_window(side, size),
    }
    config = load_config(
        shipped_config(choose_config(side, size)), options | ({} if start else fit_anchors(boxes * side))
    )
    if start:
        config.model.network = ConfigDict(start.network)
        config.optim_wrapper.optimizer.lr *= START_RATE
        config.load_from = str(workspace.folder / "start.pth")
        meta = {"dataset_meta": {"classes": list(start.classes)}}
        write_checkpoint(Path(config.load_from), {"meta": meta, "state_dict": dict(start.weights)})
    return config


class ClockHook(Hook):
    """Sets the learning rate by how much of the training's time has gone, saves, and calls ``judge`` at even shares."""

    def __init__(self, workspace: Workspace, progress: RunProgress, judge: Callable[[], None]) -> None:
        self.workspace, self.progress, self.judge = workspace, progress, judge
        self._began = workspace.notes.setdefault("training_began", workspace.spent)
        self._saved, self._losses = workspace.spent, deque[float](maxlen=LOSS_STEPS)

    def _share(self, runner: Runner, steps: int) -> float:
        seconds = max(TRAINING_ENDS * self.workspace.seconds - self._began, 1e-6)
        return min(1, max(steps / runner.max_iters, (self.workspace.spent - self._began) / seconds))

    def before_train(self, runner: Runner) -> None:
        self._judged = min(int(self._share(runner, runner.iter) * CHECKPOINTS), CHECKPOINTS - 1)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        decay = LAST_RATE + (1 - LAST_RATE) * (1 + math.cos(math.pi * self._share(runner, runner.iter))) / 2
        for group in runner.optim_wrapper.optimizer.param_groups:
            group["lr"] = (
                group.setdefault("initial_lr", group["lr"]) * decay * min(1, (runner.iter + 1) / WARM_UP_STEPS)
            )

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        notes, steps = self.workspace.notes, runner.iter + 1
        share = self._share(runner, steps)
        self._losses.append(outputs["loss"].item())
        if steps % LOSS_STEPS == 0 or share == 1:
            notes.setdefault("losses", {})[str(steps)] = np.mean(self._losses)
        if (due := int(share * CHECKPOINTS)) > self._judged:
            self.judge()
            self._judged = due
        if share == 1 or self.workspace.spent > self._saved + SAVE_SECONDS:
            (saver,) = (hook for hook in runner.hooks if hasattr(hook, "save_now"))
            saver.save_now(runner)
            self.workspace.save()
            self._saved = self.workspace.spent
        runner.train_loop.stop_training = share == 1
        self.progress.tick()


def train_student(
    config: Config, workspace: Workspace, examples: Examples, candidates: Candidates, progress: RunProgress
) -> None:
    """Train until the budget's share is used, and leave the checkpoints with ``candidates``."""
    classes, side = tuple(config.model.classes), config.model.short_side
    examples.write(TrainingFolder(workspace.folder / "training_frames", classes, side))
    runner, network = build_runner(config), config.model.network.to_dict()
    model: Any = runner.model

    def judge() -> None:
        saved = SavedDetector(network, classes, side, USUAL_ODDS, model.teacher.state_dict())
        candidates.add(runner.iter + 1, saved, TrainedDetector.of(model))

    runner.register_hook(ClockHook(workspace, progress, judge), "LOWEST")
    runner.train()
