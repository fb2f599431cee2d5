"""`utopia adapt` on video, and the model folder that it writes."""

import errno
import json
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from typer.testing import CliRunner

import utopia
from utopia.adapting import run as adapting
from utopia.adapting import student, teacher_pass
from utopia.adapting.candidates import Candidates
from utopia.adapting.signals import Signals
from utopia.cli.main import app
from utopia.datasets.toy import CLASSES, toy_video
from utopia.detection.saved import SavedDetector
from utopia.formats.sequences import open_sequence, write_sequence
from utopia.formats.tables import read_results
from utopia.models import backbone
from utopia.rows import Rows
from utopia.tracking.learned.model import DEFAULT_FOLDER

NAME = '<b>night & "day" é'
UNTIL_STEP_5 = """
import pathlib, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
from utopia.adapting import student
from utopia.cli.main import app

def step(hook, runner, take=student.ClockHook.before_train_iter, **batch):
    if runner.iter == 5:
        pathlib.Path("waiting").touch()
        time.sleep(600)
    take(hook, runner, **batch)

student.SAVE_SECONDS, student.ClockHook.before_train_iter = 0, step
app()
"""


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


class BrightBoxes:
    """Stands in for a large detector: it sees each bright patch."""

    class_names, device = ("crate",), torch.device("cpu")

    def glance(self, image):
        parts = ndimage.find_objects(ndimage.label(image[..., 2] > 170)[0])
        return np.array([[x.start, y.start, x.stop, y.stop, 0.9, 0] for y, x in parts]).reshape(-1, 6), False


def crates(frames):
    images, rows = np.random.default_rng(0).integers(60, size=(frames, 96, 128, 3), dtype=np.uint8), []
    for frame, image in enumerate(images):
        for identity, (left, top) in enumerate([(5 + 2 * frame, 8), (100 - 2 * frame, 55)], 1):
            image[top : top + 30, left : left + 20] = (90 * identity, 200, 240)
            rows.append(Rows.from_tracks(frame + 1, [[left, top, left + 20, top + 30, identity, 1, 0, 0]]))
    return images, Rows.concatenate(rows)


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    """Work in a folder with a toy video, with runs that end after a few steps and not by the clock."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(student, "MOST_STEPS_A_FRAME", 1)
    monkeypatch.setattr(teacher_pass, "MOST_FRAMES", 10)
    write_sequence("day", *toy_video("day", 50, 24), 10, CLASSES)


@pytest.fixture
def large_detector(random_backbone, monkeypatch):
    monkeypatch.setattr("utopia.detection.hugging_face.PretrainedDetector", lambda *_: BrightBoxes())


@pytest.fixture
def model(trained):
    """A model folder."""
    replace(SavedDetector.load(trained), odds=2).save(Path("model"))
    adapting.MotionModel.resolve(None).save(Path("model"))
    return Path("model")


@pytest.mark.usefixtures("large_detector", "one_thread")
def test_a_small_model_learns_from_a_large_detector_and_works_elsewhere(monkeypatch):
    monkeypatch.setattr(student, "MOST_STEPS_A_FRAME", 5)
    monkeypatch.setattr("utopia.adapting.sizing.MOST_ENLARGEMENT", 1)
    monkeypatch.setattr(adapting, "FEWEST_MOTION_FRAMES", 40)
    monkeypatch.setattr("utopia.adapting.motion.FEWEST_TRACKED", 40)
    write_sequence(NAME, *crates(40), 10, ["crate"])
    Path(NAME, "gt").rename("labels")
    verdict = run("adapt", NAME, "--classes", "crate", "--out", "made")
    assert "did not help accuracy: the old model agrees on 100%" in verdict
    Path("labels").rename(Path(NAME, "gt"))
    assert not list(Path().glob("*made.*"))
    moved = shutil.move("made", "copied é")
    assert {Path(name).suffix for name in contents(moved)} == {".json", ".safetensors", ".html"}
    assert json.loads(Path(moved, "model.json").read_text())["classes"] == ["crate"]
    assert contents(moved)["motion.safetensors"] != contents(DEFAULT_FOLDER)["motion.safetensors"]

    monkeypatch.setattr(backbone, "hf_hub_download", lambda *_: pytest.fail("a model folder needs no download"))
    run("track", NAME, "--model", moved, "--out", "tracks.txt")
    assert json.loads(run("eval", NAME, "tracks.txt", "--json"))["combined"]["IDF1"] > 75
    tracker = utopia.VideoTracker(moved, fps=10)
    from_python = np.concatenate([tracker.update(image) for _, image in open_sequence(NAME).frames()])
    written = read_results("tracks.txt")
    np.testing.assert_allclose(np.c_[written.boxes, written.ids], from_python[:, :5], atol=0.011)

    page = Page(Path(moved, "report.html"))
    assert NAME in page.text and "Model-labelled" in page.text
    assert not {"b", "script", "link"} & {tag for tag, _ in page.tags}
    pictures = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(pictures) > 8 and all(picture.startswith("data:image/") for picture in pictures)


def test_adapting_is_said_to_help_where_only_zooming_in_finds_the_objects(random_backbone, monkeypatch):
    class ShortSighted(BrightBoxes):
        def glance(self, image):
            rows = super().glance(image)[0]
            return rows[: len(rows) * (len(image) < 96)], False

    monkeypatch.setattr("utopia.detection.hugging_face.PretrainedDetector", lambda *_: ShortSighted())
    monkeypatch.setattr(student, "MOST_STEPS_A_FRAME", 0.25)
    monkeypatch.setattr("utopia.adapting.candidates.measure", lambda *_: Signals(0.5, 0.4, 0.9, 1))
    monkeypatch.setattr("utopia.adapting.sizing.MOST_ENLARGEMENT", 1)
    write_sequence("far", *crates(20), 10, ["crate"])
    assert "helped: the old model, as `utopia track` runs it, agrees on 0%" in run(
        "adapt", "far", "--classes", "crate", "--out", "made"
    )


def test_a_run_that_collapses_ends_on_the_starting_model(model, monkeypatch):
    monkeypatch.setattr(student, "START_RATE", 100)
    assert "did not help" in run("adapt", "day", "--model", model, "--out", "new")
    assert contents(model).items() <= contents("new").items()


def test_tracks_go_through_cvat_and_back_into_training(model, monkeypatch):
    # CVAT calls these frames by their names.
    Path("frames").mkdir()
    for number, image in enumerate(sorted(Path("day/img1").iterdir()), 100):
        shutil.copy(image, f"frames/{number}.jpg")
    run("track", "frames", "--model", model, "--out", "tracks.txt", "--cvat", "upload.zip", "--start-score", "0.2")
    zipfile.ZipFile("upload.zip").extractall("corrected")
    kept = [line for line in Path("corrected/gt/gt.txt").read_text().splitlines() if line.startswith(("105,", "106,"))]
    Path("corrected/gt/gt.txt").write_text("\r\n".join([*kept, "105,999,11,12,13,14,1,2,1"]))
    seen = {}

    def look(config, *arguments, train=adapting.train_student):
        train(config, *arguments)
        seen["training_frames"] = training_frames = open_sequence("new.unfinished/training_frames/corrected-0")
        seen["rows"], seen["image"] = training_frames.labels().objects, training_frames.read_frame(1)

    monkeypatch.setattr(adapting, "train_student", look)
    monkeypatch.setattr(adapting, "USELESS_AGREEMENT", 0)
    run("adapt", "frames", "--model", model, "--labels", "corrected", "--out", "new")
    assert kept and len(seen["rows"]) == len(kept) + 1
    added = seen["rows"][seen["rows"].ids == 999]
    assert (added.frames.tolist(), added.classes.tolist(), added.boxes.tolist()) == ([1], [1], [[11, 12, 24, 26]])
    assert np.abs(seen["image"] - open_sequence("day").read_frame(6).astype(int)).mean() < 2
    run("track", "frames", "--model", "new", "--out", "again.txt")


@pytest.mark.usefixtures("large_detector")
def test_corrected_frames_teach_and_judge_what_the_detector_cannot_see(monkeypatch):
    images, rows = crates(41)
    write_sequence("dim", images // 2, rows, 10, ["crate"])
    monkeypatch.setattr(teacher_pass, "MOST_FRAMES", 17)
    seen = {}

    def look(config, workspace, examples, candidates, progress):
        examples.write(student.TrainingFolder(Path("training_frames"), ["crate"], 96))
        seen["judged"] = [frame.objects.boxes.tolist() for frame in candidates.frames]
        raise KeyboardInterrupt

    monkeypatch.setattr(adapting, "train_student", look)
    run("adapt", "dim", "--classes", "crate", "--labels", "dim", "--out", "new", status=130)
    assert seen["judged"] == [rows.at(number).boxes.tolist() for number in (7, 8, 21, 22, 23, 36, 37)]
    assert open_sequence("training_frames/corrected-0").length == 41 - 7


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_old_model_and_resumes(model, number, monkeypatch):
    before, arguments = contents(model), ["adapt", "day", "--model", "model", "--out", "model", "--minutes", "20"]
    process = subprocess.Popen([sys.executable, "-c", UNTIL_STEP_5, *arguments], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not Path("waiting").exists():
        time.sleep(0.01)
    if number == signal.SIGKILL:
        assert "Another run" in run(*arguments, status=1)
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1] and process.returncode
    assert contents(model) == before
    assert "unfinished run on other video" in run(*arguments, "--frames", "1:22", status=1)

    monkeypatch.setattr(teacher_pass, "look_twice", lambda *_: pytest.fail("a frame was labelled twice"))
    steps, take_step = [], student.ClockHook.before_train_iter
    monkeypatch.setattr(
        student.ClockHook, "before_train_iter", lambda *a, **k: steps.append(a[1].iter) or take_step(*a, **k)
    )
    assert "Going on from" in run(*arguments)
    assert steps[0] == 5 and "report.html" in contents(model) and not Path("model.unfinished").exists()


def test_a_full_disk_at_the_end_leaves_the_old_model(model, monkeypatch):
    Path(model, "notes.txt").write_text("mine")
    before, write = contents(model), Path.write_bytes

    def until_full(path, content):
        if path.parent.name == "model":
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write(path, content)

    monkeypatch.setattr(Candidates, "best", lambda self: self.all()[-1])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        assert "No space left" in run("adapt", "day", "--model", model, "--out", model, status=1)
    assert contents(model) == before
    run("adapt", "day", "--model", model, "--out", model)
    assert len(list(model.glob("detector-*"))) == 1 and contents(model).keys() - before.keys() > {"report.html"}
    assert contents(model)["notes.txt"] == b"mine"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("--classes", "person", "--frames", "1:5"), "Give a longer video"),
        (("--model", "model", "--classes", "walkers"), "Did you mean 'walker'"),
        (("--model", "nobody/no-such-detector", "--classes", "person"), "hf download"),
        (("--model", "model", "--labels", "model"), "no labels in model"),
        (("--model", "model", "--labels", "day/seqinfo.ini"), "unzip"),
        (("--model", "model", "--minutes", "nan"), "above 0"),
        ((), "--classes person"),
    ],
)
def test_a_mistake_gets_advice_and_leaves_nothing(model, monkeypatch, arguments, advice):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (line,) = run("adapt", "day", "--out", "new", *arguments, status=1).splitlines()
    assert advice in line and not list(Path().glob("*new*"))


@pytest.mark.usefixtures("large_detector")
def test_a_video_with_none_of_the_objects_gets_advice(model):
    write_sequence("empty", np.zeros((30, 96, 128, 3), np.uint8), Rows.empty(), 10, ["crate"])
    before = contents(model)
    assert "found none of these objects" in run("adapt", "empty", "--classes", "crate", "--out", model, status=1)
    assert contents(model) == before and not Path("model.unfinished").exists()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda config: config["network"]["detector"].update(neck={"type": "os.mkdir", "path": "ran"}), "os.mkdir"),
        (
            lambda config: config.update(network=[["type", "os.mkdir"], ["detector", config["network"]["detector"]]]),
            "a list",
        ),
        (lambda config: config.update(weights="../elsewhere.safetensors"), "damaged"),
        (lambda config: config.update(format_version=99), "newer release"),
        (lambda config: config.update(classes=["one"]), "fc_cls.weight"),
        (lambda config: config.update(short_side="large"), "damaged"),
        (lambda config: config.pop("network"), "damaged"),
        (lambda config: config["network"].pop("detector"), "cannot be built"),
    ],
)
def test_a_strangers_model_folder_runs_nothing_and_its_faults_are_named(model, edit, cause):
    config = json.loads((model / "model.json").read_text())
    edit(config)
    (model / "model.json").write_text(json.dumps(config))
    assert cause in run("track", "day", "--model", model, "--out", "out.txt", status=1)
    assert not Path("ran").exists() and not Path("out.txt").exists()
