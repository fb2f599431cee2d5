"""The demo: train on generated daytime video, adapt to the night with no labels, and compare."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich.progress import Progress

from utopia.engine.config import load_config, shipped_config
from utopia.engine.runner import UtopiaRunner, build_runner
from utopia.formats.panels import panel
from utopia.formats.sequences import Sequence
from utopia.formats.tables import read_results
from utopia.formats.video import VideoWriter


class _ProgressHook(Hook):
    def __init__(self, progress: Progress, description: str) -> None:
        self.progress, self.task = progress, progress.add_task(description)

    def before_train(self, runner: Runner) -> None:
        self.progress.update(self.task, total=runner.max_iters - runner.iter)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.progress.advance(self.task)


def write_side_by_side(path: Path, sequences: list[Sequence], results: dict[str, Path]) -> None:
    """One panel for each caption in ``results``, drawn from its folder of ``<sequence>.txt``."""
    with VideoWriter(path, sequences[0].fps) as video:
        for sequence in sequences:
            tracks = {caption: read_results(folder / f"{sequence.name}.txt") for caption, folder in results.items()}
            for number, image in sequence.frames():
                video.write(np.hstack([panel(image, rows.at(number), caption) for caption, rows in tracks.items()]))


def run_demo(out: Path, seed: int, steps: int | None = None) -> dict[str, dict[str, Any]]:
    """Returns the scores "before" and "after", and writes ``demo.mp4``. Both models get the same number of steps."""
    shared: dict[str, Any] = {"data_root": str(out / "data"), "randomness.seed": seed, "log_level": "ERROR"}
    if steps:
        shared["train_cfg.max_iters"] = steps

    with Progress() as progress:

        def train(arm: str, folder: str, description: str, options: dict[str, Any]) -> UtopiaRunner:
            config = load_config(shipped_config(f"toy/{arm}.py"), shared | {"work_dir": str(out / folder)} | options)
            runner = build_runner(config)
            runner.register_hook(_ProgressHook(progress, description))
            runner.train()
            return runner

        # The burn-in is the same in both arms, so it is run once.
        train("aug", "burn_in", "Training on labelled day video", {"train_cfg.burn_in_only": True})
        onwards = {"resume": str(out / "burn_in")}
        before = train("aug", "before", "Training on, without adapting", onwards)
        after = train("oca_opa", "after", "Adapting to unlabelled night video", onwards)
    scores = {"before": before.test(), "after": after.test()}
    panels = {"before: day labels only": out / "before/results", "after: adapted, no labels": out / "after/results"}
    write_side_by_side(out / "demo.mp4", after.test_loop.sequences, panels)
    return scores
