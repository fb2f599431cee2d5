import json
import socket
import sys
from unittest.mock import Mock

import pytest
import torch

from utopia.datasets.pairs import Draw
from utopia.errors import UtopiaError
from utopia.models.checkpoints import read_checkpoint

CONFIG = "configs/toy/oca_opa.py"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def student(folder):
    weights = read_checkpoint(folder)["state_dict"]
    return torch.cat([value.flatten() for key, value in weights.items() if not key.startswith("teacher.")])


def threshold_that_leaves_one_sample_unlabelled(runner):
    runner.load_or_resume()
    samples = [runner.train_dataloader.dataset[Draw(0, position, True)] for position in range(2)]
    model = runner.model
    views = [[view for frame in sample.target for view in frame.teacher_views] for sample in samples]
    found = [model.teacher.detect(model.teacher(torch.stack([view.image for view in each]))) for each in views]
    for threshold in (1 - torch.logspace(-6, 0, 3000, dtype=torch.float64)).tolist():
        labeller = type(model.labeller)(score_threshold=threshold)
        labelled = [
            any(len(labeller(rows[at : at + 2], each[at : at + 2]).boxes) for at in (0, 2))
            for rows, each in zip(found, views, strict=True)
        ]
        if any(labelled):
            assert not all(labelled)
            return threshold


def test_two_nodes_take_the_step_of_one_process_with_the_joined_batch(toy, trained, tmp_path, one_thread):
    # One step of plain SGD, so that the change in the weights is the gradient. The samplers take every proposal.
    config = tmp_path / "sgd.py"
    config.write_text(
        f"_base_ = {str(toy.root / CONFIG)!r}\n"
        "optim_wrapper = dict(_delete_=True, type='OptimWrapper', optimizer=dict(type='SGD', lr=1.0))\n"
        "param_scheduler = []\n"
        "everything = dict(sampler=dict(num=10000, neg_pos_ub=-1))\n"
        "model = dict(network=dict(detector=dict(train_cfg=dict(rpn=everything, rcnn=everything)),"
        " track_head=dict(train_cfg=everything)))\n"
    )
    changes = dict(load_from=str(trained), train_cfg__burn_in=0, train_cfg__max_iters=1)
    threshold = threshold_that_leaves_one_sample_unlabelled(toy.runner("oca_opa", tmp_path, **changes))
    changes["model__labeller__score_threshold"] = threshold
    cluster = {"NNODES": "2", "MASTER_ADDR": "127.0.0.1", "PORT": free_port()}
    nodes = [
        toy.start("dist_train.sh", config, 1, "--work-dir", tmp_path / "two", env=cluster | {"NODE_RANK": n}, **changes)
        for n in "01"
    ]
    toy.runner(config, tmp_path / "joined", train_dataloader__batch_size=2, **changes).train()
    in_turn = changes | dict(train_cfg__max_iters=2, optim_wrapper__accumulative_counts=2)
    toy.runner(config, tmp_path / "accumulated", **in_turn).train()
    for node in nodes:
        toy.finish(node)
    two, joined, accumulated = (
        student(trained) - student(tmp_path / name) for name in ("two", "joined", "accumulated")
    )
    torch.testing.assert_close(two, accumulated, atol=1e-5, rtol=1e-4)
    # A joined batch differs only in dividing by its own count of samples, where ranks divide by theirs.
    assert (two - joined).norm() < 0.05 * joined.norm()


@pytest.fixture
def fake_srun(tmp_path):
    """Stands in for Slurm: starts the command once for each task, with Slurm's variables."""
    script = tmp_path / "bin/srun"
    script.parent.mkdir()
    script.write_text(f"""#!{sys.executable}
import os, subprocess, sys
start = next(index for index, word in enumerate(sys.argv) if index and not word.startswith("--"))
tasks = dict(word.split("=") for word in sys.argv[1:start])["--ntasks"]
jobs = [
    subprocess.Popen(sys.argv[start:], env=os.environ | dict(SLURM_PROCID=str(rank), SLURM_NTASKS=tasks))
    for rank in range(int(tasks))
]
sys.exit(any([job.wait() for job in jobs]))
""")
    script.chmod(0o755)
    return script.parent


@pytest.mark.parametrize(("launcher", "videos"), [("torchrun", 1), ("slurm", 3)])
def test_two_ranks_give_the_results_of_one_process(toy, trained, tmp_path, fake_srun, one_thread, launcher, videos):
    changes = {"test_dataloader.videos.0.count": videos, "log_level": "INFO"}
    expected = toy.runner("oca_opa", tmp_path / "one", load_from=str(trained), **changes).test()
    port, out = free_port(), ("--work-dir", tmp_path / "two")
    if launcher == "torchrun":
        process = toy.start("dist_test.sh", CONFIG, trained, 2, *out, env={"PORT": port}, **changes)
    else:
        job = {"PATH": f"{fake_srun}:/usr/bin:/bin", "GPUS": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        process = toy.start("slurm_test.sh", "partition", "job", CONFIG, trained, *out, env=job, **changes)
    printed = toy.finish(process)
    assert f"{expected['combined']['HOTA']:.3f}" in printed
    assert expected["combined"]["TP"] > 0
    assert json.loads((tmp_path / "two/scores.json").read_text()) == expected
    results = sorted((tmp_path / "one/results").iterdir())
    assert len(results) == videos
    assert all(each.read_text() == (tmp_path / "two/results" / each.name).read_text() for each in results)


@pytest.mark.parametrize(
    ("complaint", "gpus", "visible", "stops"),
    [
        ("The NVIDIA driver on your system is too old (found version 12020). Please update", 0, None, True),
        ("Unexpected error from cudaGetDeviceCount(). Error 803", 8, "0,1", True),
        ("The NVIDIA driver on your system is too old (found version 12020). Please update", 0, "", False),
        ("Found no NVIDIA driver on your system. Please check", 0, None, False),
    ],
)
def test_a_launch_on_gpus_that_torch_cannot_use_stops(toy, tmp_path, monkeypatch, complaint, gpus, visible, stops):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError(complaint)))
    monkeypatch.setattr(torch.distributed, "init_process_group", Mock(side_effect=InterruptedError("on CPUs")))
    with pytest.raises(UtopiaError if stops else InterruptedError, match=complaint[:30] if stops else "on CPUs"):
        toy.runner("aug", tmp_path, launcher="pytorch")
