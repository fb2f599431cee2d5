"""The tracker goes by each frame's own time."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import utopia
from utopia.cli.main import app
from utopia.evaluation.scoring import score
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import read_results
from utopia.formats.video import VideoWriter

PAUSE_AFTER = 262


def tracked(folder, name, times, *flags):
    with VideoWriter(folder / f"{name}.mp4", 30) as video:
        for time in times:
            video.write(np.zeros((16, 16, 3), np.uint8), time)
    arguments = ["track", str(folder / f"{name}.mp4"), "--out", str(folder / f"{name}.txt"), *map(str, flags)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return read_results(folder / f"{name}.txt")


@pytest.mark.parametrize("flags", [(), ("--offline",)])
def test_an_hours_pause_in_mot17_09_splits_only_the_identities_that_span_it(sample_data, tmp_path, flags):
    files = [sample_data / kind / "MOT17/MOT17-09-FRCNN.txt" for kind in ("detections", "camera")]
    flags, steady_times = ("--detections", files[0], "--camera", files[1], *flags), np.arange(525) / 30
    steady = tracked(tmp_path, "steady", steady_times, *flags)
    paused = tracked(tmp_path, "paused", steady_times + 3600 * (np.arange(525) >= PAUSE_AFTER), *flags)
    assert not set(paused.between(1, PAUSE_AFTER).ids) & set(paused.between(PAUSE_AFTER + 1, 525).ids)

    # With those identities split by hand, the steady run is what the paused one should be.
    split = replace(steady, ids=steady.ids + 1000 * (steady.frames > PAUSE_AFTER))
    sequence = open_sequence(sample_data / "MOT17/train/MOT17-09-FRCNN")
    ours, ideal = (score({sequence: rows})["combined"] for rows in (paused, split))
    assert ours["HOTA"] > ideal["HOTA"] - 1.5 and len(set(paused.ids)) <= len(set(split.ids)) + 2


def test_video_tracker_takes_each_frames_time(monkeypatch):
    opener = runpy.run_path(str(Path(__file__).with_name("blobs.py")))["opener"]
    monkeypatch.setattr("utopia.pipeline.video_tracker.open_model", opener(lambda: None))
    tracker, image = utopia.VideoTracker(fps=30, lost_seconds=2), np.zeros((64, 64, 3), np.uint8)
    image[20:50, 20:35] = 255
    times = [100, 100.1, 100.2, 101.5, 101.6, 105, 105.1]
    tracks = [tracker.update(image, time=time) for time in times]
    assert [rows[0, 4] for rows in tracks] == [1, 1, 1, 1, 1, 2, 2]
    tracker.reset()  # the detector forgets the video too
    np.testing.assert_array_equal([tracker.update(image, time=time) for time in times], tracks)
