"""Validation during training: the test loop on other videos, with its scores handed to the hooks."""

from pathlib import Path
from typing import Any

from mmengine.dist import broadcast_object_list
from mmengine.runner import BaseLoop, Runner

from utopia.errors import UtopiaError


class Validation(BaseLoop):
    """Runs a test loop, whose files go to ``val/`` in the work folder."""

    def __init__(self, runner: Runner, test_loop: Any) -> None:
        if test_loop.format_only:
            raise UtopiaError("Validation needs scores, and val_evaluator.format_only is set. Remove it.")
        for sequence in test_loop.sequences:
            sequence.labels()  # a missing or broken file should show before the training
        test_loop.folder = Path(runner.work_dir, "val")
        # mmengine's logger asks for the loader's length.
        super().__init__(runner, test_loop.sequences)
        self.test_loop = test_loop

    def run(self) -> dict[str, float]:
        """The combined scores, on every rank."""
        self.runner.call_hook("before_val")
        self.runner.call_hook("before_val_epoch")
        scores = [self.test_loop.run().get("combined")]
        broadcast_object_list(scores)
        self.runner.call_hook("after_val_epoch", metrics=scores[0])
        self.runner.call_hook("after_val")
        return scores[0]
