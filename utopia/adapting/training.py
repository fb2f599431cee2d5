"""Training the student on the runner of tools/train.py, by the clock."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper
from mmengine.registry import LOOPS, MODELS, OPTIM_WRAPPER_CONSTRUCTORS, OPTIMIZERS
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import Tensor
from torch.utils.data import DataLoader

from utopia.adapting.crops import Crop, Cropper, Example
from utopia.adapting.losses import student_losses
from utopia.adapting.network import StudentNetwork
from utopia.adapting.progress import RunProgress
from utopia.adapting.workspace import Workspace
from utopia.detection.folder import StoredModel, damaged
from utopia.engine.config import load_config, shipped_config
from utopia.engine.runner import build_runner
from utopia.models.weights import load_exactly

WARM_UP_STEPS, LAST_RATE = 30, 0.02
SAVE_SECONDS, LOSS_STEPS = 20, 20
START_RATE = 0.4  # the share of the learning rate for a student that is trained already
GPU_BATCHES = 4


@dataclass
class Lesson:
    """What to train on, and for how long.

    Attributes:
        pools: groups of frames that each get the same share of the crops, however many they hold.
        ends: the second of the run by which training stops, if ``most_steps`` does not come first.
    """

    cropper: Cropper
    pools: dict[str, list[Example]]
    ends: float
    most_steps: int

    def batch(self, step: int, frames: int) -> list[Crop]:
        rng, pools = np.random.default_rng(step), [pool for pool in self.pools.values() if pool]
        crops = []
        for scene in range(frames):
            pool = pools[(step * frames + scene) % len(pools)]
            crops += self.cropper.pair(pool[rng.integers(len(pool))], pools[rng.integers(len(pools))], scene, rng)
        return crops


@MODELS.register_module()
class StudentTraining(BaseModel):
    def __init__(self, classes: int) -> None:
        super().__init__(data_preprocessor=torch.nn.Identity())
        self.network = StudentNetwork(classes)

    def train_step(self, data: Any, optim_wrapper: OptimWrapper) -> dict[str, Tensor]:
        loss, logged = self.parse_losses(self(data))
        optim_wrapper.update_params(loss)
        return logged

    def forward(self, crops: list[Crop]) -> dict[str, Tensor]:  # type: ignore[override]
        images = torch.from_numpy(np.stack([crop.image for crop in crops])).to(self.network.mean.device)
        return student_losses(self.network(images), crops)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
@dataclass
class BackboneShare:
    """Gives the backbone a share of the learning rate. mmengine's own makes a group of each tensor, which is slow."""

    optim_wrapper_cfg: Mapping[str, Any]
    paramwise_cfg: Mapping[str, float]

    def __call__(self, model: StudentTraining) -> OptimWrapper:
        options = dict(self.optim_wrapper_cfg)
        optimizer, backbone = options.pop("optimizer"), dict.fromkeys(model.network.backbone.parameters())
        groups = [
            {"params": list(backbone), "lr": optimizer["lr"] * self.paramwise_cfg["share"]},
            {"params": [each for each in model.parameters() if each not in backbone]},
        ]
        return OptimWrapper(OPTIMIZERS.build({**optimizer, "params": groups}), **options)


@LOOPS.register_module()
class ClockLoop(IterBasedTrainLoop):
    """Follows its ``lesson``. The learning rate falls with the share of the time or the steps that has gone."""

    lesson: Lesson
    workspace: Workspace
    progress: RunProgress

    def __init__(self, runner: Runner, dataloader: Mapping[str, int], max_iters: int) -> None:
        super().__init__(runner, DataLoader(torch.utils.data.TensorDataset(torch.zeros(1))), max_iters)
        self.frames = dataloader["batch_size"]

    def run(self) -> torch.nn.Module:
        runner, workspace, lesson = self.runner, self.workspace, self.lesson
        began, saved = workspace.notes.setdefault("training_began", workspace.spent), workspace.spent
        self._losses = deque[float](maxlen=LOSS_STEPS)

        def share() -> float:
            return max(self.iter / self.max_iters, (workspace.spent - began) / max(lesson.ends - began, 1e-6))

        runner.call_hook("before_train")
        (saver,) = (hook for hook in runner.hooks if hasattr(hook, "save_now"))
        while (gone := share()) < 1 or not self.iter:
            self._step(min(gone, 1))
            if share() >= 1 or workspace.spent > saved + SAVE_SECONDS:
                saver.save_now(runner)
                workspace.save()
                saved = workspace.spent
            self._iter += 1
            self.progress.tick()
        workspace.notes["steps"] = self.iter
        return runner.model

    def _step(self, gone: float) -> None:
        runner = self.runner
        rate = (LAST_RATE + (1 - LAST_RATE) * (1 + math.cos(math.pi * gone)) / 2) * min(
            1, (self.iter + 1) / WARM_UP_STEPS
        )
        for group in runner.optim_wrapper.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * rate
        outputs = runner.model.train_step(self.lesson.batch(self.iter, self.frames), runner.optim_wrapper)
        runner.call_hook("after_train_iter", batch_idx=self.iter, outputs=outputs)
        self._losses.append(outputs["loss"].item())
        if (self.iter + 1) % LOSS_STEPS == 0:
            self.workspace.notes.setdefault("losses", {})[str(self.iter + 1)] = np.mean(self._losses)


def first_network(classes: tuple[str, ...], start: StoredModel | None) -> StudentNetwork:
    """The student of the model ``start``, whose classes carry over by name, or else a new one."""
    torch.manual_seed(0)
    network = StudentNetwork(len(classes))
    if start is None:
        network.load_backbone()
        return network
    try:
        weights = safetensors.torch.load(start.student.weights)
    except safetensors.SafetensorError as error:
        raise damaged(start.origin, error) from None
    load_exactly(StudentNetwork(len(start.classes)), weights, start.origin)
    for key, fresh in network.centres.state_dict(prefix="centres.").items():
        earlier = dict(zip(start.classes, weights[key], strict=True))
        weights[key] = torch.stack([earlier.get(name, row) for name, row in zip(classes, fresh, strict=True)])
    network.load_state_dict(weights, strict=False)
    return network


def train_student(
    network: StudentNetwork,
    is_trained: bool,
    lesson: Lesson,
    device: torch.device,
    workspace: Workspace,
    progress: RunProgress,
) -> StudentNetwork:
    """The network after the lesson. An interrupted run goes on from its last checkpoint."""
    options = {
        "work_dir": str(workspace.folder / "training"),
        "resume": True,
        "model.classes": network.centres.out_channels,
        "train_cfg.max_iters": lesson.most_steps,
    }
    config = load_config(shipped_config("_base_/own_video.py"), options)
    config.optim_wrapper.optimizer.lr *= START_RATE if is_trained else 1
    config.train_dataloader.batch_size *= 1 if device.type == "cpu" else GPU_BATCHES
    runner: Any = build_runner(config)
    try:
        runner.model.network = network.to(device).train()
        runner.model.init_weights = lambda: None
        loop = runner.train_loop
        loop.lesson, loop.workspace, loop.progress = lesson, workspace, progress
        runner.train()
    finally:
        # Windows cannot remove a folder that holds an open file.
        for handler in list(runner.logger.handlers):
            runner.logger.removeHandler(handler)
            handler.close()
    return network.eval()
