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
from utopia.adapting import teacher, teacher_pass, training
from utopia.cli.main import app
from utopia.detection.folder import StoredModel
from utopia.formats.label_folder import write_boxes, write_text
from utopia.formats.sequences import open_sequence, write_sequence
from utopia.formats.tables import read_results
from utopia.rows import Rows

pytestmark = pytest.mark.usefixtures("one_thread")

NAME = '<b>night & "day" é'
RELEASED = Path(__file__).resolve().parents[1] / "detection/released"
UNTIL_STEP_3 = """
import pathlib, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
from utopia.adapting import crops, teacher_pass, training
from utopia.cli.main import app

def step(loop, gone, take=training.ClockLoop._step):
    if loop.iter == 3:
        pathlib.Path("waiting").touch()
        time.sleep(600)
    take(loop, gone)

training.SAVE_SECONDS, training.ClockLoop._step, crops.CROP_SIDE, teacher_pass.MOST_FRAMES = 0, step, 64, 12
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
    """Stands in for a large detector: it takes each bright patch for a person."""

    class_names, device = ("person",), torch.device("cpu")

    def glance(self, image):
        parts = ndimage.find_objects(ndimage.label(image[..., 2] > 170)[0])
        return np.array([[x.start, y.start, x.stop, y.stop, 0.9, 0] for y, x in parts]).reshape(-1, 6), False


def crates(frames=40, speed=2):
    images, rows = np.random.default_rng(0).integers(60, size=(frames, 96, 128, 3), dtype=np.uint8), []
    for frame, image in enumerate(images):
        for identity, (left, top) in enumerate([(5 + int(speed * frame), 8), (100 - int(speed * frame), 55)], 1):
            image[top : top + 30, left : left + 20] = (90 * identity, 200, 240)
            rows.append(Rows.from_tracks(frame + 1, [[left, top, left + 20, top + 30, identity, 1, 0, 0]]))
    return images, Rows.concatenate(rows)


def label(folder, rows, names="crate", done=None):
    write_boxes(Path(folder), rows)
    write_text(Path(folder, "gt/labels.txt"), names)
    if done:
        write_text(Path(folder, "gt/frames.txt"), "\n".join(map(str, done)))
    return folder


@pytest.fixture(scope="module")
def learnt(tmp_path_factory, random_backbone_file):
    """A folder in which `made` was adapted to the sequence NAME from one labelled frame, and what the command said."""
    folder, (images, rows) = tmp_path_factory.mktemp("learnt"), crates()
    write_sequence(folder / NAME, images, rows, 10, ["crate"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("utopia.models.weights.hf_hub_download", lambda *_: random_backbone_file)
        patch.setattr("utopia.adapting.crops.CROP_SIDE", 96)
        patch.setattr("utopia.adapting.sizing.MOST_ENLARGEMENT", 1)
        patch.setattr(adapting, "MOST_STEPS_A_FRAME", 5)
        patch.setattr(teacher, "open_model", lambda *_: pytest.fail("a class that was drawn needs no teacher"))
        labels = label(folder / "labels", rows.at(7), "crate\nunused")
        return folder, run("adapt", folder / NAME, "--labels", labels, "--out", folder / "made")


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch, random_backbone):
    """Work in a folder with the sequence `day`, with runs that end after a few steps and not by the clock."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(adapting, "MOST_STEPS_A_FRAME", 0.1)
    monkeypatch.setattr(adapting, "MOST_TRACKED_FRAMES", 0)
    monkeypatch.setattr(teacher_pass, "MOST_FRAMES", 12)
    write_sequence("day", *crates(), 10, ["crate"])


@pytest.fixture
def large_detector(monkeypatch):
    monkeypatch.setattr("utopia.detection.hugging_face.PretrainedDetector", lambda *_: BrightBoxes())


@pytest.fixture
def model(learnt):
    return Path(shutil.copytree(learnt[0] / "made", "model"))


@pytest.fixture
def lessons(monkeypatch):
    """Ends runs where training would begin, and gives the pools of frames that they would train on."""
    pools = {}

    def look(_network, _is_trained, lesson, *_):
        pools.update(lesson.pools)
        raise KeyboardInterrupt

    monkeypatch.setattr(adapting, "train_student", look)
    return pools


def numbers(pool):
    return sorted(int(each.file.stem.partition("-")[2]) for each in pool)


def test_one_labelled_frame_teaches_a_new_class_and_the_model_works_elsewhere(learnt, monkeypatch):
    folder, verdict = learnt
    assert "On 1 frame of yours" in verdict and "crate, 2 boxes" in verdict and "too little" in verdict
    assert not list(folder.glob("*made.*"))
    moved = shutil.copytree(folder / "made", "copied é")
    assert {Path(name).suffix for name in contents(moved)} == {".json", ".safetensors", ".onnx", ".html"}
    assert json.loads(Path(moved, "model.json").read_text())["classes"] == ["crate"]

    monkeypatch.setattr("utopia.models.weights.hf_hub_download", lambda *_: pytest.fail("it needs no download"))
    run("track", "day", "--model", moved, "--out", "tracks.txt")
    assert json.loads(run("eval", "day", "tracks.txt", "--json"))["combined"]["IDF1"] > 85
    tracker = utopia.VideoTracker(moved, fps=10)
    from_python = np.concatenate([tracker.update(image) for _, image in open_sequence("day").frames()])
    written = read_results("tracks.txt")
    np.testing.assert_allclose(np.c_[written.boxes, written.ids], from_python[:, :5], atol=0.011)


def test_only_the_report_beside_the_model_shows_the_video(learnt):
    private, shared = Page(learnt[0] / "made-report.html"), Page(learnt[0] / "made/report.html")
    assert NAME in private.text and f"Your boxes: {NAME}, frame 7" in private.text
    assert not {"b", "script", "link"} & {tag for tag, _ in private.tags}
    kinds = [[each["src"].partition(";")[0] for tag, each in page.tags if tag == "img"] for page in (private, shared)]
    assert kinds[0].count("data:image/jpeg") == 9 and set(kinds[1]) == {"data:image/svg+xml"}
    assert not any(b"night" in content for content in contents(learnt[0] / "made").values())


@pytest.fixture
def tiny_detr(monkeypatch):
    """A folder that transformers opens, whose network answers by its queries alone, with the same three people."""
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"])
    sizes = dict(d_model=16, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=16, decoder_ffn_dim=16, num_queries=3)
    config = transformers.DetrConfig(backbone_config=backbone, id2label={0: "person"}, **sizes)
    network = transformers.DetrForObjectDetection(config)
    with torch.no_grad():
        network.class_labels_classifier.bias[:] = torch.tensor([9, 0])
        network.bbox_predictor.layers[-1].bias[:] = torch.tensor([0, 0, -1, -1])
    network.save_pretrained("detr")
    transformers.DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 256}).save_pretrained("detr")
    return "detr"


def test_a_teacher_that_the_student_cannot_match_stays_in_the_model_unless_speed_is_asked_for(tiny_detr, monkeypatch):
    monkeypatch.setattr(adapting, "USELESS_AGREEMENT", 0)
    monkeypatch.setattr(adapting, "KEY_FRAME_SECONDS", 0.2)
    adapt = ("adapt", "day", "--model", tiny_detr, "--classes", "person")
    assert "the teacher stays in the model, on one frame in 2" in run(*adapt, "--out", "both")
    assert "less accurate than the teacher" in run(*adapt, "--out", "alone", "--fastest")
    assert StoredModel.load(Path("alone")).teacher is None
    assert "Where the two models differ most" in Page("both-report.html").text
    run("track", "day", "--model", tiny_detr, "--out", "teacher.txt")
    shutil.rmtree(tiny_detr)
    run("track", "day", "--model", "both", "--out", "both.txt")
    wanted, found = read_results("teacher.txt"), read_results("both.txt")
    assert len(wanted) >= 40 and np.array_equal(found.frames, wanted.frames)
    np.testing.assert_allclose(found.boxes[found.frames % 2 == 1], wanted.boxes[wanted.frames % 2 == 1], atol=1)

    assert "the teacher stays" in run("adapt", "day", "--model", "both", "--out", "again")
    assert StoredModel.load(Path("again")).teacher == StoredModel.load(Path("both")).teacher


@pytest.mark.usefixtures("large_detector")
def test_a_teachers_frames_say_nothing_of_a_class_that_it_does_not_know(lessons):
    rows = crates()[1].at(3)
    label("labels", replace(rows, boxes=rows.boxes / 4), "fish", done=[3, 9])
    run("adapt", "day", "--labels", "labels", "--classes", "fish,person", "--out", "new", status=130)
    assert numbers(lessons["changed"]) == [3, 9] and not len(lessons["changed"][1].labels.boxes)
    assert {tuple(each.labels.known) for each in lessons["changed"]} == {(True, False)}
    assert {(*each.labels.known, *each.labels.classes) for each in lessons["taught"]} == {(False, True, 1, 1)}


@pytest.mark.usefixtures("large_detector")
def test_a_teacher_that_cannot_see_what_was_drawn_labels_nothing(lessons):
    images, rows = crates()
    write_sequence("dim", images // 2, rows, 10, ["person"])
    run("adapt", "dim", "--labels", label("labels", rows.at(5), "person"), "--out", "new", status=130)
    assert numbers(lessons["changed"]) == [5] and not lessons["taught"]


@pytest.mark.usefixtures("large_detector")
def test_a_box_that_the_user_removed_is_not_taught_by_other_frames(lessons):
    images, rows = crates(speed=0)
    write_sequence("still", images, rows, 10, ["person"])
    run("adapt", "still", "--labels", label("labels", rows.at(5)[:1], "person"), "--out", "new", status=130)
    assert {str((each.labels.boxes * 96).round().tolist()) for each in lessons["taught"]} == {
        "[[5.0, 8.0, 25.0, 38.0]]"
    }


def test_a_full_export_is_used_whole_and_its_corrected_frames_stand_out(lessons):
    images, rows = crates(400, speed=0.2)
    write_sequence("long", images, rows, 10, ["crate"])
    corrected = list(range(13, 400, 20))
    added = [Rows.from_tracks(number, [[60, 42, 70, 52, 9, 1, 0, 0]]) for number in corrected]
    run("adapt", "long", "--labels", label("all", Rows.concatenate([rows, *added])), "--out", "new", status=130)
    assert numbers(lessons["changed"]) == corrected and len(lessons["unchanged"]) == 380


def test_tracks_go_through_cvat_and_back_and_a_corrected_stretch_is_found(model, lessons):
    run("track", "day", "--model", model, "--out", "tracks.txt", "--cvat", "upload.zip")
    with zipfile.ZipFile("upload.zip") as upload:
        upload.extractall("corrected", ["gt/gt.txt", "gt/labels.txt"])
    with open("corrected/gt/gt.txt", "a") as file:
        file.writelines(f"{number},99,48,40,12,12,1,1,1\r\n" for number in range(20, 26))
    run("adapt", "day", "--model", model, "--labels", "corrected", "--out", "new", status=130)
    assert set(range(20, 26)) <= set(numbers(lessons["changed"])) and len(lessons["unchanged"]) > 25


def test_labels_that_cvat_has_renumbered_are_refused(model, lessons):
    rows = crates()[1]
    scattered, stretch = rows[np.isin(rows.frames, [10, 20, 30])], rows.between(31, 38)
    label("scattered", replace(scattered, frames=scattered.frames // 10))
    label("stretch", replace(stretch, frames=stretch.frames - 30))
    assert "CVAT renumbers" in run("adapt", "day", "--labels", "scattered", "--out", "new", status=1)
    assert "CVAT renumbers" in run("adapt", "day", "--labels", "stretch", "--model", model, "--out", "new", status=1)
    run("adapt", "day", "--labels", label("first", rows.between(1, 3)), "--out", "new", status=130)
    assert numbers(lessons["changed"] + lessons["unchanged"]) == [1, 2, 3]


def test_a_run_that_collapses_ends_on_the_starting_model(model, monkeypatch):
    monkeypatch.setattr(training, "START_RATE", 1000)
    assert "did not help" in run("adapt", "day", "--model", model, "--out", "new")
    assert StoredModel.load(Path("new")).student == StoredModel.load(model).student


def test_a_released_model_folder_teaches_and_is_kept_until_a_student_matches_it(monkeypatch):
    from utopia.datasets.toy import CLASSES, toy_video

    write_sequence("toy", *toy_video("day", 50, 40), 10, CLASSES)
    released = contents(shutil.copytree(RELEASED / "model", "old"))
    assert "did not help" in run("adapt", "toy", "--model", "old", "--out", "old")
    (weights,) = (name for name in released if name.startswith("detector"))
    assert contents("old")[weights] == released[weights]
    monkeypatch.setattr(adapting, "USELESS_AGREEMENT", 0)
    run("adapt", "toy", "--model", "old", "--out", "old", "--fastest")
    assert StoredModel.load(Path("old")).classes == CLASSES and weights not in contents("old")


def test_a_killed_run_leaves_the_old_model_and_resumes_on_that_video_alone(model, monkeypatch):
    images, rows = crates()
    for name, others in ("a", images[1:]), ("b", images[:0:-1]):
        write_sequence(name, [0 * images[0], *others], rows, 10, ["crate"])
    before, arguments = contents(model), ["--model", "model", "--out", "model", "--minutes", "20"]
    process = subprocess.Popen([sys.executable, "-c", UNTIL_STEP_3, "adapt", "a", *arguments], stderr=subprocess.PIPE)
    while process.poll() is None and not Path("waiting").exists():
        time.sleep(0.01)
    assert "Another run" in run("adapt", "a", *arguments, status=1)
    process.send_signal(signal.SIGKILL)
    assert b"Traceback" not in process.communicate()[1] and contents(model) == before
    assert "unfinished run on other video" in run("adapt", "b", *arguments, status=1)

    monkeypatch.setattr(teacher_pass, "look_twice", lambda *_: pytest.fail("a frame was labelled twice"))
    steps, take_step = [], training.ClockLoop._step
    monkeypatch.setattr(
        training.ClockLoop, "_step", lambda loop, gone: steps.append(loop.iter) or take_step(loop, gone)
    )
    assert "Going on from" in run("adapt", "a", *arguments)
    assert steps == [3] and not Path("model.unfinished").exists()


def test_a_full_disk_at_the_end_leaves_the_old_model_and_no_open_file(model, monkeypatch):
    Path(model, "notes.txt").write_text("mine")
    before, write = contents(model), Path.write_bytes

    def until_full(path, content):
        if path.parent.name == "model":
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return write(path, content)

    monkeypatch.setattr("utopia.adapting.verdict.TOLERANCE", 1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", until_full)
        assert "No space left" in run("adapt", "day", "--model", model, "--out", model, status=1)
    assert contents(model) == before
    assert not [each for each in Path("/proc/self/fd").glob("*") if "model.unfinished" in str(each.resolve())]
    run("adapt", "day", "--model", model, "--out", model)
    assert len(list(model.glob("student-*"))) == 2 and len(contents(model).keys() - before.keys()) == 2
    assert contents(model)["notes.txt"] == b"mine"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("--classes", "person", "--frames", "1:5"), "Give a longer video"),
        (("--classes", "fish"), "utopia label SOURCE --out FOLDER --classes fish"),
        (("--model", "model", "--classes", "crates"), "Did you mean 'crate'"),
        (("--model", "nobody/no-such-detector", "--classes", "person"), "hf download"),
        (("--model", "model", "--labels", "model"), "no labels in model"),
        (("--labels", "day/seqinfo.ini"), "unzip"),
        (("--labels", "day", "--classes", "person"), "The labels show crate"),
        (("--labels", "day", "--device", "abacus"), "device 'abacus'"),
        (("--labels", "day", "--report", "day/seqinfo.ini"), "not a report"),
        (("--model", "model", "--minutes", "nan"), "above 0"),
        ((), "--classes person"),
    ],
)
def test_a_mistake_gets_advice_and_leaves_nothing(model, monkeypatch, arguments, advice):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (line,) = run("adapt", "day", "--out", "new", *arguments, status=1).splitlines()
    assert advice in line and not list(Path().glob("*new*"))


def test_a_cut_download_of_the_backbone_gets_advice(random_backbone_file, monkeypatch):
    Path("cut").write_bytes(random_backbone_file.read_bytes()[:100_000])
    monkeypatch.setattr("utopia.models.weights.hf_hub_download", lambda *_: "cut")
    (line,) = run("adapt", "day", "--labels", "day", "--out", "new", status=1).splitlines()
    assert "--force-download" in line


@pytest.mark.usefixtures("large_detector")
def test_a_video_with_none_of_the_objects_gets_advice(model):
    write_sequence("empty", np.zeros((30, 96, 128, 3), np.uint8), Rows.empty(), 10, ["crate"])
    before = contents(model)
    assert "found none of these objects" in run("adapt", "empty", "--classes", "person", "--out", model, status=1)
    assert contents(model) == before and not Path("model.unfinished").exists()
