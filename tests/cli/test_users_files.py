"""Files that are easy to misread or to destroy, through the commands."""

import json
import zipfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import read_results

NOISE = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put("found.txt", [(frame, -1, 20 + frame, 20, 10, 20, 0.9) for frame in range(1, 13)])


def put(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def put_video(name, steps=range(12), codec="libx264"):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 25, width=64, height=48)
        for step in steps:
            frame = av.VideoFrame.from_ndarray(NOISE, format="bgr24")
            frame.pts, frame.time_base = step, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def put_images(names):
    Path("frames").mkdir()
    for name in names:
        Image.fromarray(NOISE).save(f"frames/{name}.png")


def run(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize("source", ["a.mp4", "frames"])
def test_a_pause_splits_a_track_once_and_stays_in_the_video(source):
    steps = np.arange(12) + 90_000 * (np.arange(12) >= 6)
    put_video("a.mp4", steps.tolist())
    put_images(f"{1700000000 + step / 25:.2f}" for step in steps)
    run(f"track {source} --detections found.txt --out out.txt --render tracked.mp4")
    run(f"draw {source} --tracks out.txt --out drawn/")
    assert read_results("out.txt").ids.tolist() == [1] * 6 + [2] * 6
    for video in ("tracked.mp4", f"drawn/{Path(source).stem}.mp4"):
        np.testing.assert_allclose(open_sequence(video).times, steps / 25, atol=1e-3)


def test_an_unfinished_copy_is_tracked_and_drawn_and_the_loss_is_an_error():
    put_video("a.avi", range(60), "mpeg4")
    whole = Path("a.avi").read_bytes()
    Path("a.avi").write_bytes(whole[: len(whole) * 7 // 10].ljust(len(whole), b"\0"))
    assert "a.avi has lost frames" in run("track a.avi --detections found.txt --out out.txt", 1).stderr
    assert "a.avi has lost frames" in run("draw a.avi --tracks out.txt --out drawn.mp4", 1).stderr
    assert len(read_results("out.txt")) == 12 < open_sequence("drawn.mp4").length < 60


@pytest.mark.parametrize("names", [range(12), range(1403636579763555584, 1403636580363555584, 50_000_000)])
def test_cvat_gets_frames_by_position(names):
    put_images(names)
    run("track frames --detections found.txt --out out.txt --cvat upload.zip")
    written = np.loadtxt(zipfile.Path("upload.zip", "gt/gt.txt").read_text().split(), delimiter=",")
    assert written[:, 0].tolist() == list(range(1, 13))


def test_scores_in_percent_are_refused_until_their_column_is_named():
    put_video("a.mp4")
    put("percent.txt", [(frame, -1, 20 + frame, 20, 10, 20, 90) for frame in range(1, 13)])
    run("track a.mp4 --detections found.txt --out clean.txt")
    advice = run("track a.mp4 --detections percent.txt --out out.txt", 1).stderr.rpartition("as in ")[2]
    run(f"track a.mp4 --detections percent.txt --out out.txt {advice.strip().rstrip('.')}")
    assert Path("out.txt").read_text() == Path("clean.txt").read_text()


def test_tracks_carry_their_class_names_to_eval_and_export():
    boxes = [(frame, kind, 100 * kind, 50, 40, 80) for frame in range(1, 13) for kind in (1, 2)]
    put("found.txt", [(*box, 0.9, box[1]) for box in boxes])
    put("labels/gt/gt.txt", [(*box, 1, 3 - box[1], 1) for box in boxes])
    put("labels/gt/labels.txt", [["car"], ["person"]])
    run("track labels --detections found.txt --classes person,car --out new/")
    assert json.loads(run("eval labels new --json").stdout)["combined"]["HOTA"] == 100
    run("export new/labels.txt --out cvat")
    assert Path("cvat/gt/labels.txt").read_text() == "person\ncar\n"


@pytest.mark.parametrize(
    "line",
    [
        "track --detections found.txt --out a.mp4 b.mp4",
        "track b.mp4 --detections found.txt --out out.txt --render a.mp4",
        "track b.mp4 --detections found.txt --out out.txt --cvat mine.zip",
        "track b.mp4 --detections found.txt --out out.txt --save-detections seqinfo.ini",
        "track frames --detections found.txt --out frames/3.png",
        "track frames --detections found.txt --out seqinfo.ini",
        "draw --tracks tracks.txt --out a.mp4 b.mp4",
        "export tracks.txt --out mine.zip",
        "export tracks.txt --out a.mp4",
    ],
)
def test_no_command_replaces_a_users_file(line):
    put_video("a.mp4")
    put_video("b.mp4")
    put_images(range(12))
    put("seqinfo.ini", [["[Sequence]"]])
    put("tracks.txt", [(1, 1, 5, 5, 5, 5, 1)])
    with zipfile.ZipFile("mine.zip", "w") as archive:
        archive.writestr("notes.txt", "mine")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = contents()
    assert "that UTOPIA wrote" in run(line, 1).stderr
    assert contents() == before
