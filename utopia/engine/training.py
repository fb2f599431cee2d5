"""The training loop. A step's samples and random numbers follow from the seed and the step's number."""

import math
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATASETS, HOOKS, LOOPS
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop, Runner, set_random_seed
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from utopia.datasets.pairs import Draw
from utopia.engine.internals import internal
from utopia.engine.runner import bare_model
from utopia.errors import UtopiaError


class StepBatches:
    """This rank's share of each step's samples. Its length is the number of steps in an epoch."""

    def __init__(self, samples_per_epoch: int, batch_size: int, rank: int, ranks: int) -> None:
        self.batch_size, self.rank, self.ranks = batch_size, rank, ranks
        self.steps_per_epoch = math.ceil(samples_per_epoch / (batch_size * ranks))
        self.seed, self.steps, self.burn_in_steps = 0, range(0), 0

    def __len__(self) -> int:
        return self.steps_per_epoch

    def first_position(self, step: int) -> int:
        return (step * self.ranks + self.rank) * self.batch_size

    def __iter__(self) -> Iterator[list[Draw]]:
        for step in self.steps:
            first = self.first_position(step)
            yield [Draw(self.seed, first + offset, step >= self.burn_in_steps) for offset in range(self.batch_size)]


@LOOPS.register_module()
class AdaptationLoop(IterBasedTrainLoop):
    """Trains on the source alone, then on both domains. A resumed run starts at its step with no data to skip.

    Args:
        dataloader: ``dataset``, ``batch_size`` (pairs from each domain, on each rank), and DataLoader's options.
        max_iters, max_epochs: the length of the run, in steps or in passes over the target's frames. Give one.
        burn_in: the share of the steps that comes before the target is used.
        burn_in_only: stop there. Arms that share a burn-in can all resume from that one checkpoint.
        val_begin, val_interval: when to validate, in the unit of the run's length; by default every 1,000 steps or
            every epoch. The last step is validated too.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        max_iters: int | None = None,
        max_epochs: int | None = None,
        burn_in: float = 0.0,
        burn_in_only: bool = False,
        val_begin: int = 1,
        val_interval: int | None = None,
    ) -> None:
        if not 0 <= burn_in <= 1:
            raise UtopiaError(f"train_cfg.burn_in is {burn_in}; give a share of the steps, from 0 to 1.")
        if (max_iters is None) == (max_epochs is None):
            raise UtopiaError("Give one of train_cfg.max_iters and train_cfg.max_epochs, and set the other to None.")
        options, model = dict(dataloader), bare_model(runner)
        batch_size = options.pop("batch_size")
        if min(batch_size, max_iters or max_epochs or 0) < 1:
            raise UtopiaError("The batch size and the length of the run must each be 1 or more.")
        dataset = DATASETS.build(options.pop("dataset"), default_args={"classes": model.classes})
        if model.weights.use_target == (dataset.target_mode == "unused"):
            raise UtopiaError(
                f"target_mode is '{dataset.target_mode}', which does not fit model.loss_weights. "
                "Turn on both the target and a target loss, or neither."
            )
        if dataset.key_views < (2 if model.weights.agreement else 1):
            raise UtopiaError("key_views must be 1 or more, and 2 for the agreement loss.")
        self.batches = StepBatches(len(dataset), batch_size, runner.rank, runner.world_size)
        loader = DataLoader(dataset, batch_sampler=self.batches, collate_fn=list, **options)
        if val_interval is not None and val_interval < 1:
            raise UtopiaError(f"train_cfg.val_interval is {val_interval}; give 1 or more.")
        unit, interval = (len(self.batches), val_interval or 1) if max_epochs else (1, val_interval or 1000)
        super().__init__(runner, loader, (max_epochs or max_iters or 0) * unit, val_begin * unit, interval * unit)
        del self.dataloader_iterator  # mmengine's own, whose workers would idle through the run and outlive it
        self.batches.burn_in_steps = round(burn_in * self.max_iters)
        self.burn_in_only = burn_in_only

    def _loaded(self) -> Iterator[Any]:
        try:
            yield from self.dataloader
        except UtopiaError as error:
            # The traceback holds the loader's iterator in a cycle, which would keep the workers running.
            traceback.clear_frames(error.__traceback__)
            # An error from a worker comes with that worker's traceback in its message.
            raise UtopiaError(str(error).rpartition("UtopiaError: ")[2].strip()) from None

    def run(self) -> torch.nn.Module:
        if self.burn_in_only:
            # Not sooner, because the schedulers are built for the whole run.
            internal(self, "_max_iters", self.batches.burn_in_steps)
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        self.batches.seed, self.batches.steps = self.runner.seed, range(self.iter, self.max_iters)
        self.runner.model.train()
        for batch in self._loaded():
            # mmdet's samplers use the global generators.
            first_sample = self.batches.first_position(self.iter)
            set_random_seed(int(np.random.SeedSequence([self.runner.seed, first_sample]).generate_state(1)[0]))
            self.run_iter(batch)
            is_due = self.iter % self.val_interval == 0 or self.iter == self.max_iters
            if self.runner.val_loop is not None and self.iter >= self.val_begin and is_due:
                self.runner.val_loop.run()
                self.runner.model.train()
            if self.stop_training:
                break
        self.runner.call_hook("after_train_epoch")
        self.runner.call_hook("after_train")
        return self.runner.model


@HOOKS.register_module()
class AverageTeacherHook(Hook):
    """Moves the teacher towards the student by ``momentum`` after each update.

    Early on it moves faster, so that a short run's teacher does not hold on to the random start.
    """

    def __init__(self, momentum: float) -> None:
        self.momentum = momentum

    @torch.no_grad()
    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not runner.optim_wrapper.should_update():
            return
        model = bare_model(runner)
        share = max(self.momentum, 9 / (runner.iter + 10))
        get_ema_multi_avg_fn(1 - share)([*model.teacher.parameters()], [*model.student.parameters()], None)
        for averaged, current in zip(model.teacher.buffers(), model.student.buffers(), strict=True):
            averaged.copy_(current)
