"""Data as people really keep it, through the runner of tools/train.py and tools/test.py, and through Python."""

import multiprocessing
import shutil

import numpy as np
import pytest
import torch

from utopia import VideoTracker
from utopia.datasets.toy import CLASSES, toy_video
from utopia.errors import UtopiaError
from utopia.formats.images import write_jpeg
from utopia.formats.sequences import open_sequence, write_sequence
from utopia.formats.tables import read_results
from utopia.models.checkpoints import read_checkpoint
from utopia.rows import Rows

FRAMES = 12
BY_MOTION = {"_delete_": True, "type": "Tracker", "start_score": 0.3}


@pytest.fixture
def video(tmp_path):
    write_sequence(tmp_path / "clean/a", *toy_video("day", 7, FRAMES), 15, CLASSES)
    return tmp_path / "clean/a"


@pytest.fixture
def runner_on(toy, trained):
    def build(folder, **changes):
        videos = [{"path": str(folder)}]
        places = {"train_dataloader.dataset.source.videos": videos, "test_dataloader.videos": videos}
        return toy.runner("aug", folder.with_name("run"), load_from=str(trained), **places, **changes)

    return build


def edit(path, change):
    path.write_bytes(change(path.read_text()).encode())


def test_untidy_frames_and_labels_train_and_score_as_clean_ones(video, runner_on, tmp_path):
    untidy = shutil.copytree(video, tmp_path / "vidéos du parc/a")
    for frame in list((untidy / "img1").iterdir()):
        frame.rename(frame.with_name(f"{int(frame.stem)}.JPG"))
    (untidy / "img1/Thumbs.db").write_text("not a frame")
    header = "\ufeffframe,id,left,top,width,height,flag,class,visibility\n\n"
    edit(untidy / "gt/gt.txt", lambda text: (header + text).replace(",", ", ").replace("\n", "\r\n"))
    for name in ("gt/labels.txt", "seqinfo.ini"):
        edit(untidy / name, lambda text: "\ufeff" + text.replace("\n", "\r\n"))
    outcomes = []
    for folder in (video, untidy):
        runner = runner_on(folder)
        runner.train()
        outcomes.append((read_checkpoint(runner.work_dir)["state_dict"], runner.test()))
    torch.testing.assert_close(outcomes[0][0], outcomes[1][0], rtol=0, atol=0)
    assert outcomes[0][1] == outcomes[1][1] and outcomes[0][1]["combined"]["TP"]


@pytest.mark.parametrize("command", ["train", "test"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3,99,ten,0,5,5,1,1,1", "'ten' in column 3"),
        ("13,99,0,0,5,5,1,1,1", "frame 13 is outside the video|frame 13 has no image"),
        ("2000000000,99,0,0,5,5,1,1,1", "outside the range|frame 2000000000 has no image"),
        ("3,1,0,0,5,5,1,1,1", "id 1 appears twice"),
    ],
)
def test_a_bad_label_is_named_before_any_work(video, runner_on, command, row, cause):
    edit(video / "gt/gt.txt", lambda text: f"{text}{row}\n")
    with pytest.raises(UtopiaError, match=rf"gt\.txt, line {7 * FRAMES + 1}: .*({cause})"):
        getattr(runner_on(video), command)()
    assert not {".pth", ".txt"} & {path.suffix for path in video.with_name("run").rglob("*")}


@pytest.mark.parametrize("command", ["train", "test"])
@pytest.mark.parametrize("cause", ["corrupt", "one size"])
def test_a_bad_frame_is_named_and_gives_no_result(video, runner_on, command, cause):
    frame = video / "img1/000005.jpg"
    frame.write_bytes(b"\xff\xd8") if cause == "corrupt" else write_jpeg(frame, np.zeros((64, 64, 3), np.uint8))
    with pytest.raises(UtopiaError, match=rf"000005\.jpg .*{cause}"):
        getattr(runner_on(video, train_cfg__max_iters=FRAMES), command)()
    assert not list(video.with_name("run").glob("results/*"))


def test_a_corrupt_frame_met_by_a_loading_worker_is_one_line_and_stops_it(video, runner_on):
    (video / "img1/000005.jpg").write_bytes(b"\xff\xd8")
    with pytest.raises(UtopiaError, match=r"000005\.jpg is corrupt") as error:
        runner_on(video, train_cfg__max_iters=FRAMES, train_dataloader__num_workers=1).train()
    assert "Traceback" not in str(error.value)
    assert multiprocessing.active_children() == []


def test_unsound_and_extreme_labels_train_to_finite_weights(video, runner_on):
    boxes = ["0,0,0,0", "50,50,-9,-9", "nan,0,5,5", "0,0,inf,5", "0,60,190,1", "9,9,0.01,0.01", "-900,-900,4000,4000"]
    rows = (f"{frame + 1},{90 + at},{box},1,1,1\n" for frame in range(FRAMES) for at, box in enumerate(boxes))
    edit(video / "gt/gt.txt", lambda text: text + "".join(rows))
    runner = runner_on(video, train_cfg__max_iters=FRAMES, model__source_pastes=3)
    runner.train()
    assert all(value.isfinite().all() for value in read_checkpoint(runner.work_dir)["state_dict"].values())
    assert np.isfinite(runner.test()["combined"]["HOTA"])


@pytest.mark.parametrize("tracker", [{}, BY_MOTION], ids=["appearance", "both"])
def test_a_video_with_nothing_in_it_trains_and_gives_an_empty_result(tmp_path, runner_on, tracker):
    write_sequence(tmp_path / "empty", np.zeros((4, 128, 192, 3), np.uint8), Rows.empty(), 15, CLASSES)
    nothing = {"model.network.detector.test_cfg.rcnn.score_thr": 1}
    runner = runner_on(tmp_path / "empty", test_cfg__tracker=tracker, **nothing)
    runner.train()
    assert runner.test()["combined"]["FP"] == 0
    assert (tmp_path / "run/results/empty.txt").read_text() == ""


def test_the_test_loop_follows_each_videos_rate_and_tracks_it_as_if_alone(video, runner_on, trained, one_thread):
    slow = shutil.copytree(video, video.with_name("b"))
    edit(slow / "seqinfo.ini", lambda text: text.replace("frameRate=15", "frameRate=2"))
    runner_on(video.parent, test_cfg__tracker=BY_MOTION, test_cfg__odds=0.25).test()
    written = [read_results(video.parent.with_name("run") / f"results/{name}.txt") for name in "ab"]
    trackers = [VideoTracker(trained, fps=fps, start_score=0.3) for fps in (15, 2)]
    images = [image for _, image in open_sequence(video).frames()]
    in_turn = [[tracker.update(image) for tracker in trackers] for image in images]
    for rows, frames in zip(written, zip(*in_turn, strict=True), strict=True):
        np.testing.assert_allclose(np.c_[rows.boxes, rows.ids], np.concatenate(frames)[:, :5], atol=0.011)
    assert written[0].boxes.tolist() != written[1].boxes.tolist()
    trackers[0].reset()
    for image, (rows, _) in zip(images, in_turn, strict=True):
        np.testing.assert_array_equal(trackers[0].update(image), rows)


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (129, 191)])
def test_python_takes_frames_of_any_size_and_names_what_is_no_frame(trained, size):
    tracker = VideoTracker(trained)
    assert np.isfinite(tracker.update(np.zeros((*size, 3), np.uint8))).all()
    for wrong in (None, np.zeros(size, np.uint8), np.zeros((*size, 3))):
        with pytest.raises(ValueError, match="BGR uint8"):
            tracker.update(wrong)


def test_a_run_deletes_no_file_that_it_did_not_write(video, runner_on):
    own = [video.with_name("run") / name for name in ("iter_999.pth", "best.pth", "results/mine.txt")]
    own[-1].parent.mkdir(parents=True)
    for path in own:
        path.write_text("mine")
    runner = runner_on(video, default_hooks__checkpoint__interval=1)
    runner.train()
    runner.test()
    assert all(path.read_text() == "mine" for path in own)
