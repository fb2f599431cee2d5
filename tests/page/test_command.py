"""`utopia label` as a user installs and runs it."""

import re
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.formats.video import VideoWriter
from utopia.geometry import to_centres

ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def labelling(arguments, visit):
    """Run the command and open its page. The list gains what the command says when it is stopped."""
    command, said = [sys.executable, "-m", "utopia", *arguments, "--port", "0"], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            user = visit(re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0])
            yield user, said
            user.ready().saved()
        finally:
            process.send_signal(signal.SIGTERM)
        said.append(process.stdout.read())
    assert process.returncode == 0


def test_the_command_runs_from_the_wheel_and_ends_with_what_to_run_next(video, folder, visit, tmp_path, monkeypatch):
    tree = tmp_path / "tree"
    for name in ("utopia", "configs"):
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE", *(path.name for path in ROOT.glob("*.txt"))):
        shutil.copy(ROOT / name, tree)
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=tree, check=True, capture_output=True)
    with zipfile.ZipFile(next(tree.glob("*.whl"))) as wheel:
        wheel.extractall("installed")
    static = "utopia/page/static"
    assert {path.name for path in (ROOT / static).iterdir()} == {
        path.name for path in Path("installed", static).iterdir()
    }

    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    with labelling(["label", video, "--out", folder, "--classes", "fish"], visit) as (user, said):
        user.drag(10, 10, 50, 50)
        user.keys.press("Enter")
    assert "1 frame is done in labels. Next:\n  utopia adapt clip.mp4 --labels labels --out clip-model\n" in said[0]


def fish_boxes(number):
    """(14, 4) fish that swim in lanes, half of them each way."""
    corners = [(10 + 2 * number, 6 + 32 * lane) for lane in range(7)]
    corners += [(190 - 2 * number, 6 + 32 * lane) for lane in range(7)]
    return np.c_[corners, np.add(corners, (30, 16))]


@pytest.mark.usefixtures("one_thread", "random_backbone")
def test_the_manual_leads_from_a_video_of_fish_to_their_trajectories(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("utopia.adapting.crops.CROP_SIDE", 96)
    monkeypatch.setattr("utopia.adapting.run.MOST_STEPS_A_FRAME", 6)
    monkeypatch.setattr("utopia.adapting.run.MOST_TRACKED_FRAMES", 0)
    with VideoWriter("zebrafish.mp4", 25) as writer:
        for number in range(1, 25):
            image = np.full((224, 224, 3), 190, np.uint8)
            for x1, y1, _, _ in fish_boxes(number).tolist():
                cv2.ellipse(image, (x1 + 15, y1 + 8), (14, 7), 0, 0, 360, (40, 40, 40), cv2.FILLED)
            writer.write(image)
    manual = (ROOT / "docs/labelling.md").read_text("utf-8")
    draw, adapt, track, correct = map(shlex.split, re.findall(r"^utopia (.*)", manual, re.MULTILINE))

    with labelling(draw, visit) as (user, _):
        for box in fish_boxes(int(user.page.input_value("#number"))).tolist():
            user.drag(*box)
        user.keys.press("Enter")
    for arguments in (adapt, track):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    table, followed = pandas.read_csv("fish.csv"), []
    for _, rows in table.groupby("id"):
        centres = np.array([to_centres(fish_boxes(number))[:, :2] for number in rows["frame"]])
        errors = np.abs(centres - rows[["x", "y"]].to_numpy()[:, None]).max(axis=(0, 2))
        assert errors.min() < 8 and len(rows) >= 20
        followed.append(errors.argmin())
    assert sorted(followed) == list(range(14)) and set(table["class"]) == {"fish"}
    with labelling(correct, visit) as (user, _):
        assert user.page.locator("#overlay .box.dashed").count() == pytest.approx(14, abs=1)
