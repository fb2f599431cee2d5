import json

import pytest
import torch
from mmengine.hooks import Hook

from utopia.models.checkpoints import read_checkpoint


class Scores(Hook):
    """Keeps each validation's scores. It puts those ``given`` for a step in their place, before any is compared."""

    priority = "HIGHEST"

    def __init__(self, given=None):
        self.given, self.seen = given or {}, {}

    def after_val_epoch(self, runner, metrics):
        metrics.update(self.given.get(runner.iter, {}))
        self.seen[runner.iter] = dict(metrics)


def validated(toy, folder, hook, **changes):
    videos = [dict(type="ToyVideos", path="{data_root}", look="day", frames=8, first_seed=400, count=1)]
    runner = toy.runner("aug", folder, val_dataloader__videos=videos, **changes)
    runner.register_hook(hook)
    runner.train()
    return runner


def test_validation_gives_the_tests_scores_and_leaves_the_training_as_it_was(toy, trained, tmp_path):
    hook, changes = Scores(), dict(load_from=str(trained), train_cfg__max_iters=5)
    best = dict(val_cfg__type="ValLoop", train_cfg__val_interval=2, default_hooks__checkpoint__save_best="auto")
    validated(toy, tmp_path / "with", hook, **changes, **best)
    toy.runner("aug", tmp_path / "without", **changes).train()
    weights = [read_checkpoint(tmp_path / name)["state_dict"] for name in ("with", "without")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert list(hook.seen) == [2, 4, 5]
    assert (tmp_path / "with/val/scores.json").exists() and not (tmp_path / "with/results").exists()

    (kept,), step = tmp_path.glob("with/best_*"), max(hook.seen, key=lambda step: hook.seen[step]["HOTA"])
    assert kept.name == f"best_HOTA_iter_{step}.pth" and hook.seen[step]["HOTA"] > 0
    assert toy.runner("aug", tmp_path / "test", load_from=str(kept)).test()["combined"] == hook.seen[step]


def test_the_best_checkpoints_outlast_a_resumed_run_but_not_a_new_one(toy, tmp_path):
    given = {step: {"MOTA": mota, "IDSW": switches} for step, mota, switches in [(1, 5, 9), (2, 8, 7), (3, 6, 3)]}
    changes = dict(train_cfg__val_interval=1, default_hooks__checkpoint__save_best=["MOTA", "IDSW"])
    validated(toy, tmp_path, Scores(given), train_cfg__max_iters=2, **changes)
    validated(toy, tmp_path, Scores(given), train_cfg__max_iters=3, resume=True, **changes)
    assert {path.name for path in tmp_path.glob("best_*")} == {"best_MOTA_iter_2.pth", "best_IDSW_iter_3.pth"}
    validated(toy, tmp_path, Scores(given), train_cfg__max_iters=1, **changes)
    assert json.loads((tmp_path / "best.json").read_text())["MOTA"] == {"score": 5, "file": "best_MOTA_iter_1.pth"}


def test_a_run_in_epochs_validates_by_epochs_and_mmengines_hook_can_stop_it(toy, tmp_path):
    stopping = [dict(type="EarlyStoppingHook", monitor="HOTA", rule="greater", patience=1, min_delta=100)]
    changes = dict(train_cfg__max_iters=None, train_cfg__max_epochs=9, custom_hooks=stopping)
    hook = Scores()
    runner = validated(toy, tmp_path, hook, train_dataloader__dataset__target__videos__0__frames=3, **changes)
    assert list(hook.seen) == [3, 6]
    assert runner.iter == 6


@pytest.mark.parametrize("name", ["ByteTracker", "OCSORTTracker", "SORTTracker"])
def test_mmdets_trackers_can_be_named_in_a_config(toy, trained, tmp_path, name):
    sure = {"SORTTracker": {"obj_score_thr": 0.3}}.get(name, {"init_track_thr": 0.3})
    tracker = dict(_delete_=True, type=name, **sure)
    scores = toy.runner("aug", tmp_path, load_from=str(trained), test_cfg__tracker=tracker).test()
    assert scores["combined"]["TP"] > 0
