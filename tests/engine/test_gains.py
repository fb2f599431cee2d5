"""The method's two halves must each pay, on generated video that the run does not train on."""

from itertools import pairwise

import numpy as np
import torch

from utopia.datasets.toy import toy_video
from utopia.engine.config import load_config
from utopia.engine.runner import build_runner

BURN_IN, STEPS = 600, 750


@torch.no_grad()
def confusions(network):
    """The share of the labelled objects at night that embed more like another than like themselves, 4 frames on."""
    wrong = []
    for seed in range(400, 412):
        images, labels = toy_video("night", seed, 25)
        boxes = [torch.tensor(labels.at(number).boxes).float() for number in range(1, 26, 4)]
        embeddings = network.embed(network(torch.from_numpy(np.stack(images[::4]))), boxes)
        wrong += [(before @ after.T).argmax(dim=1) != torch.arange(7) for before, after in pairwise(embeddings)]
    return torch.cat(wrong).float().mean().item()


def test_oca_finds_more_at_night_and_opa_tells_it_apart_better(toy, tmp_path, one_thread):
    def run(arm, name, options):
        shared = {
            "data_root": str(toy.data_root),
            "work_dir": str(tmp_path / name),
            "log_level": "ERROR",
            "model.network.precision": "float32",
            "train_cfg.max_iters": STEPS,
            "train_cfg.burn_in": BURN_IN / STEPS,
            "test_dataloader.videos.0.frames": 15,
        }
        runner = build_runner(load_config(toy.root / f"configs/toy_fcos/{arm}.py", shared | options))
        runner.train()
        return runner

    run("aug", "burn_in", {"train_cfg.burn_in_only": True})
    onwards = {"resume": str(tmp_path / "burn_in")}
    control, oca = run("aug", "control", onwards), run("oca", "oca", onwards)
    # So short a run has too few pseudo-labels to pair. OPA gets the labelled boxes, and the detector none of them.
    opa = run("sup_opa", "opa", onwards | {"model.loss_weights.target_detection": 0})
    assert oca.test()["combined"]["AP50"] > control.test()["combined"]["AP50"] + 8
    assert confusions(opa.model.teacher) < 0.8 * confusions(control.model.teacher)
