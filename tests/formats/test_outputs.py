"""Outputs replace nothing but earlier outputs."""

import errno
import os
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.export import write_cvat
from utopia.formats.outputs import DETECTIONS, RESULTS, VIDEO, ZIP, check_output, csv_kind
from utopia.formats.tables import Rows, write_results
from utopia.formats.video import VideoWriter

TRACK = Rows.from_tracks(3, np.array([[10, 20, 40.5, 60, 7, 0.9, 0, 0]]))
TABLE = csv_kind("frame,seconds")


@pytest.fixture(autouse=True)
def among_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_results("ours.txt", TRACK)
    write_results("found.txt", Rows.from_detections(1, TRACK.detections()))
    write_cvat("ours.zip", TRACK, ["person"])
    with VideoWriter("ours.mp4", 25) as video:
        video.write(np.zeros((16, 16, 3), np.uint8))
    Path("theirs.mp4").write_bytes(Path("ours.mp4").read_bytes().replace(b"UTOPIA", b"others"))
    with zipfile.ZipFile("theirs.zip", "w") as archive:
        archive.writestr("gt/gt.txt", "corrected by hand")
    texts = {"ours.csv": "frame,seconds\n1,0\n", "gt.txt": "1,1,10.00,20.00,5.00,5.00,1,1,1\n", "model.json": "{}"}
    for name, text in (texts | {"empty.txt": ""}).items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("kind", "own"),
    [(RESULTS, "ours.txt"), (DETECTIONS, "found.txt"), (VIDEO, "ours.mp4"), (ZIP, "ours.zip"), (TABLE, "ours.csv")],
)
def test_only_an_earlier_output_of_the_same_kind_may_be_replaced(kind, own):
    check_output(Path(own), kind)
    check_output(Path("new", own), kind)
    with pytest.raises(UtopiaError, match="also an input"):
        check_output(Path(own), kind, None, Path(own).absolute())
    for other in set(os.listdir()) - {own, "empty.txt"}:
        with pytest.raises(UtopiaError, match=f"{other} exists, and is not a {kind.name} that UTOPIA wrote"):
            check_output(Path(other), kind)


@pytest.mark.parametrize(
    ("path", "kind", "cause"),
    [
        ("new.mp4", RESULTS, "It is text"),
        ("new.xlsx", RESULTS, "It is text"),
        ("000013.jpg", RESULTS, "It is text"),
        ("new.txt", VIDEO, "End its name with .mp4"),
        ("gt.txt/deeper/new.txt", RESULTS, "gt.txt is a file"),
    ],
)
def test_a_path_that_cannot_be_right_is_refused(path, kind, cause):
    with pytest.raises(UtopiaError, match=cause):
        check_output(Path(path), kind)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_is_never_more_open(mode):
    Path("ours.txt").chmod(mode)
    with atomic_path("ours.txt") as partial:
        partial.write_text("new")
        assert not stat.S_IMODE(partial.stat().st_mode) & ~mode
    assert (stat.S_IMODE(Path("ours.txt").stat().st_mode), Path("ours.txt").read_text()) == (mode, "new")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_added_to_the_log_that_it_points_at(name):
    Path("log").write_text("earlier\n")
    code = "import sys; from utopia.formats.tables import *; write_results(sys.argv[1], read_results('ours.txt'))"
    with open("log", "a") as log:
        subprocess.run([sys.executable, "-c", code, name], stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + Path("ours.txt").read_text()


@pytest.mark.parametrize("number", [errno.EFBIG, errno.ENOSPC])
def test_a_write_that_finds_no_room_names_its_file(number):
    with pytest.raises(OSError, match=r"new\.txt") as error, atomic_path("new.txt"):
        raise OSError(number, os.strerror(number))
    assert error.value.errno == number
