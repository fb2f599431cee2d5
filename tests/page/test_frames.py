"""The frames that the page is given, from a file and from a stream."""

import os
import threading

import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.formats.addresses import Address
from utopia.formats.sequences import open_sequence
from utopia.formats.video import VideoWriter
from utopia.page.frames import FrameReader
from utopia.page.live_clip import record


def test_steps_and_jumps_in_any_order_give_the_frames_of_plain_decoding(video, monkeypatch):
    monkeypatch.setattr("utopia.page.frames.KEPT_BYTES", 0)
    sequence = open_sequence(video)
    reader, expected = FrameReader(sequence), dict(sequence.frames())
    for number in [5, 6, 7, 6, 5, 4, 14, 39, 40, 40, 1, 2, 40, *np.random.default_rng(0).integers(1, 41, 20).tolist()]:
        assert np.array_equal(reader.read(number), expected[number]), number


def test_a_stream_is_recorded_once_and_drawn_on(serve, folder, tmp_path):
    with VideoWriter("live.mkv", 4) as writer:
        for shade in range(22):
            writer.write(np.full((32, 48, 3), 10 * shade, np.uint8))
    os.mkfifo("pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[(tmp_path / "live.mkv").read_bytes()]).start()
    recording = record(Address.of("pipe"), folder)
    shades, sent = ([image.mean() for _, image in open_sequence(path).frames()] for path in (recording, "live.mkv"))
    assert shades == pytest.approx(sent[:20], abs=4)
    serve(source=recording)
    assert (folder / "gt/frames.txt").exists()
    with pytest.raises(UtopiaError, match="has a recording already"):
        record(Address.of("pipe"), folder)
