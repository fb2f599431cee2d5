"""Folders of images as cameras, microscopes and people leave them."""

import shutil

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from utopia.errors import UtopiaError
from utopia.formats.sequences import find_sequences, open_sequence
from utopia.formats.video import VideoWriter


def put_images(folder, names):
    """Plain images whose grey level is 10 times their place in `names`, from 1."""
    folder.mkdir(exist_ok=True)
    for place, name in enumerate(names, 1):
        Image.new("RGB", (32, 24), (10 * place,) * 3).save(folder / name)
    return folder


def put_video(path, count=5, form=None):
    with av.open(str(path), "w", form) as container:
        stream = container.add_stream("libx264", 25, width=32, height=24)
        for _ in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((24, 32, 3), np.uint8))))
        container.mux(stream.encode())


def places(sequence):
    return [round(image.mean() / 10) for _, image in sequence.frames()]


@pytest.mark.parametrize(
    ("stems", "times"),
    [
        ("1700000000.04 1700000000.08 1700000000.12 1700000000.2 1700000001", [0, 0.04, 0.08, 0.16, 0.96]),
        ("t0.96 t1.0 t1.04 t1.2 t11.2", [0, 0.04, 0.08, 0.24, 10.24]),
        ("0.04 0.08 0.12 0.2", [0, 0.04, 0.08, 0.16]),
        ("1403636579763555584 1403636579813555584 1403640179813555584", [0, 0.05, 3600.05]),
        ("cam2_1700000000950 cam2_1700000001000 cam2_1700000001100", [0, 0.05, 0.15]),
        ("7_1700000000950000 8_1700000001000000 9_1700000001100000", [0, 0.05, 0.15]),
        ("1700000000_950000000 1700000001_000000000 1700000001_100000000", [0, 0.05, 0.15]),
        ("31-01-2026_23-59-58 31-01-2026_23-59-59 01-02-2026_00-00-02", [0, 1, 4]),
        ("01.02.2026_23.59.59 02.02.2026_00.00.00 02.02.2026_00.00.02", [0, 1, 3]),
        ("12-31-2025_235959 01-01-2026_000000 01-01-2026_000002", [0, 1, 3]),
        ("31-Jan-2026_23-59-59 01-Feb-2026_00-00-00 01-Feb-2026_00-00-02", [0, 1, 3]),
        ("2026-01-31_at_11.59.59PM 2026-02-01_at_12.00.00AM 2026-02-01_at_1.00.00AM", [0, 1, 3601]),
        ("IMG_20260131_235959_900 IMG_20260201_000000_000 IMG_20260201_000000_300", [0, 0.1, 0.4]),
        ("20260131235959900 20260201000000000 20260201000000300", [0, 0.1, 0.4]),
        ("2026-01-31T12-00-00.5 2026-01-31T12-00-00.75 2026-01-31T12-00-02", [0, 0.25, 1.5]),
        ("2026-01-31_12-00 2026-01-31_12-05 2026-01-31_12-15", [0, 300, 900]),
        ("12-00-59 12-01-00 12-01-02", [0, 1, 3]),
        ("20260131120000-01 20260131120001-00 20260131120001-01 20260131120002-00", [0, 0.5, 1, 1.5]),
    ],
)
def test_times_in_names_give_the_order_and_the_times(tmp_path, stems, times):
    sequence = open_sequence(put_images(tmp_path, [f"{stem}.png" for stem in stems.split()]))
    assert (places(sequence), sequence.fps_is_assumed) == (list(range(1, len(times) + 1)), False)
    np.testing.assert_allclose(sequence.times, times, atol=1e-5)


@pytest.mark.parametrize(
    "stems",
    [
        "0000000001 0000000002 0000000003",
        "0 5 10 15",
        "shot_01.0009 shot_01.0010 shot_02.0001",
        "clip1.8 clip1.9 clip1.10 clip1.11",
        "VID_20260131_120000_0009 VID_20260131_120000_0010 VID_20260131_120000_0011",
        "VID_20260131_120000_0100 VID_20260131_120000_0200 VID_20260131_120000_0300",
        "VID_20260131_120000_001 VID_20260131_120000_002 VID_20260131_130000_001 VID_20260131_130000_002",
        "2026-01-31_000058 2026-01-31_000059 2026-01-31_000060 2026-01-31_000061",
        "31-01-2026_1 31-01-2026_2 01-02-2026_1",
        "1_jpg.rf.9f3a 2_jpg.rf.b77c1 10_jpg.rf.0e",
        "a b c",
    ],
)
def test_other_numbers_in_names_give_the_order_alone(tmp_path, stems, caplog):
    sequence = open_sequence(put_images(tmp_path, [f"{stem}.png" for stem in stems.split()]))
    assert (places(sequence), sequence.fps_is_assumed, sequence.steps) == ([*sequence.numbers], True, None)
    assert sequence.length == len(stems.split()) and not caplog.text


def test_dates_that_can_be_read_in_two_ways_are_refused(tmp_path):
    with pytest.raises(UtopiaError, match="the day or the month first"):
        open_sequence(put_images(tmp_path, ["01-02-2026_12-00-00.png", "02-01-2026_12-00-00.png"]))


def test_time_passes_over_a_missing_frame_at_any_rate(tmp_path, caplog):
    sequence = open_sequence(put_images(tmp_path, [f"{number:06d}.jpg" for number in (1, 2, 3, 5, 6)]), fps=10)
    assert (places(sequence), sequence.times.tolist()) == ([1, 2, 3, 4, 5], [0, 0.1, 0.2, 0.4, 0.5])
    assert "between 000003.jpg and 000005.jpg" in caplog.text


@pytest.mark.parametrize("others", [["{}_mask.png"], ["mask_{}.png"], ["{}_mask1.png", "{}_mask2.png", "{}_depth.png"]])
def test_masks_beside_frames_are_not_frames(tmp_path, others):
    put_images(tmp_path, [other.format(f"{number:04d}") for number in range(1, 6) for other in others])
    sequence = open_sequence(put_images(tmp_path, [f"{number:04d}.jpg" for number in range(1, 6)]))
    assert places(sequence) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("pattern", ["cam{0}_{1:04d}.png", "{1}_c{0}.png"])
def test_two_cameras_frames_in_one_folder_are_refused(tmp_path, pattern):
    put_images(tmp_path, [pattern.format(camera, number) for camera in (1, 2) for number in range(5)])
    with pytest.raises(UtopiaError, match="two series of images"):
        open_sequence(tmp_path)


@pytest.mark.parametrize("other", [range(1, 9), range(1, 5)])
def test_two_series_in_one_folder_are_refused(tmp_path, other):
    put_images(tmp_path, [*(f"left_{n}.png" for n in range(1, 9)), *(f"right_{n}.png" for n in other)])
    with pytest.raises(UtopiaError, match=r"two series of images, such as left_1\.png and right_1\.png"):
        open_sequence(tmp_path)


@pytest.mark.parametrize(
    ("name", "kind", "black", "step", "channels"),
    [
        ("{}.png", np.uint16, 0, 16, 3),
        ("{}.tif", np.uint16, 7000, 4, 1),
        ("{}.tif", np.float32, 0, 1 / 255, 1),
        ("{}.tif", np.float32, -20, 0.5, 3),
        ("{}.tif", np.float64, 0, 1e-6, 1),
    ],
)
def test_deep_images_share_one_scale_that_fills_the_range(tmp_path, name, kind, black, step, channels):
    for number, level in enumerate([0, 100, 255]):
        image = np.full((24, 32, channels), black + level * step, kind)
        image[5, 5] = 60_000  # a hot pixel
        cv2.imwrite(str(tmp_path / name.format(number)), image)
    sequence = open_sequence(tmp_path)
    assert sequence.read_frame(2)[0, 0].tolist() == [100] * 3
    assert [image[0, 0, 0] for _, image in sequence.frames()] == [0, 100, 255]


@pytest.mark.parametrize(("name", "fps"), [("a.tif", 30), ("a.png", 10), ("a.webp", 10), ("a.gif", 10)])
def test_every_page_of_a_stack_is_a_frame(tmp_path, name, fps):
    first, *rest = (Image.new("RGB", (32, 24), (10 * place,) * 3) for place in range(1, 21))
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=100, lossless=True)
    sequence = open_sequence(tmp_path / name)
    assert (places(sequence), sequence.fps, sequence.read_frame(18).mean()) == (list(range(1, 21)), fps, 180)
    shutil.copy(tmp_path / name, tmp_path / f"b{name[1:]}")
    assert [each.length for each in find_sequences(tmp_path)] == [20, 20]


def test_a_stack_follows_what_imagej_wrote_in_it(tmp_path):
    first, *rest = (Image.fromarray(np.full((24, 32), level, np.uint16)) for level in (0, 1600, 4080, 0))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, description="images=4\nfinterval=0.5\n")
    sequence = open_sequence(tmp_path / "a.tif")
    assert ([image.mean() for _, image in sequence.frames()], sequence.fps) == ([0, 100, 255, 0], 2)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, description="images=4\nchannels=2\nframes=2\n")
    with pytest.raises(UtopiaError, match="one page for each moment"):
        open_sequence(tmp_path / "a.tif")


def test_each_video_of_a_folder_is_found_whatever_its_suffix(tmp_path):
    forms = {"a.mp4": None, "b.3gp": None, "c.m2ts": "mpegts", "d.h264": None, "e.nut": None, "f.dav": "h264"}
    for name, form in (forms | {"a.lrv": "mp4"}).items():
        put_video(tmp_path / name, form=form)
    put_images(tmp_path, ["a.jpg"])
    for name in ("a.srt", "notes", "b.xml", "labels.npy"):
        (tmp_path / name).write_text("1\n00:00:00,000 --> 00:00:01,000\ntext\n")
    assert [(each.name, each.length) for each in find_sequences(tmp_path)] == [(name, 5) for name in "abcdef"]


def test_photos_beside_a_clip_are_not_taken_for_the_video(tmp_path):
    put_video(put_images(tmp_path, [f"IMG_000{number}.jpg" for number in (1, 2, 3)]) / "IMG_0004.mp4")
    with pytest.raises(UtopiaError, match=r"both images, such as IMG_0001\.jpg, and videos, such as IMG_0004\.mp4"):
        find_sequences(tmp_path)


def test_frames_stay_frames_beside_a_video_of_them(tmp_path):
    put_video(put_images(tmp_path, [f"{number}.jpg" for number in range(1, 6)]) / "original.mp4")
    with VideoWriter(tmp_path / "tracks.mp4", 25) as video:
        video.write(np.zeros((24, 32, 3), np.uint8))
    assert [places(each) for each in find_sequences(tmp_path)] == [[1, 2, 3, 4, 5]]


def test_a_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    names = [f"{number}.bmp" for number in range(1, 6)]
    first, copy = (open_sequence(put_images(tmp_path / name, names)) for name in "ab")
    assert first.fingerprint() == copy.fingerprint()
    put_images(tmp_path / "b", ["4.bmp"])
    assert first.fingerprint() != copy.fingerprint() and first.fingerprint(3) == copy.fingerprint(3)
