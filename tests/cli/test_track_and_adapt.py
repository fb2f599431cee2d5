"""`utopia track` and `utopia adapt`, as a user runs them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import utopia
from utopia.cli.main import app
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import read_detections, read_results
from utopia.tracking.learned.model import DEFAULT_FOLDER

pytestmark = pytest.mark.usefixtures("street")
ONE = ("videos/a", "--detections", "found/a.txt")


def run(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_track_writes_what_the_python_tracker_gives_and_needs_no_frames():
    shutil.rmtree("videos/a/img1")
    run("track", *ONE, "--out", "out.txt")
    detections, tracker = read_detections("found/a.txt"), utopia.Tracker(10)
    expected = np.concatenate([tracker.update(detections.at(frame).detections()) for frame in range(1, 41)])
    written = read_results("out.txt")
    assert np.c_[written.boxes, written.ids] == pytest.approx(expected[:, :5], abs=0.011)


def test_online_rows_do_not_depend_on_later_frames_and_keep_their_numbers():
    run("track", *ONE, "--out", "long.txt", "--frames", "5:40")
    run("track", *ONE, "--out", "short.txt", "--frames", "5:22")
    assert Path("long.txt").read_text().startswith(Path("short.txt").read_text())
    assert set(read_results("short.txt").frames) == set(range(5, 23))


@pytest.mark.parametrize(("flags", "misses"), [((), 10), (("--offline",), 0)])
def test_several_sources_with_every_output(flags, misses):
    run("track", "videos", "--detections", "found", "--out", "out", "--render", "out", "--cvat", "out", *flags)
    scores = json.loads(run("eval", "videos", "out", "--json"))["combined"]
    assert (scores["FN"], scores["FP"], scores["IDSW"]) == (misses, 0, 0)
    assert open_sequence("out/b é.mp4").length == 40
    assert zipfile.ZipFile("out/a.zip").read("gt/gt.txt").count(b"\n") == len(read_results("out/a.txt"))


@pytest.mark.parametrize("flags", [(), ("--offline",)])
def test_no_detections_give_an_empty_result_and_a_whole_video(flags):
    Path("found/a.txt").write_text("")
    run("track", *ONE, "--out", "out.txt", "--render", "out.mp4", *flags)
    assert Path("out.txt").read_text() == "" and open_sequence("out.mp4").length == 40


def test_classes_go_through_column_8():
    lines = (f"{frame},-1,{30 * kind},9,20,50,0.9,{kind}\n" for frame in (1, 2) for kind in (3, 1))
    Path("found/a.txt").write_text("".join(lines))
    run("track", *ONE, "--out", "out.txt")
    rows = read_results("out.txt")
    assert list(zip(rows.ids, rows.classes + 1, strict=True)) == [(1, 1), (2, 3)] * 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("track", *ONE, "--out", "found/a.txt"), "also an input"),
        (("track", *ONE, "--out", "videos/a/gt/gt.txt"), "also an input"),
        (("track", "videos", "--detections", "found", "--out", "found"), "also an input"),
        (("track", "videos", "--detections", "found/a.txt", "--out", "out"), "Give a folder"),
        (("track", "videos", "--detections", "videos", "--out", "out"), "a.txt is missing"),
        (("track", *ONE, "--out", "out", "--model", "videos"), "not a motion model"),
        (("track", *ONE, "--out", "out", "--camera", "found/a.txt"), "found/a.txt, line 2"),
        (("track", *ONE, "--out", "out", "--render", "out.gif"), "Cannot write a video"),
        (("adapt", *ONE, "--out", "videos"), "Choose another --out"),
        (("adapt", *ONE, "--out", "out", "--frames", "1:3"), "Give more video"),
        (("adapt", *ONE, "--out", "out", "--minutes", "0"), "above 0"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(street, arguments, cause):
    before = {path: path.stat().st_mtime_ns for path in street.rglob("*") if path.is_file()}
    (line,) = run(*arguments, status=1).splitlines()
    assert cause in line
    assert before == {path: path.stat().st_mtime_ns for path in street.rglob("*") if path.is_file()}


def test_a_corrupt_frame_leaves_no_output(street):
    Path("videos/a/img1/000030.jpg").write_bytes(b"broken")
    assert "000030.jpg" in run("track", *ONE, "--out", "out.txt", "--render", "out.mp4", status=1)
    assert sorted(path.name for path in street.iterdir()) == ["found", "videos"]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("motion.json", b'{"format_version": 99}', "version 99"),
        ("motion.safetensors", b"cut short", "cannot be read"),
        ("motion.safetensors", safetensors.numpy.save({"online.0.weight": np.zeros((3, 3))}), "online.0"),
    ],
    ids=["version", "damaged", "shape"],
)
def test_a_model_that_does_not_fit_is_refused(file, content, cause):
    shutil.copytree(DEFAULT_FOLDER, "model")
    Path("model", file).write_bytes(content)
    assert cause in run("track", *ONE, "--out", "out.txt", "--model", "model", status=1)


def test_adapting_reads_no_labels_repeats_itself_and_loses_no_model(monkeypatch):
    shutil.move("videos/a/gt", "labels")
    run("adapt", *ONE, "--out", "model")
    weights = Path("model/motion.safetensors").read_bytes()
    assert weights != (DEFAULT_FOLDER / "motion.safetensors").read_bytes()
    assert "4 tracks" in run("track", *ONE, "--out", "out.txt", "--model", "model")

    Path("model/notes.txt").write_text("mine")
    run("adapt", *ONE, "--out", "model")
    monkeypatch.setattr("utopia.models.motion.pair_scorer.matching_log_odds", lambda odds, *_: odds * np.nan)
    assert "not finite" in run("adapt", *ONE, "--out", "model", "--model", "model", status=1)
    assert Path("model/motion.safetensors").read_bytes() == weights and Path("model/notes.txt").read_text() == "mine"
