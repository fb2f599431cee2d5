"""Hooks that keep a run's last good checkpoint safe."""

from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path


def diverged(runner: Runner, what: str) -> UtopiaError:
    return UtopiaError(
        f"Training stopped at step {runner.iter + 1}: {what} is not finite. Earlier checkpoints in "
        f"{runner.work_dir} are untouched. Lower the learning rate or that loss's weight."
    )


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Stops the run, before anything is saved, when a loss is not finite."""

    priority = "HIGHEST"

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not outputs["loss"].isfinite():
            parts = [name for name, value in outputs.items() if name != "loss" and not value.isfinite()]
            raise diverged(runner, ", ".join(parts) or "loss")


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """Saves, then points ``last_checkpoint`` at the file, and only then deletes old ones. A kill may come anywhere."""

    def __init__(
        self, interval: int, by_epoch: bool = True, max_keep_ckpts: int = -1, save_optimizer: bool = True
    ) -> None:
        # mmengine's hook would take any other key and ignore it.
        super().__init__(interval, by_epoch, save_optimizer, max_keep_ckpts=max_keep_ckpts)

    def save_now(self, runner: Runner) -> None:
        """Call it after a step, whatever the interval."""
        self._save_checkpoint(runner)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        if not is_main_process():
            return
        folder, name = Path(self.out_dir), self.filename_tmpl.format(step)
        saved = [*(each for each in runner.message_hub.get_info("keep_ckpt_ids", []) if each != step), step]
        kept = saved[-self.max_keep_ckpts :] if self.max_keep_ckpts > 0 else saved
        runner.message_hub.update_info("keep_ckpt_ids", kept)
        self.last_ckpt = str(folder / name)
        runner.save_checkpoint(self.out_dir, name, meta=meta, save_optimizer=self.save_optimizer)
        with atomic_path(Path(runner.work_dir) / "last_checkpoint") as partial:
            partial.write_text(self.last_ckpt, encoding="utf-8")
        for old in set(saved) - set(kept):
            (folder / self.filename_tmpl.format(old)).unlink(missing_ok=True)
