"""Video and detections as people really have them, through `utopia track` and `utopia eval`."""

import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from typer.testing import CliRunner

from utopia import Tracker
from utopia.cli.main import app
from utopia.formats.images import write_jpeg
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import read_results

pytestmark = pytest.mark.usefixtures("street")
FOUND = Path("found/a.txt")


def track(source="videos/a", *flags, detections=FOUND, status=0):
    """The result's text, or what was printed on a failure."""
    arguments = ["track", str(source), "--detections", str(detections), "--out", "out.txt", *flags]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output if status else Path("out.txt").read_text()


def test_unpadded_frames_and_a_spreadsheets_file_give_the_same_tracks():
    expected, frames = track(), Path("vidéo du parc")
    frames.mkdir()
    for number, image in open_sequence("videos/a").frames():
        write_jpeg(frames / f"{number}.JPG", image)
    (frames / "notes.txt").write_text("not a frame")
    rows = [line.replace(",", ".0,", 1).split(",")[:7] for line in reversed(FOUND.read_text().splitlines())]
    saved = "\ufeffframe, id, left, top, width, height, score\r\n\r\n" + "".join(", ".join(r) + "\r\n" for r in rows)
    Path("détections 1.csv").write_bytes(saved.encode())
    assert track(frames, "--fps", "10", detections="détections 1.csv") == expected != ""


@pytest.mark.parametrize(
    ("row", "cause"),
    [("3,9,ten,0,5,5,1", "'ten' in column 3"), ("41,9,0,0,5,5,1", "ends at frame 40"), ("2e9,9,0,0,5,5,1", "range")],
)
def test_a_bad_row_is_named_by_track_and_by_eval(row, cause):
    tracks = track()
    Path("bad.txt").write_text(f"{tracks}{row}\n")
    scored = CliRunner().invoke(app, ["eval", "videos/a", "bad.txt"])
    for printed in (track(detections="bad.txt", status=1), scored.output):
        (line,) = printed.splitlines()
        assert f"bad.txt, line {len(tracks.splitlines()) + 1}: " in line and cause in line
    assert scored.exit_code == 1 and Path("out.txt").read_text() == tracks


def test_unsound_boxes_change_no_track_and_are_told_once():
    expected, unsound = track(), ["5,5,0,0", "50,50,-9,-9", "nan,0,5,5", "0,0,inf,5"]
    FOUND.write_text(FOUND.read_text() + "".join(f"{n},-1,{box},0.9\n" for n in range(1, 41) for box in unsound))
    command = ["track", "videos/a", "--detections", FOUND, "--out", "new.txt", "--render", "new.mp4"]
    told = subprocess.run([sys.executable, "-m", "utopia", *command], check=True, capture_output=True, text=True).stderr
    assert told == "Ignoring detections that have no area or are not finite.\n"
    assert Path("new.txt").read_text() == expected


@pytest.mark.parametrize("box", ["0,100,320,2", "9,9,0.5,0.5", "-4000,-4000,9000,9000"])
def test_wide_tiny_and_huge_boxes_are_tracked(box):
    FOUND.write_text("".join(f"{number},-1,{box},0.9\n" for number in range(1, 41)))
    track()
    assert read_results("out.txt").ids.tolist() == [1] * 40


@pytest.mark.parametrize(("fps", "identities"), [(7, 2), (25, 1), (60, 1)])
def test_a_track_waits_for_seconds_and_not_for_frames(fps, identities):
    FOUND.write_text("".join(f"{number},-1,50,50,20,50,0.9\n" for number in (*range(1, 31), 100)))
    shutil.rmtree("videos/a/img1")
    Path("videos/a/seqinfo.ini").write_text("[Sequence]\nseqLength=100\n")
    track("videos/a", "--fps", str(fps))
    assert read_results("out.txt").ids.max() == identities


def test_a_scene_cut_and_a_blank_frame_move_no_track(texture):
    expected = track()
    for number in range(20, 41):
        write_jpeg(Path(f"videos/a/img1/{number:06d}.jpg"), texture(240, 320, seed=1) * (number != 30))
    assert track() == expected


def test_a_second_video_is_tracked_as_if_alone():
    CliRunner().invoke(app, ["track", "videos", "--detections", "found", "--out", "both"])
    assert track("videos/b é", detections="found/b é.txt") == Path("both/b é.txt").read_text()


def test_a_phones_video_is_drawn_upright_with_each_frame_once_and_named_when_cut_short(texture):
    with av.open("phone.mp4", "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", 25, width=241, height=321, pix_fmt="yuv444p")
        stream.set_display_rotation(90)
        for index, time in enumerate(np.cumsum([1, 3] * 20).tolist()):
            frame = av.VideoFrame.from_ndarray(texture(321, 241, index), format="bgr24")
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    track("phone.mp4", "--render", "drawn.mp4")
    assert set(read_results("out.txt").frames) == set(range(1, 41))
    assert (open_sequence("drawn.mp4").length, open_sequence("drawn.mp4").size) == (40, (322, 242))
    with open(shutil.copy("phone.mp4", "cut.mp4"), "r+b") as file:
        file.truncate(Path("phone.mp4").stat().st_size // 2)
    assert "cut.mp4 is cut short" in track("cut.mp4", status=1)


def test_the_work_of_a_frame_does_not_grow_as_objects_come_and_go():
    tracker, held = Tracker(2), []
    for frame in range(1500):
        left = 1000 * (frame // 3)
        tracks = tracker.update([[left, 0, left + 20, 50, 0.9, 0]], embeddings=[[1, frame % 7]])
        held.append(len(tracker.tracks) + tracker.association.filters.states.array.shape[1])
    assert tracks[0, 4] == 500 and max(held[100:]) == max(held[:100])
