import shutil

import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.formats.images import write_jpeg
from utopia.formats.label_folder import read_done, record_video, write_text
from utopia.formats.sequences import open_sequence


def frames_from_zero(folder, shade=0):
    folder.mkdir()
    for name in range(6):
        write_jpeg(folder / f"{name}.jpg", np.full((32, 48, 3), 20 * name + shade, np.uint8))
    return open_sequence(folder)


@pytest.fixture
def video(tmp_path):
    return frames_from_zero(tmp_path / "video")


@pytest.fixture
def folder(tmp_path, video):
    rows = "2,-1,1,2,10,20,1,2,1\n2,-1,5,5,3,3,0,1,1\n3,-1,9,9,9,9,1,1,1\n6,-1,4,4,2,2,1,1,1\n"
    for name, text in {"gt.txt": rows, "labels.txt": "fish\nsnail\n", "frames.txt": "2\n4\n6\n"}.items():
        write_text(tmp_path / "labels/gt" / name, text)
    record_video(tmp_path / "labels", video)
    return tmp_path / "labels"


def test_exactly_the_listed_frames_are_labelled_and_by_position(folder, video, caplog):
    done = read_done(folder, video)
    assert (done.numbers, done.classes) == ([2, 4, 6], ("fish", "snail"))
    assert (done.objects.frames.tolist(), done.objects.classes.tolist()) == ([2, 6], [1, 0])
    assert done.objects.boxes.tolist() == [[1, 2, 11, 22], [4, 4, 6, 6]]
    assert done.ignored.boxes.tolist() == [[5, 5, 8, 8]]
    assert "does not list frame 3" in caplog.text
    assert read_done(folder, video.cut(3, 5)).numbers == [4]


def test_an_export_with_no_list_is_left_to_other_readers(folder, video):
    (folder / "gt/frames.txt").unlink()
    assert read_done(folder, video) is None


def test_another_video_is_refused_and_a_moved_one_is_not(folder, video, tmp_path):
    with pytest.raises(UtopiaError, match="drawn on another video"):
        read_done(folder, frames_from_zero(tmp_path / "other", shade=7))
    assert read_done(folder, open_sequence(shutil.move(video.path, tmp_path / "moved"))).numbers == [2, 4, 6]
