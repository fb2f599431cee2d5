"""Which frames `adapt --detections` learns from."""

import time

import numpy as np

from utopia.adapting import motion
from utopia.formats.tables import write_results
from utopia.pipeline.sources import open_sources
from utopia.rows import Rows


def test_a_long_recording_is_sampled_wherever_it_has_detections(tmp_path):
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=30\nseqLength=22000\n")
    numbers = np.arange(16001, 22001)
    boxes = np.c_[numbers / 100, 0 * numbers, numbers / 100 + 40, 0 * numbers + 100]
    write_results(tmp_path / "found.txt", Rows(numbers, 0 * numbers - 1, boxes, 0 * numbers + 0.9, 0 * numbers))
    clips = motion._read(open_sources([tmp_path], tmp_path / "found.txt", None), None, 2000, time.monotonic() + 600)
    read = np.array([rows[0, 0] * 100 for clip in clips for rows in clip.detections if len(rows)])
    assert 1500 < len(read) <= 2000 and np.histogram(read, 3, (16001, 22001))[0].all()
