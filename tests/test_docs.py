"""The commands and snippets of the README and the manual, run in order at small size."""

import re
import runpy
import shlex
import shutil
import sys
import zipfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.datasets.toy import toy_video
from utopia.detection.saved import SavedDetector
from utopia.detection.trained import TrainedDetector
from utopia.formats.sequences import write_sequence
from utopia.formats.tables import write_results
from utopia.formats.video import VideoWriter
from utopia.tracking.learned.model import MotionModel

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# These install, measure, or need a real data set or a cluster. Other tests run the last two kinds on stand-ins.
NOT_RUN = re.compile(
    r"(make|pip|git|source|export|cd) |python -m benchmarks|.*configs/(?!toy/)|utopia (demo|submit)|.*MOTSynth"
)


@pytest.fixture
def folder(toy, trained, tmp_path, monkeypatch, random_backbone):
    """What the pages take for granted, with the toy detector in DETR's place."""
    monkeypatch.chdir(tmp_path)
    saved = replace(SavedDetector.load(trained), classes=("person", "car"), odds=3)

    class Toy(TrainedDetector):
        def __init__(self, _name, classes, _device=None):
            super().__init__(saved.build(), saved.classes, saved.short_side, saved.odds, classes)

        def __call__(self, frame):
            return self.glance(frame)[0]

    monkeypatch.setattr("utopia.detection.hugging_face.PretrainedDetector", Toy)
    monkeypatch.setattr("utopia.adapting.run.MOST_STEPS_A_FRAME", 0.1)
    monkeypatch.setattr("utopia.adapting.run.USELESS_AGREEMENT", 0)
    monkeypatch.setattr("utopia.adapting.run.MOST_TRACKED_FRAMES", 10)
    monkeypatch.setattr("utopia.adapting.teacher_pass.MOST_FRAMES", 8)
    monkeypatch.setattr("utopia.adapting.motion.FEWEST_TRACKED", 20)
    images, labels = toy_video("day", 0, 30)
    labels = labels[labels.classes == 0]
    with VideoWriter("street.mp4", 10) as video:
        for image in images:
            video.write(image)
    for split in ("train", "test"):
        write_sequence(f"data/MOT17/{split}/MOT17-04-FRCNN", images, labels, 10, ["person"])
    shutil.copytree("data/MOT17/train/MOT17-04-FRCNN/gt", "corrected/gt")
    for name in ("tracks.txt", "results/MOT17-04-FRCNN.txt"):
        write_results(name, labels)
    Path("configs").symlink_to(ROOT / "configs")
    return saved


def run_command(line, toy, monkeypatch):
    program, *arguments = shlex.split(line, comments=True)
    if program == "utopia":
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    else:
        options = [f"{key}={value}" for key, value in toy.options().items()]
        monkeypatch.setattr(sys, "argv", [*arguments, "--cfg-options", *options])
        runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
    for flag, name in pairwise(arguments):
        assert flag not in ("--out", "--render", "--save-detections") or Path(name).exists()
        assert flag != "--cvat" or zipfile.is_zipfile(name)


@pytest.mark.parametrize(
    "page", ["README.md", "your-video.md", "adapt.md", "python-api.md", "motion.md", "datasets.md", "configs.md"]
)
def test_a_pages_commands_and_snippets_run(page, folder, toy, monkeypatch):
    if page == "python-api.md":
        folder.save(Path("street-model"))
        MotionModel.resolve(None).save(Path("street-model"))
    variables, ran = {}, 0
    for language, block in re.findall(r"```(bash|python)\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL):
        if language == "python" and "_base_" not in block:
            exec(block, variables)
            ran += 1
        for line in block.replace("\\\n", "").splitlines() if language == "bash" else ():
            if line and not NOT_RUN.match(line):
                run_command(line, toy, monkeypatch)
                ran += 1
    assert ran > 2


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_files_exist(page):
    text = PAGES[page].read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
    for name in re.findall(r"\b(?:tools|configs)/[\w/]+\.(?:py|sh)", text):
        assert (ROOT / name).exists() or "shop" in name, name
    for module in re.findall(r"python -m benchmarks\.(\w+)", text):
        assert (ROOT / f"benchmarks/{module}.py").exists(), module
