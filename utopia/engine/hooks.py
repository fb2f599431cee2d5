"""Hooks that keep a run's last good checkpoint safe."""

import json
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from utopia.engine.internals import internal
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path

BEST_FILE = "best.json"
MORE_IS_BETTER = (
    *("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "MODA", "IDF1", "IDP", "IDR"),
    *("Recall", "Precision", "AP50", "mAP", "MT", "TP"),
)
LESS_IS_BETTER = ("IDSW", "Frag", "FP", "FN", "ML")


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
    """Saves, then points ``last_checkpoint`` at the file, and only then deletes old ones. A kill may come anywhere.

    ``save_best`` names one or more of the validation's scores, or is "auto" for HOTA. Each one's best checkpoint is
    kept, and ``best.json`` lists them. ``rule`` is "greater" or "less"; by default it follows from the score's name.
    """

    def __init__(
        self,
        interval: int,
        by_epoch: bool = True,
        max_keep_ckpts: int = -1,
        save_optimizer: bool = True,
        save_best: str | list[str] | None = None,
        rule: str | list[str] | None = None,
    ) -> None:
        names = [save_best] if isinstance(save_best, str) else list(save_best or ())
        names = ["HOTA" if name == "auto" else name for name in names]
        if unknown := [name for name in names if name not in (*MORE_IS_BETTER, *LESS_IS_BETTER)]:
            raise UtopiaError(f"save_best is '{unknown[0]}'; choose from {', '.join(MORE_IS_BETTER + LESS_IS_BETTER)}.")
        rule = rule or ["less" if name in LESS_IS_BETTER else "greater" for name in names] or None
        for overridden in ("_save_best_checkpoint", "_save_checkpoint_with_step"):
            internal(CheckpointHook, overridden)
        # mmengine's hook would take any other key and ignore it.
        super().__init__(
            interval, by_epoch, save_optimizer, max_keep_ckpts=max_keep_ckpts, save_best=names or None, rule=rule
        )

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if self.save_best and runner.val_loop is None:
            raise UtopiaError("save_best needs scores to compare. Give val_dataloader.videos.")
        if runner.iter == 0 and is_main_process():
            Path(self.out_dir, BEST_FILE).unlink(missing_ok=True)  # an earlier run's

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, float]) -> None:
        """mmengine's deletes the old best first, and keeps the scores where a resumed run of ours would lose them."""
        if not self.save_best or not is_main_process():
            return
        record = Path(self.out_dir, BEST_FILE)
        best = json.loads(record.read_bytes()) if record.exists() else {}
        for name in self.key_indicators:
            old, new = best.get(name), {"score": metrics[name], "file": f"best_{name}_iter_{runner.iter}.pth"}
            if old and not self.is_better_than[name](new["score"], old["score"]):
                continue
            runner.save_checkpoint(self.out_dir, new["file"], save_optimizer=False)
            best[name] = new
            with atomic_path(record) as partial:
                partial.write_text(json.dumps(best, indent=1), encoding="utf-8")
            if old and old["file"] != new["file"]:
                record.with_name(old["file"]).unlink(missing_ok=True)
            runner.logger.info(f"The best {name} so far, {new['score']:.3f}, is saved as {new['file']}")

    def save_now(self, runner: Runner) -> None:
        """Call it after a step, whatever the interval."""
        internal(self, "_save_checkpoint")(runner)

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
