"""Fixtures for all packages. Those that need torch import it themselves, so that other tests start quickly."""

import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
from filelock import FileLock

from utopia.formats.atomic import atomic_path
from utopia.formats.sequences import write_sequence
from utopia.formats.tables import write_results
from utopia.rows import Rows

ROOT = Path(__file__).resolve().parents[1]
SAMPLE_ARCHIVE = ROOT.parent / "shared/data/annotations.tar.xz"


@pytest.fixture(scope="session")
def sample_data(pytestconfig: pytest.Config) -> Path:
    """Real labels, detections, camera motion and reference results, with no frames. Do not write into it."""
    if not SAMPLE_ARCHIVE.is_file():
        pytest.skip(f"needs real MOT labels, which are not redistributed: {SAMPLE_ARCHIVE} is absent")
    folder = pytestconfig.rootpath / ".pytest_cache" / f"sample-{SAMPLE_ARCHIVE.stat().st_size}"
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):  # the tests may run in several processes
        if not folder.exists():
            with atomic_path(folder) as partial, tarfile.open(SAMPLE_ARCHIVE) as archive:
                archive.extractall(partial, filter="data")
    return folder


@pytest.fixture(autouse=True)
def private_label_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Keep the labels that tests index out of the user's cache."""
    monkeypatch.setenv("UTOPIA_CACHE", str(tmp_path / ".utopia-cache"))


def _walkers(frames=60, count=4, fps=30, seed=0):
    """(frames, count, 6) detections of people who each keep to a lane of their own."""
    rng = np.random.default_rng(seed)
    left = rng.uniform(60, 200, count) + np.arange(frames)[:, None] / fps * rng.uniform(-15, 25, count)
    top = np.broadcast_to(10 + 55 * np.arange(count), left.shape)
    boxes = np.dstack([left, top, left + 20, top + 50]) + rng.normal(0, 0.2, (frames, count, 4))
    return np.dstack([boxes, np.full(left.shape, 0.9), np.zeros(left.shape)])


@pytest.fixture(scope="session")
def walkers():
    return _walkers


@pytest.fixture(scope="session")
def texture():
    """A BGR picture with corners everywhere."""

    def make(height, width, seed=0):
        cells = np.random.default_rng(seed).integers(256, size=(height // 24, width // 24, 3), dtype=np.uint8)
        return cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC)

    return make


@pytest.fixture
def street(tmp_path, monkeypatch, texture):
    """Work in a folder with the labelled sequences `videos/a` and `videos/b é`, and their files in `found/`."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a", "b é"]):
        frames = _walkers(frames=40, fps=10, seed=seed)
        rows = Rows.concatenate(Rows.from_detections(number, each) for number, each in enumerate(frames, 1))
        labels = Rows(rows.frames, np.tile(np.arange(1, 5), 40), rows.boxes, rows.scores, rows.classes)
        write_sequence(f"videos/{name}", [texture(240, 320)] * 40, labels, 10, ["person"])
        # One person is missed for half a second.
        write_results(f"found/{name}.txt", rows[(labels.ids != 1) | (rows.frames < 15) | (rows.frames > 19)])
    return tmp_path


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
        from utopia.engine.runner import build_runner, load_config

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


@pytest.fixture(scope="session")
def random_backbone_file(tmp_path_factory):
    import timm
    import torch
    from safetensors.torch import save_file

    from utopia.adapting.network import BACKBONE

    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    save_file(timm.create_model(BACKBONE).state_dict(), file)
    return file


@pytest.fixture
def random_backbone(random_backbone_file, monkeypatch):
    """In place of the student's backbone that would be downloaded, with small crops to train it on."""
    monkeypatch.setattr("utopia.models.weights.hf_hub_download", lambda *_: random_backbone_file)
    monkeypatch.setattr("utopia.adapting.crops.CROP_SIDE", 64)
    monkeypatch.setattr("utopia.adapting.sizing.MOST_ENLARGEMENT", 1)


@pytest.fixture
def red_model(tmp_path):
    """A model folder whose student, written by hand, puts a box of 24 by 40 pixels on each red cell of 8."""
    import onnx

    from utopia.detection.folder import StoredModel, StoredStudent
    from utopia.tracking.learned.model import MotionModel

    graph = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["" : 18]>
        student (float[1, 3, H, W] planes) => (float[] scores, float[] distances, float[] embeddings)
        <float[1, 3, 1, 1] red = {0.06, -0.06, 0}, float[1] dark = {-8},
         float[4, 3, 1, 1] none = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, float[4] sides = {12, 20, 12, 20}> {
            embeddings = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (planes)
            logits = Conv(embeddings, red, dark)
            scores = Sigmoid(logits)
            distances = Conv(embeddings, none, sides)
        }"""
    )
    folder = tmp_path / "red-model"
    StoredModel(("dot",), StoredStudent(graph.SerializeToString(), b"none", 96, 1.0)).save(folder)
    MotionModel.resolve(None).save(folder)
    return folder


@pytest.fixture
def red_dots(tmp_path):
    """A sequence at twice that model's scale, in which a red cell steps to the right every fourth frame."""
    images = np.zeros((12, 192, 300, 3), np.uint8)
    for index, image in enumerate(images):
        image[80:96, 64 + index // 4 * 16 : 80 + index // 4 * 16, 2] = 255
    write_sequence(tmp_path / "dots", images, Rows.empty(), 10, ["dot"])
    return tmp_path / "dots"


@pytest.fixture
def one_thread():
    """Sums depend on the number of threads, and the scripts are started with one."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
