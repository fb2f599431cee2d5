"""After any interruption the same `utopia track` goes on, and ends with the files of an unbroken run."""

import errno
import itertools
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from filelock import FileLock
from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.detection.key_frames import KeyFrameDetector
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import read_results
from utopia.formats.video import VideoWriter
from utopia.pipeline import journal, rendering, track_sources

BLOBS = Path(__file__).with_name("blobs.py")
FRAMES = 40
TIMES = np.arange(FRAMES) / 10 + 1.2 * (np.arange(FRAMES) >= 25)


def pictures(texture, seed=0):
    """Three blobs on a dim ground, under a camera that pans."""
    ground = texture(144, 312, seed) // 2
    for frame in range(FRAMES):
        image = ground[:, 2 * frame : 2 * frame + 192].copy()
        for lane, colour in enumerate([(255, 255, 255), (60, 250, 250), (250, 250, 60)]):
            left, top = 15 + 20 * lane + frame * (lane + 1), 10 + 44 * lane
            image[top : top + 30, left : left + 14] = colour
        yield image


def write_video(path, images, times=TIMES):
    with VideoWriter(path, 10) as video:
        for image, time in zip(images, times, strict=True):
            video.write(image, time)


def write_images(folder, images):
    Path(folder).mkdir(parents=True)
    for number, image in enumerate(images, 1):
        cv2.imwrite(f"{folder}/{number}.png", image)


@pytest.fixture
def track(tmp_path, monkeypatch, texture):
    """Runs the command into the folder `into`, and returns how many frames the detector was given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(journal, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(rendering, "MOST_FRAMES_IN_A_PART", 12)
    write_video("clip.mp4", pictures(texture))
    Path("model").mkdir()
    Path("model/config.json").write_text("{}")

    def run(into, *flags, source="clip.mp4", stop_after=None, status=0):
        count = itertools.count()

        def on_frame():
            if next(count) == stop_after:
                raise KeyboardInterrupt

        monkeypatch.setattr(track_sources, "open_model", run.opener(on_frame))
        result = CliRunner().invoke(app, arguments(into, *flags, source=source), catch_exceptions=False)
        assert result.exit_code == (status if stop_after is None else 130), result.output
        run.output = result.output
        return next(count)

    run.opener = runpy.run_path(str(BLOBS))["opener"]
    return run


def arguments(into, *flags, source="clip.mp4"):
    names = {"--out": "tracks.txt", "--render": "tracks.mp4", "--cvat": "cvat.zip", "--save-detections": "seen.txt"}
    outputs = [part for flag, name in names.items() for part in (flag, f"{into}/{name}")]
    return ["track", source, "--model", "model", *outputs, *flags]


def contents(folder):
    """Everything there, hidden files too. A zip holds the time of its writing, so it goes by its members."""

    def read(path):
        if path.suffix != ".zip" or path.is_dir():
            return path.is_file() and path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            return [archive.read(name) for name in archive.namelist()]

    return {str(path.relative_to(folder)): read(path) for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("flags", [(), ("--classes", "a,b"), ("--offline",), ("--objects", "3", "--frames", "4:38")])
def test_two_interruptions_redo_no_frame_and_end_with_the_same_files(track, flags, caplog):
    frames = track("whole", *flags)
    track("broken", *flags, stop_after=9)
    track("broken", *flags, stop_after=20)
    assert [path.name for path in Path("broken").iterdir()] == ["tracks.txt.unfinished"]
    assert track("broken", *flags) == frames - 29 and "after the 29 frames" in caplog.text
    assert contents("broken") == contents("whole") and "tracks.txt.unfinished" not in contents("whole")
    # The blobs stand still during the pause, so the fastest is not where it was expected after it.
    assert len(set(read_results("whole/tracks.txt").between(1, 25).ids)) == 3


def test_a_detector_that_carries_boxes_between_key_frames_goes_on_from_between_two(track):
    class Forgetful(dict):
        """A student and a teacher keep nothing of their own."""

        def __setitem__(self, *_):
            pass

    open_blobs = track.opener

    def opener(on_frame):
        def open_model(*given):
            class Counted(KeyFrameDetector):
                def detect(self, frames):
                    return super().detect(on_frame() or frame for frame in frames)

            model = open_blobs(lambda: None)(*given)
            blobs = model.detector
            blobs.memory = Forgetful()
            detector = Counted(blobs, lambda image: next(blobs.detect([image])).rows, [0], 7)
            return replace(model, detector=detector)

        return open_model

    track.opener = opener
    track("whole")
    track("broken", stop_after=17)
    assert track("broken") == FRAMES - 17 and contents("broken") == contents("whole")


def test_a_kill_at_80_percent_leaves_the_rest_to_do_and_nothing_behind(track, monkeypatch):
    track("whole")
    assert subprocess.run([sys.executable, BLOBS, "32", *arguments("killed")]).returncode == -9
    with next(Path("killed").rglob(journal.BLOCKS_FILE)).open("ab") as blocks:
        blocks.write(b"half a block")
    drawn, draw = [], rendering.picture_of
    monkeypatch.setattr(rendering, "picture_of", lambda frame, *rest: drawn.append(frame.number) or draw(frame, *rest))
    assert track("killed") == FRAMES - 32
    assert drawn == list(range(25, FRAMES + 1))  # two parts of the video were whole
    assert contents("killed") == contents("whole")


@pytest.mark.parametrize(("flags", "syncs"), [((), 1), ((), 31), ((), -6), (("--offline",), 30), (("--offline",), -2)])
def test_a_full_disk_at_any_point_loses_no_more_than_the_frame_in_hand(track, monkeypatch, flags, syncs):
    calls, failing, sync = [], None, os.fsync

    def fill_up(file):
        calls.append(file)
        if failing is not None and len(calls) > failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(file)

    monkeypatch.setattr(os, "fsync", fill_up)
    track("whole", *flags)
    failing, calls = syncs % len(calls), []
    before = track("full", *flags, status=1)
    assert "No space left" in track.output
    failing = None
    assert before + track("full", *flags) <= FRAMES + 1
    assert contents("full") == contents("whole")


def test_work_goes_on_once_a_bad_frame_is_mended_and_not_once_an_earlier_one_changes(track, texture):
    write_images("frames", pictures(texture))
    track("whole", source="frames")
    good = Path("frames/33.png").read_bytes()
    Path("frames/33.png").write_bytes(good[:50])
    for folder in ("mended", "changed"):
        assert track(folder, source="frames", status=1) == 32 and "33.png" in track.output
    Path("frames/33.png").write_bytes(good)
    assert track("mended", source="frames") == FRAMES - 32
    assert contents("mended") == contents("whole")
    shutil.copy("frames/20.png", "frames/21.png")
    assert track("changed", source="frames") == FRAMES


@pytest.mark.parametrize("change", ["video", "model", "--start-score=0.7", "--fps=12", "--frames=2:40", "--offline"])
def test_other_input_never_goes_on_with_the_work(track, texture, change):
    track("out", stop_after=20)
    flags = [change] if change.startswith("--") else []
    if change == "video":  # it begins as the first one does
        write_video("clip.mp4", [*itertools.islice(pictures(texture), 5), *list(pictures(texture, 1))[5:]])
    if change == "model":
        Path("model/config.json").write_text("[]")
    assert track("out", *flags) == track("fresh", *flags)
    assert contents("out") == contents("fresh")


def test_a_mistyped_command_that_is_stopped_leaves_the_work_of_the_right_one(track):
    track("out", stop_after=30)
    track("out", "--classes", "typo", stop_after=2)
    assert track("out") == FRAMES - 30


def test_a_part_that_was_written_is_not_taken_for_the_whole(track, monkeypatch):
    track("whole")
    with monkeypatch.context() as patch:  # as if killed before it could tidy up, and then before it could write
        patch.setattr(track_sources, "remove_unfinished", lambda _: None)
        track("out", "--frames", "1:20")
        patch.setattr("utopia.formats.video_parts.VideoJoiner.add", lambda *_: sys.exit(9))
        assert track("out", status=9) == FRAMES - 20
    assert track("out") == 0 and contents("out") == contents("whole")


def test_finished_sources_are_not_done_again(track, texture):
    Path("clips").mkdir()
    for seed in range(2):
        write_video(f"clips/{seed}.mp4", pictures(texture, seed))
    track("whole", source="clips")
    track("out", source="clips", stop_after=FRAMES + 10)
    first = Path("out/tracks.mp4/0.mp4").stat().st_mtime_ns
    assert track("out", source="clips") == FRAMES - 10
    assert contents("out") == contents("whole") and Path("out/tracks.mp4/0.mp4").stat().st_mtime_ns == first


@pytest.mark.parametrize(("seconds_a_burst", "kept"), [(0.3, 13), (3, 20)])
def test_quick_frames_are_saved_every_two_seconds_and_slow_ones_each(track, monkeypatch, seconds_a_burst, kept):
    """Two workers finish their frames together."""
    ticks, append = [0], journal.Journal.append

    def timed_append(self, *arrays):
        ticks[0] += self.done % 2 == 0
        append(self, *arrays)

    with monkeypatch.context() as patch:
        patch.setattr(journal, "COMMIT_SECONDS", 2)
        patch.setattr(journal, "time", SimpleNamespace(monotonic=lambda: ticks[0] * seconds_a_burst))
        patch.setattr(journal.Journal, "append", timed_append)
        track("out", stop_after=20)
    assert track("out") == FRAMES - kept


def test_damaged_work_is_done_again(track):
    track("whole")
    for name in (journal.STATE_FILE, journal.BLOCKS_FILE):
        track(name, stop_after=20)
        file = next(Path(name).rglob(name))
        file.write_bytes(file.read_bytes()[:-200])
        assert track(name) == FRAMES and contents(name) == contents("whole")


def test_a_second_run_and_a_users_folder_are_refused_before_any_work(track):
    track("busy", stop_after=5)
    with FileLock("busy/tracks.txt.unfinished/lock"):
        assert track("busy", status=1) == 0 and "Another run" in track.output
    Path("mine/tracks.txt.unfinished").mkdir(parents=True)
    Path("mine/tracks.txt.unfinished/notes.txt").write_text("mine")
    assert track("mine", status=1) == 0 and "in the way" in track.output
    assert Path("mine/tracks.txt.unfinished/notes.txt").read_text() == "mine"


def test_a_video_that_has_lost_its_end_keeps_what_was_tracked_and_fails(track, texture):
    write_video("clip.mkv", pictures(texture), np.arange(FRAMES) / 10)
    content = Path("clip.mkv").read_bytes()
    Path("clip.mkv").write_bytes(content[: len(content) * 4 // 5].ljust(len(content), b"\0"))
    frames = track("out", source="clip.mkv", status=1)
    assert 5 < frames < FRAMES and "lost frames" in track.output
    assert read_results("out/tracks.txt").frames.max() == open_sequence("out/tracks.mp4").length == frames


def test_every_row_has_its_identitys_final_class(track):
    track("out", "--classes", "a,b")
    tracks, seen = read_results("out/tracks.txt"), np.loadtxt("out/seen.txt", delimiter=",")
    assert set(seen[seen[:, 3] < 30, 7]) == {1, 2}
    assert set(tracks.classes[tracks.boxes[:, 1] < 30]) == {1} and set(tracks.classes) == {0, 1}


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_the_rendered_video_keeps_the_sources_timing_and_pictures(track, suffix):
    track("out", "--render", f"drawn{suffix}")
    drawn, source = open_sequence(f"drawn{suffix}"), open_sequence("clip.mp4")
    np.testing.assert_allclose(drawn.times, TIMES, atol=0.002)
    for (_, ours), (_, theirs) in zip(drawn.frames(), source.frames(), strict=True):
        assert np.median(cv2.absdiff(ours, theirs)) < 4
