"""Video as phones and broken copies leave it, and the video that we write."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.formats.drawing import draw_tracks, identity_colour
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import Rows
from utopia.formats.video import VideoWriter


def picture(index, size=(64, 48)):
    """Noise, with a top left corner whose grey level gives the index."""
    image = np.random.default_rng(index).integers(0, 255, (size[1], size[0], 3), np.uint8)
    image[:16, :16] = 20 + 7 * index
    return image


def indices(sequence):
    return [round((image[4:12, 4:12].mean() - 20) / 7) for _, image in sequence.frames()]


def packet_places(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux()]


def encode(
    path, times, codec="libx264", size=(64, 48), rotation=0, pixels="yuv420p", options=None, sound=0, codec_options=None
):
    """`times` are in frames of 1/25 s. `sound` is the seconds of audio."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            codec, 25, codec_options, width=size[0], height=size[1], pix_fmt=pixels, bit_rate=4_000_000
        )
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        if rotation:
            stream.set_display_rotation(rotation)
        for index, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(picture(index, size), format="bgr24")
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("é 1.mp4", "libx264"),
        ("a:b.MOV", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.avi", "libx264"),
        ("a.webm", "libvpx"),
    ],
)
def test_each_frame_comes_once_in_order(tmp_path, name, codec):
    sequence = open_sequence(encode(tmp_path / name, range(12), codec))
    assert (sequence.last, sequence.fps, sequence.size) == (12, 25, (64, 48))
    assert indices(sequence) == list(range(12))


def test_a_cut_keeps_the_videos_frame_numbers(tmp_path):
    sequence = open_sequence(encode(tmp_path / "a.mp4", range(12))).cut(4, 6)
    assert ([number for number, _ in sequence.frames()], indices(sequence)) == ([4, 5, 6], [3, 4, 5])
    np.testing.assert_array_equal(sequence.read_frame(4), next(sequence.frames())[1])


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_rotation_tag_turns_frames_as_opencvs_player_does(tmp_path, rotation):
    path = encode(tmp_path / "a.mp4", range(2), rotation=rotation)
    player = cv2.VideoCapture(str(path))
    player.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    sequence, (_, expected) = open_sequence(path), player.read()
    assert sequence.size == ((64, 48) if rotation == 180 else (48, 64))
    assert np.abs(sequence.read_frame(1).astype(int) - expected).mean() < 10


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_gives_each_frame_once_and_the_mean_rate(tmp_path, name):
    sequence = open_sequence(encode(tmp_path / name, [0, 1, 2, 3, 10, 11, 30, 31, 32, 33, 50]))
    assert (indices(sequence), sequence.fps) == (list(range(11)), pytest.approx(5))


@pytest.mark.parametrize("stated", [5, 500])
def test_a_wrong_count_in_the_header_is_not_believed(tmp_path, stated):
    path = encode(tmp_path / "a.avi", range(12), "mpeg4")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, stated)
    struct.pack_into("<I", data, data.index(b"strh") + 40, stated)
    path.write_bytes(data)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == stated
    assert (open_sequence(path).last, indices(open_sequence(path))) == (12, list(range(12)))


def test_frames_hidden_by_an_edit_list_are_not_counted(tmp_path):
    sequence = open_sequence(encode(tmp_path / "a.mp4", range(-4, 8)))
    assert (sequence.last, indices(sequence)) == (8, list(range(4, 12)))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_outlasts_the_picture_is_no_fault(tmp_path, name):
    assert open_sequence(encode(tmp_path / name, range(12), sound=3)).last == 12


def test_odd_sizes_are_read_as_they_are(tmp_path):
    sequence = open_sequence(encode(tmp_path / "a.mp4", range(2), size=(65, 47), pixels="yuv444p"))
    assert sequence.read_frame(2).shape == (47, 65, 3)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", None),
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mkv", "libx264", None),
        ("a.avi", "mpeg4", None),
    ],
)
def test_a_truncated_video_is_named_before_any_work(tmp_path, name, codec, options):
    path = encode(tmp_path / name, range(30), codec, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UtopiaError, match=f"{name} is cut short"):
        open_sequence(path)


def test_damage_that_the_decoder_can_patch_is_named(tmp_path, caplog):
    path = encode(tmp_path / "a.mp4", range(30))
    start, size = packet_places(path)[15]
    data = path.read_bytes()
    path.write_bytes(data[: start + size // 2] + bytes(size - size // 2) + data[start + size :])
    assert len(indices(open_sequence(path))) == 30
    assert caplog.text.count("a.mp4 is damaged at frame") == 1


def test_damage_that_stops_the_decoder_is_named(tmp_path):
    path = encode(tmp_path / "a.mp4", range(30))
    (start, size), data = packet_places(path)[15], path.read_bytes()
    path.write_bytes(data[:start] + b"\xff" * size + data[start + size :])
    with pytest.raises(UtopiaError, match=r"a\.mp4 is cut short, damaged"):
        indices(open_sequence(path))


def test_a_video_cut_exactly_between_frames_is_still_named(tmp_path):
    path = encode(tmp_path / "a.mp4", range(30), options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: packet_places(path)[29][0]])
    with pytest.raises(UtopiaError, match="cut short after 29 frames"):
        open_sequence(path)


@pytest.mark.parametrize(
    ("name", "content"), [("a.mp4", b""), ("gt.txt", b"1,1,0,0,5,5,1,1,1\n" * 200)], ids=["empty", "text"]
)
def test_what_is_not_video_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UtopiaError, match=f"{name}.*video"):
        open_sequence(tmp_path / name)


@pytest.mark.parametrize("fps", [7, 30000 / 1001])
def test_opencv_plays_what_we_write_even_at_odd_sizes(tmp_path, fps):
    with VideoWriter(tmp_path / "new/a.mp4", fps) as video:
        for _ in range(5):
            video.write(np.full((47, 65, 3), (200, 100, 30), np.uint8))
    capture = cv2.VideoCapture(str(tmp_path / "new/a.mp4"))
    frames = [image for _ in range(9) if (image := capture.read()[1]) is not None]
    assert (len(frames), frames[0].shape, capture.get(cv2.CAP_PROP_FPS)) == (5, (48, 66, 3), pytest.approx(fps))
    np.testing.assert_allclose(frames[-1].mean(axis=(0, 1)), (200, 100, 30), atol=5)


def test_an_interrupted_video_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "a.mp4", 25) as video:
        for index in range(30):
            video.write(picture(index))
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_drawing_marks_real_boxes_on_a_copy_and_survives_wild_ones():
    frame = np.zeros((128, 128, 3), np.uint8)
    good = [20, 40, 60, 100, 5, 1, 0, 0]
    wild = [[np.nan, 0, 9, 9], [-1e12, -1e12, -1e9, 1e12], [50, 50, 40, 40], [500, 0, 600, 9]]
    drawn = draw_tracks(frame, Rows.from_tracks(1, np.array([good, *([*box, 6, 1, 0, 0] for box in wild)])))
    np.testing.assert_array_equal(drawn, draw_tracks(frame, Rows.from_tracks(1, np.array([good]))))
    assert tuple(drawn[70, 60]) == identity_colour(5) != identity_colour(6)
    assert not frame.any() and not drawn[70, 40].any()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_jumping_into_a_video_of_variable_rate_gives_the_frames_of_reading_it_through(tmp_path, name, monkeypatch):
    monkeypatch.setattr("utopia.formats.video.WORTH_SEEKING", 5)
    times = np.cumsum(np.random.default_rng(0).integers(1, 4, 30)).tolist()
    sequence = open_sequence(encode(tmp_path / name, times, codec_options={"g": "7", "bf": "2", "sc_threshold": "0"}))
    assert (sequence.footage.stamps is None) == (name == "a.ts")
    through = dict(sequence.frames())
    for number, image in through.items():
        assert np.array_equal(sequence.read_frame(number), image)
    some = dict(sequence.some_frames([2, 3, 15, 17, 30]))
    assert [*some] == [2, 3, 15, 17, 30] and all(np.array_equal(some[number], through[number]) for number in some)
