"""The folder: nothing in it is lost, written over or mixed."""

from pathlib import Path

import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.formats.label_folder import read_done, write_text
from utopia.formats.sequences import open_sequence
from utopia.formats.video import VideoWriter
from utopia.page.run import open_page
from utopia.page.store import Store

BOXES = [[10.25, 20.1, 30.37, 40.99, 0], [1, 2, 3, 4, -1]]


@pytest.fixture
def store(video, folder):
    store = Store(folder, open_sequence(video))
    store.begin(["fish"])
    return store


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"gt/gt.txt": "1,4,1,1,9,9,1,1,1\n", "gt/labels.txt": "car\n"}, "labels from another program"),
        ({"notes.txt": "mine"}, "already holds other files"),
        ({"regions.json": "{"}, "not valid JSON"),
    ],
)
def test_a_folder_of_other_things_is_refused_untouched(serve, folder, content, cause):
    for name, text in content.items():
        write_text(folder / name, text)
    before = files(folder)
    with pytest.raises(UtopiaError, match=cause):
        serve()
    assert files(folder) == before


def test_the_folder_of_another_video_of_the_same_name_and_length_is_refused(serve, store, video, folder):
    before = files(folder)
    with VideoWriter(video, 10) as writer:
        for _ in range(40):
            writer.write(np.zeros((200, 320, 3), np.uint8))
    with pytest.raises(UtopiaError, match="drawn on another video"):
        serve()
    assert files(folder) == before


def test_a_folder_of_videos_is_refused_with_the_way_to_label_each(serve, video):
    video.with_name("copy.mp4").write_bytes(video.read_bytes())
    with pytest.raises(UtopiaError, match=r"holds 2 videos.*clip\.mp4 with --out labels/clip"):
        serve(source=video.parent)


def test_one_folder_has_one_page(serve, video, folder):
    serve()
    with pytest.raises(UtopiaError, match="Another `utopia label`"), open_page(video, folder, port=0):
        pass


def test_a_restart_keeps_boxes_exactly_and_classes_in_their_places(store, folder):
    store.set_frame(2, {"boxes": BOXES, "done": True})
    store.set_frame(3, {"boxes": BOXES, "done": False})
    again = Store(folder, store.sequence)
    again.begin(["snail", "Fish"])
    assert again.classes == ["fish", "snail"]
    assert again.frames == {2: {"boxes": BOXES, "done": True}, 3: {"boxes": BOXES, "done": False}}


def test_rows_that_another_program_adds_are_kept_as_unfinished(store, folder):
    store.set_frame(2, {"boxes": BOXES, "done": True})
    with (folder / "gt/gt.txt").open("a") as file:
        file.write("9,-1,5,5,10,10,1,1,1\n")
    store.refresh()
    store.set_frame(4, {"boxes": [], "done": True})
    assert Store(folder, store.sequence).frames[9] == {"boxes": [[5, 5, 15, 15, 0]], "done": False}


@pytest.mark.parametrize("done", [True, False])
@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_failure_between_two_files_loses_no_box(store, folder, monkeypatch, done, writes):
    store.set_frame(2, {"boxes": BOXES, "done": not done})
    replace, allowed = Path.replace, [True] * writes

    def failing(path, target):
        if not allowed:
            raise OSError("disk full")
        return allowed.pop() and replace(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OSError, match="disk full"):
        store.set_frame(2, {"boxes": BOXES, "done": done})
    assert Store(folder, store.sequence).frames[2]["boxes"] == BOXES
    labels = read_done(folder, store.sequence)
    assert labels.objects.frames.tolist() == labels.numbers
