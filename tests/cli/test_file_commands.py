"""`utopia eval`, `draw`, `export` and `submit`, and how any command fails."""

import errno
import json
import zipfile

import numpy as np
import pytest
from typer.testing import CliRunner

from utopia.cli.errors import plain_errors
from utopia.cli.main import app
from utopia.formats.sequences import open_sequence, write_sequence
from utopia.formats.tables import Rows

# A person over four frames, and a reflection in the first.
LABELS = "".join(f"{frame},1,10,10,20,20,1,1,1\n" for frame in range(1, 5)) + "1,2,50,10,20,20,0,12,1\n"
# The person under two ids, and a box on the reflection.
RESULTS = (
    "".join(f"{frame},{frame // 3},10,10,20,20,1,-1,-1,-1\n" for frame in range(1, 5)) + "1,9,50,10,20,20,1,-1,-1,-1\n"
)


@pytest.fixture(autouse=True)
def in_a_folder_of_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "résultats").mkdir()
    for name in ("my labels/MOT17-01-DPM", "my labels/MOT17-01-SDP", "my labels/MOT17-03-SDP", "val/dancetrack0001"):
        (tmp_path / name / "gt").mkdir(parents=True)
        (tmp_path / name / "gt/gt.txt").write_text(LABELS)
        (tmp_path / name / "seqinfo.ini").write_text("[Sequence]\nseqLength=4\n")
    for name in ("MOT17-01-DPM", "MOT17-03", "dancetrack0001"):
        (tmp_path / f"résultats/{name}.txt").write_text(RESULTS)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["my labels", "résultats"], ("MOT17", 75, 50, 2)),
        (["my labels/MOT17-03-SDP", "résultats/MOT17-03.txt"], ("MOT17", 75, 50, 1)),
        (["my labels", "résultats", "--sequences", "MOT17-01"], ("MOT17", 75, 50, 1)),
        (["my labels", "résultats", "--frames", "3:4"], ("MOT17", 100, 100, 0)),
        (["my labels", "résultats", "--frames", ":2", "--rules", "mot15"], ("MOT15", 50, 80, 0)),
        (["my labels", "résultats", "--half", "second", "--classes", "person"], ("MOT17", 100, 100, 0)),
        (["val", "résultats"], ("DanceTrack", 75, 50, 1)),
    ],
)
def test_eval_prints_one_json_object(arguments, expected):
    scores = json.loads(run("eval", *arguments, "--json").stdout)
    assert (scores["rules"], *(scores["combined"][key] for key in ("MOTA", "IDF1", "IDSW"))) == expected


def test_eval_prints_its_rules_and_a_row_for_each_sequence():
    rules, header, _, *rows = run("eval", "my labels", "résultats").stdout.splitlines()
    table = {row.split()[0]: dict(zip(header.split(), row.split(), strict=True)) for row in rows}
    assert (rules, list(table)) == ("Rules: MOT17", ["MOT17-01-SDP", "MOT17-03-SDP", "combined"])
    assert table["combined"]["HOTA"] == "70.711"  # every box is found, and each pair shares half of its frames


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["eval", "nowhere", "résultats"], "nowhere does not exist"),
        (["eval", "my labels", "nothing"], "nothing does not exist"),
        (["eval", "my labels", "val"], "MOT17-01-SDP.txt is missing"),
        (["eval", "my labels", "résultats/MOT17-03.txt"], "holds 2 sequences"),
        (["eval", "résultats/MOT17-03.txt", "résultats/MOT17-03.txt"], "sequence folder"),
        (["eval", "val", "résultats", "--frames", "3-4"], "FIRST:LAST"),
        (["eval", "val", "résultats", "--frames", "0:4"], "has frames 1:4"),
        (["eval", "val", "résultats", "--frames", "3:9"], "has frames 1:4"),
        (["eval", "val", "résultats", "--rules", "KITTI"], "Choose from MOT15"),
        (["eval", "val", "résultats", "--rules", "CVAT"], "labels.txt does not exist"),
        (["eval", "val", "résultats", "--classes", "pedestrain"], "Did you mean 'pedestrian'"),
        (["submit", "val", "my labels", "résultats", "--out", "a.zip"], "one benchmark"),
        (["submit", "val", "val", "résultats", "--out", "a.zip"], "more than once"),
        (["submit", "my labels", "val", "--out", "a.zip"], "is missing"),
        (["draw", "val/dancetrack0001", "--out", "a.mp4"], "has no frames"),
        (["draw", "val/dancetrack0001", "--out", "a.gif"], "End its name with .mp4"),
        (["export", "résultats/MOT17-03.txt", "--out", "val"], "already holds files"),
        (["export", "résultats/MOT17-03.txt", "--out", "résultats/MOT17-03.txt"], "also an input"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(tmp_path, arguments, cause):
    before = set(tmp_path.rglob("*"))
    result = run(*arguments)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert cause in result.stderr
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (OSError(errno.ENOSPC, "No space left on device", "out.txt"), 1, "Error: out.txt: No space left on device"),
        (ImportError("libGL.so.1: cannot open shared object file"), 1, "opencv-python-headless"),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_faults_of_the_machine_give_one_line(capsys, error, status, line):
    with pytest.raises(SystemExit) as stop, plain_errors():
        raise error
    (printed,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == status and line in printed


def test_a_bug_keeps_its_traceback():
    with pytest.raises(KeyError), plain_errors():
        raise KeyError


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("my labels", [f"MOT17-{video}-{copy}.txt" for video in ("01", "03") for copy in ("DPM", "FRCNN", "SDP")]),
        ("val", ["tracker/dancetrack0001.txt"]),
    ],
)
def test_a_submission_has_the_files_that_its_server_expects(split, names):
    run("submit", split, "résultats", "--out", "a.zip")
    with zipfile.ZipFile("a.zip") as archive:
        assert sorted(archive.namelist()) == names
        written = np.loadtxt(archive.open(names[-1]), delimiter=",")
    assert sorted(written.tolist()) == sorted(np.loadtxt(RESULTS.split(), delimiter=",").tolist())


def test_exported_tracks_are_labels_on_which_they_score_perfectly():
    run("export", "résultats/MOT17-03.txt", "--out", "for cvat", "--classes", "walker,car")
    scores = json.loads(run("eval", "for cvat", "résultats/MOT17-03.txt", "--json").stdout)
    assert (scores["rules"], scores["combined"]["HOTA"], scores["combined"]["TP"]) == ("CVAT", 100, 5)


def test_results_with_no_class_are_not_guessed_among_several(tmp_path):
    (tmp_path / "two.txt").write_text("1,1,10,10,20,20,1,2\n1,2,90,90,20,20,1,1\n")
    run("export", "two.txt", "--out", "cvat", "--classes", "cat,dog")
    assert "--classes" in run("eval", "cvat", "résultats/MOT17-03.txt").stderr
    scores = json.loads(run("eval", "cvat", "résultats/MOT17-03.txt", "--classes", "dog", "--json").stdout)
    assert (scores["combined"]["TP"], scores["combined"]["FN"]) == (1, 0)


@pytest.mark.parametrize(("option", "marked"), [([], [0, 1, 0, 0]), (["--tracks", "résultats/MOT17-03.txt"], [1] * 4)])
def test_draw_marks_the_frames_that_have_boxes(option, marked):
    labels = Rows.from_tracks(2, np.array([[10, 10, 30, 30, 1, 1, 0, 0]]))
    write_sequence("toy", np.zeros((4, 64, 96, 3), np.uint8), labels, 7, ["disc"])
    run("draw", "toy", "--out", "toy.mp4", *option)
    video = open_sequence("toy.mp4")
    assert (video.fps, [image[30, 15:25].mean() > 60 for _, image in video.frames()]) == (7, marked)
