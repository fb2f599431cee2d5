import os
import signal
import subprocess
import time
from contextlib import contextmanager

import av
import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

from benchmarks.cameras import (
    FPS,
    LANES,
    MEDIAMTX,
    PASSWORD,
    HttpCamera,
    RtspCamera,
    encode,
    scene,
    squares_in,
    stand_in_command,
)
from utopia.cli.main import app
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import write_results
from utopia.rows import Rows

OUTPUTS = ["--out", "tracks.txt", "--table", "tracks.csv", "--summary", "summary.csv", "--render", "tracks.mp4"]
needs_mediamtx = pytest.mark.skipif(not MEDIAMTX, reason="needs the RTSP server that .ci/install-mediamtx installs")
CAMERAS = [HttpCamera, pytest.param(RtspCamera, marks=needs_mediamtx)]


@pytest.fixture
def out(tmp_path, monkeypatch):
    (folder := tmp_path / "out").mkdir()
    monkeypatch.chdir(folder)
    return folder


@contextmanager
def tracking(source, *more, seconds_a_frame=0.2):
    command = stand_in_command(seconds_a_frame, "track", source, *OUTPUTS, *more)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_frames(process, out, count, after=0.0):
    """Until the growing table holds so many frames from `after` seconds on. Returns its last time."""
    for _ in range(1200):
        assert process.poll() is None, process.stdout.read()
        if (table := out / "tracks.csv").exists() and table.stat().st_size:
            seconds = pandas.read_csv(table).seconds
            if seconds[seconds >= after].nunique() >= count:
                return seconds.max()
        time.sleep(0.05)
    pytest.fail("No rows came.")


def times_in(video):
    with av.open(str(video)) as container:
        return np.array([frame.time for frame in container.decode(video=0)])


@pytest.mark.parametrize(
    ("kind", "ending"), [(HttpCamera, signal.SIGINT), pytest.param(RtspCamera, signal.SIGTERM, marks=needs_mediamtx)]
)
def test_identities_survive_an_outage_and_a_signal_leaves_whole_files(kind, ending, out, tmp_path):
    with kind(tmp_path) as camera, tracking(camera.url) as process:
        dropped_at = wait_for_frames(process, out, 5)
        camera.drop(2)
        wait_for_frames(process, out, 3, after=dropped_at + 2)
        process.send_signal(ending)
        said = process.communicate(timeout=30)[0].decode()
    assert process.returncode == 0 and said.count("Lost") == said.count("is back") == 1 and "Warning" not in said
    table, summary = pandas.read_csv("tracks.csv"), pandas.read_csv("summary.csv")
    assert table.id.nunique() == len(summary) == len(LANES) and table.groupby("id").y.std().max() < 2
    times = table.seconds.unique()
    assert np.diff(times).max() > 2 and np.median(np.diff(times)) > 0.15
    # The squares move a pixel a frame, so time is right on both sides of the outage if they stay on one line.
    assert np.ptp(table.left - table.seconds * FPS) < 0.4 * FPS
    assert len(np.loadtxt("tracks.txt", delimiter=",")) == len(table)
    np.testing.assert_allclose(times_in("tracks.mp4"), times, atol=0.002)
    assert open_sequence(out / "tracks.mp4").length == len(times)
    assert PASSWORD not in said and not any(
        PASSWORD.encode() in file.read_bytes() + bytes(file) for file in out.iterdir()
    )


def test_a_kill_leaves_rows_and_video_and_the_next_run_keeps_them(out, tmp_path):
    with HttpCamera(tmp_path) as camera:
        with tracking(camera.url, seconds_a_frame=0) as process:
            wait_for_frames(process, out, 1, after=1.5)
        rows = (out / "tracks.csv").read_bytes()
        assert rows.endswith(b"\n") and times_in("tracks.mp4").max() > 0.8
        with tracking(camera.url, "--frames", ":5", seconds_a_frame=0) as process:
            assert b"earlier run are kept" in process.communicate(timeout=60)[0] and process.returncode == 0
    assert [file.read_bytes() for file in out.glob("tracks.2*.csv")] == [rows] and len(list(out.glob("*.mp4"))) == 2
    assert pandas.read_csv("tracks.csv").frame.max() <= 5


def test_standard_input_is_tracked_as_it_comes_and_a_signal_ends_the_wait_for_more(out, tmp_path):
    encode(str(tmp_path / "clip.mkv"), "matroska", range(30))
    with tracking("-", seconds_a_frame=0.01) as process:
        process.stdin.write((tmp_path / "clip.mkv").read_bytes())
        process.stdin.flush()
        wait_for_frames(process, out, 30)
        process.terminate()
        assert process.wait(30) == 0
    assert len(times_in("tracks.mp4")) == 30 and pandas.read_csv("summary.csv").boxes.tolist() == [30] * len(LANES)


def test_an_mp4_may_be_redirected_to_standard_input_though_its_index_is_at_its_end(out, tmp_path):
    encode(str(tmp_path / "clip.mp4"), "mp4", range(0, 2000, 7), "mpeg4")
    assert (tmp_path / "clip.mp4").stat().st_size > 2**16  # more than FFmpeg would hold on to
    with (tmp_path / "clip.mp4").open("rb") as clip:
        command = stand_in_command(0, "track", "-", "--frames", ":9", "--out", "/dev/stdout")
        printed = subprocess.run(command, stdin=clip, capture_output=True, check=True, text=True).stdout
    assert np.loadtxt(printed.splitlines(), delimiter=",").shape == (9 * len(LANES), 10)


@pytest.mark.parametrize("flags", [[], ["--offline"], ["--frames", "5:20"]])
def test_a_named_pipe_gives_the_tracks_of_its_file(out, flags):
    encode("clip.ts", "mpegts", range(30))
    write_results("found.txt", [Rows.from_detections(index + 1, squares_in(scene(index))) for index in range(30)])
    os.mkfifo("pipe")
    with subprocess.Popen("cat clip.ts > pipe", shell=True):
        for source in ("pipe", "clip.ts"):
            arguments = [source, "--detections", "found.txt", "--out", f"{source}.txt", "--table", f"{source}.csv"]
            assert CliRunner().invoke(app, ["track", *arguments, *flags], catch_exceptions=False).exit_code == 0
    assert len(pandas.read_csv("pipe.csv")) > 40 and (out / "pipe.csv").read_text() == (out / "clip.ts.csv").read_text()


@pytest.mark.parametrize("kind", CAMERAS)
def test_mistakes_are_named_at_once_and_without_the_password(kind, out, tmp_path):
    with kind(tmp_path) as camera:
        for arguments, cause in [
            (["track", camera.url.replace(PASSWORD, f"{PASSWORD}x")], "401"),
            (["track", camera.url, "--offline"], "is live"),
            (["track", camera.url, "--half", "first"], "is a stream"),
            (["track", "road.mp4", camera.url], "a command of its own"),
            (["draw", camera.url], "127.0.0.1"),
        ]:
            result = CliRunner().invoke(app, [*arguments, "--out", "result"], catch_exceptions=False)
            assert result.exit_code == 1 and cause in result.stderr and PASSWORD not in result.output
    assert not list(out.iterdir())
