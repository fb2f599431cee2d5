"""Train and score a scenario's arms, skipping what is finished and sharing their burn-in."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import broadcast_object_list, is_main_process

from utopia.engine.config import load_config
from utopia.engine.runner import build_runner
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path

PAPER_ARMS = ("source", "aug", "oca", "oca_opa", "sup", "sup_opa")
# An adapted arm, between controls that have all of it but the pseudo-labels: one no target, and one its labels.
CONTROLLED = (("aug", "oca_opa", "sup_opa"), ("recommended_source", "recommended", "recommended_sup"))
ARMS = (*PAPER_ARMS, *CONTROLLED[1])
ALL_VIEWS = [[{"type": name} for name in ("ColourView", "CutMixView", "NoiseView", "AffineView")]]
# Runs that are an arm with some keys changed: Table 1's full set of views, and Figure 7's baseline.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "all_views": ("oca_opa", {"train_dataloader.dataset.views": ALL_VIEWS}),
    "entropy": ("aug", {"train_dataloader.dataset.target_mode": "unlabelled", "model.loss_weights.target_entropy": 1}),
}
RUNS = (*ARMS, *VARIANTS)


def _digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def _training_settings(config: Config) -> dict[str, Any]:
    """All that decides a run's weights."""
    plain = config.to_dict()
    keys = ("model", "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "auto_scale_lr", "load_from")
    return {key: plain.get(key) for key in (*keys, "randomness")} | {"teacher": plain["default_hooks"].get("teacher")}


def _burn_in_settings(config: Config) -> dict[str, Any]:
    """The part of those that acts before the target is used."""
    settings = _training_settings(config)
    model, dataset = settings["model"], settings["train_dataloader"]["dataset"]
    model.update(loss_weights=model["loss_weights"].get("multi_positive"))
    model.update(labeller=None, negatives=None, target_pastes=None, short_side=None)
    model["network"].update(refinements=None)
    if not model.pop("paste_in_burn_in", True):
        model.pop("source_pastes", None)
    dataset.update(target_mode=None, teacher_views=None)
    if settings["train_cfg"].get("max_iters"):
        # Otherwise the target's length sets the schedule.
        dataset["target"] = None
    return settings


def _as_rank_zero_sees(value: Any) -> Any:
    shared = [value]
    broadcast_object_list(shared)
    return shared[0]


@dataclass(frozen=True)
class Study:
    """A scenario's runs, each in ``<work_dir>/<scenario>/seed<N>/<run>``.

    Attributes:
        scenario: a folder with a config for each arm.
        options: config keys to change in every run.
    """

    scenario: Path
    work_dir: Path
    options: Mapping[str, Any]

    @property
    def folder(self) -> Path:
        return self.work_dir / self.scenario.resolve().name

    @property
    def runs(self) -> list[str]:
        """All but the arms that this scenario has no file for. Without ``aug`` nothing can be reported."""
        files = {run: self.scenario / f"{VARIANTS.get(run, (run,))[0]}.py" for run in RUNS}
        return [run for run, file in files.items() if run == "aug" or file.exists()]

    def run_folder(self, run: str, seed: int) -> Path:
        return self.folder / f"seed{seed}" / run

    def config(self, run: str, seed: int) -> Config:
        arm, changes = VARIANTS.get(run, (run, {}))
        place = {"randomness.seed": seed, "work_dir": str(self.run_folder(run, seed)), "resume": True}
        return load_config(self.scenario / f"{arm}.py", {**self.options, **changes, **place})

    def scores(self, run: str, seed: int) -> dict[str, float] | None:
        """The combined scores of a finished run."""
        path = self.run_folder(run, seed) / "scores.json"
        return json.loads(path.read_text(encoding="utf-8"))["combined"] if path.exists() else None

    def finish(self, run: str, seed: int) -> None:
        config = self.config(run, seed)
        self._claim(config)
        if _as_rank_zero_sees(self.scores(run, seed)):
            return
        if config.train_cfg.get("burn_in") and not Path(config.work_dir, "last_checkpoint").exists():
            burn_in = self.config(run, seed)
            burn_in.work_dir = config.resume = str(self.work_dir / "burn_in" / _digest(_burn_in_settings(config)))
            burn_in.train_cfg.burn_in_only = True
            build_runner(burn_in).train()
        runner = build_runner(config)
        runner.train()
        runner.test()

    @staticmethod
    def _claim(config: Config) -> None:
        """Never pass off a run with other settings as this one."""
        tested = [config.to_dict()[key] for key in ("test_cfg", "test_dataloader", "test_evaluator")]
        digest, path = _digest([_training_settings(config), tested]), Path(config.work_dir, "settings_digest")
        if path.exists() and path.read_text(encoding="utf-8") != digest:
            raise UtopiaError(f"{path.parent} holds a run with other settings. Delete it, or give another --work-dir.")
        if is_main_process():
            with atomic_path(path) as partial:
                partial.write_text(digest, encoding="utf-8")
