import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import torchvision
from safetensors.torch import save_file

from utopia.engine.runner import build_runner, load_config

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Toy:
    """The toy scenario, cut down to a few frames and steps."""

    data_root: Path
    root: Path = ROOT

    def options(self, **changes):
        small = {
            "data_root": str(self.data_root),
            "log_level": "WARNING",
            "model.network.precision": "float32",
            "train_cfg.max_iters": 4,
            "train_dataloader.dataset.source.videos.0.count": 2,
            "train_dataloader.dataset.target.videos.0.count": 1,
            "train_dataloader.dataset.target.videos.0.frames": 12,
            "test_dataloader.videos.0.count": 1,
            "test_dataloader.videos.0.frames": 8,
            # A briefly trained model may find nothing at night, depending on how the machine rounds.
            "train_dataloader.dataset.target.videos.0.look": "day",
            "test_dataloader.videos.0.look": "day",
            # Low enough for a barely trained model to have pseudo-labels and tracks.
            "model.labeller.score_threshold": 0.2,
            "test_cfg.tracker.start_score": 0.3,
            "test_cfg.tracker.keep_score": 0.2,
        }
        return small | {key.replace("__", "."): value for key, value in changes.items()}

    def runner(self, arm, work_dir, **changes):
        config = arm if isinstance(arm, Path) else ROOT / f"configs/toy/{arm}.py"
        return build_runner(load_config(config, self.options(work_dir=str(work_dir), **changes)))

    def start(self, script, *arguments, env=None, **changes):
        """Start a script of tools/ as a user would."""
        options = [f"{key}={value}" for key, value in self.options(**changes).items()]
        program = sys.executable if script.endswith(".py") else "bash"
        return subprocess.Popen(
            [program, ROOT / "tools" / script, *map(str, arguments), "--cfg-options", *options],
            cwd=ROOT,
            env=os.environ
            | {"PYTHON": sys.executable, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
            | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    @staticmethod
    def finish(process, status=0):
        output = process.communicate(timeout=600)[0]
        assert process.returncode == status, output
        return output


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return Toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def trained(toy, tmp_path_factory):
    """The work folder of a run that has just learnt to detect by day. What it finds differs between machines."""
    folder = tmp_path_factory.mktemp("trained")
    toy.runner("aug", folder, train_cfg__max_iters=200).train()
    return folder


@pytest.fixture
def random_backbone(tmp_path_factory, monkeypatch):
    """In place of the ResNet-18 that would be downloaded."""
    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    save_file(torchvision.models.resnet18(zero_init_residual=True).state_dict(), file)
    monkeypatch.setattr("utopia.models.backbone.hf_hub_download", lambda *_: file)
    monkeypatch.setattr("utopia.adapting.sizing.LARGE_BACKBONE_PIXELS", 0)


@pytest.fixture
def one_thread():
    """Sums depend on the number of threads, and the scripts are started with one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
