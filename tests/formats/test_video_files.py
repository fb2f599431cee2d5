"""Video as phones and broken copies leave it, and the video that we write."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from utopia.errors import FramesLost, UtopiaError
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
    path,
    times,
    codec="libx264",
    size=(64, 48),
    rotation=0,
    pixels="yuv420p",
    options=None,
    sound=0,
    codec_options=None,
    prepare=None,
):
    """`times` are in frames of 1/25 s. `sound` is the seconds of audio."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            codec, 25, codec_options, width=size[0], height=size[1], pix_fmt=pixels, bit_rate=4_000_000
        )
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        if rotation:
            stream.set_display_rotation(rotation)
        if prepare:
            prepare(stream)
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
    np.testing.assert_allclose(sequence.times * 25, [0, 1, 2, 3, 10, 11, 30, 31, 32, 33, 50])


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
        ("a.wmv", "wmv2", None),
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
    with pytest.raises(FramesLost, match=r"a\.mp4 has lost frames after frame 1\d: it is damaged"):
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


GROUPS = {"g": "7", "bf": "2", "sc_threshold": "0"}


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        *((name, "libx264", GROUPS) for name in ("a.mp4", "a.mkv", "a.ts", "a.flv", "a.avi", "a.h264")),
        *((name, "libx264", GROUPS | {"x264-params": "open-gop=1"}) for name in ("a.mp4", "a.ts")),
        ("a.mp4", "libx264", {"x264-params": "intra-refresh=1:keyint=7"}),
        ("a.mp4", "libx265", {"x265-params": "keyint=7:log-level=none"}),
        ("a.avi", "mpeg4", {"g": "7", "bf": "2"}),
        ("a.mpg", "mpeg2video", {"g": "7", "bf": "2"}),
        ("a.wmv", "wmv2", {"g": "7"}),
    ],
)
def test_jumping_into_a_video_gives_the_frames_of_reading_it_through(
    tmp_path, name, codec, settings, monkeypatch, caplog
):
    monkeypatch.setattr("utopia.formats.video.WORTH_SEEKING", 5)
    times = np.cumsum(np.random.default_rng(0).integers(1, 4, 30)).tolist()
    sequence = open_sequence(encode(tmp_path / name, times, codec, codec_options=settings))
    with av.open(str(sequence.path)) as container:
        through = dict(enumerate((frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)), 1))
    assert sequence.length == len(through) == 30
    for number, image in through.items():
        assert np.array_equal(sequence.read_frame(number), image)
    some = dict(sequence.some_frames([2, 3, 15, 17, 30]))
    assert [*some] == [2, 3, 15, 17, 30] and all(np.array_equal(some[number], through[number]) for number in some)
    resumed = list(sequence.timed_frames(start=18))
    assert [(frame.number, frame.time) for frame in resumed] == list(enumerate(sequence.times, 1))[17:]
    assert all(np.array_equal(frame.image, through[frame.number]) for frame in resumed)
    assert not caplog.text


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_jump_does_not_decode_the_start(tmp_path, name):
    sequence = open_sequence(encode(tmp_path / name, range(30), codec_options=GROUPS))
    assert next(sequence.footage._decoded(25, alone=False))[0] == 22


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_pause_is_in_the_times_and_not_in_the_rate(tmp_path, name):
    steps = np.arange(20) + 90_000 * (np.arange(20) >= 10)
    path = encode(tmp_path / name, steps.tolist())
    assert open_sequence(path).fps == 25
    np.testing.assert_allclose(open_sequence(path).cut(5, 15).times, steps[4:15] / 25)
    assert open_sequence(path, fps=10).times.tolist() == [step / 10 for step in range(20)]


def test_recordings_joined_end_to_end_follow_each_other(tmp_path):
    part = encode(tmp_path / "part.ts", range(12)).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    sequence = open_sequence(tmp_path / "joined.ts")
    assert (indices(sequence), sequence.times.tolist()) == ([*range(12)] * 2, [step / 25 for step in range(24)])


def test_a_recording_that_begins_between_key_frames_lists_only_what_can_be_shown(tmp_path):
    path = encode(tmp_path / "a.ts", range(30), "mpeg2video", codec_options={"g": "9", "bf": "2"})
    path.write_bytes(path.read_bytes()[packet_places(path)[3][0] :])
    sequence = open_sequence(path)
    assert (indices(sequence), sequence.steps) == (list(range(30 - sequence.length, 30)), None)
    assert sequence.length > 15


@pytest.mark.parametrize(("size", "is_refused"), [((48, 64), True), ((128, 96), False)])
def test_a_video_may_change_its_resolution_but_not_its_shape(tmp_path, size, is_refused):
    parts = [encode(tmp_path / "a.ts", range(9), size=each).read_bytes() for each in ((64, 48), size)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    sequence = open_sequence(tmp_path / "a.ts")
    if is_refused:
        with pytest.raises(UtopiaError, match=r"a\.ts changes its shape to 48x64 by frame 10.*--frames 1:9"):
            indices(sequence)
    else:
        assert [image.shape for _, image in sequence.frames()] == [(48, 64, 3)] * 18


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize(("mirrors", "flips"), [(True, False), (False, True)])
def test_a_mirrored_video_is_turned_first_and_then_mirrored(tmp_path, degrees, mirrors, flips):
    def tag(stream):
        stream.set_display_rotation(degrees, hflip=mirrors, vflip=flips)

    turned = open_sequence(encode(tmp_path / "turned.mp4", range(2), rotation=degrees)).read_frame(1)
    mirrored = open_sequence(encode(tmp_path / "a.mp4", range(2), prepare=tag)).read_frame(1)
    np.testing.assert_array_equal(mirrored, turned[:, ::-1] if mirrors else turned[::-1])


@pytest.mark.parametrize(("rotation", "size"), [(0, (128, 48)), (90, (48, 128))])
def test_wide_pixels_are_made_square(tmp_path, rotation, size):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    sequence = open_sequence(encode(tmp_path / "a.mp4", range(2), rotation=rotation, prepare=tag))
    assert sequence.size == sequence.read_frame(2).shape[1::-1] == size


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "mpeg4", None),
        ("a.wmv", "wmv2", None),
        ("a.mpg", "mpeg2video", None),
        ("a.ts", "libx264", None),
        ("a.h264", "libx264", None),
        ("a.mkv", "libx264", None),
        ("a.flv", "libx264", None),
        ("a.mp4", "libx264", {"movflags": "faststart"}),
    ],
)
def test_a_copy_that_ends_in_zeros_gives_its_frames_and_then_says_so(tmp_path, name, codec, options):
    path = encode(tmp_path / name, range(30), codec, options=options)
    assert indices(open_sequence(path)) == list(range(30))
    whole, seen = path.read_bytes(), []
    path.write_bytes(whole[: len(whole) * 6 // 10].ljust(len(whole), b"\0"))
    with pytest.raises(FramesLost, match=f"{name} has lost frames after frame"):
        seen.extend(open_sequence(path).frames())
    assert 10 < len(seen) < 22
    with pytest.raises(FramesLost):
        open_sequence(path).refuse_lost_frames()
    assert indices(open_sequence(path).cut(1, 6)) == list(range(6))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.ts", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.mkv", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.wmv", "wmv2"),
        ("a.h264", "libx264"),
    ],
)
def test_zeros_in_the_middle_are_not_taken_for_a_pause(tmp_path, name, codec):
    path = encode(tmp_path / name, range(30), codec, codec_options={"g": "5"}, options={"cluster_time_limit": "100"})
    whole = path.read_bytes()
    third = len(whole) // 3
    path.write_bytes(whole[:third] + bytes(third) + whole[2 * third :])
    with pytest.raises(FramesLost):
        indices(open_sequence(path))


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.m2ts", "libx264"), ("a.mpg", "mpeg2video")])
def test_a_stream_that_is_cut_in_the_middle_of_a_frame_says_so(tmp_path, name, codec):
    path = encode(tmp_path / name, range(30), codec)
    assert len(indices(open_sequence(path))) == 30
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10 | 1])
    with pytest.raises(FramesLost, match=f"{name} has lost frames"):
        indices(open_sequence(path))


def test_a_sensors_twelve_bits_fill_the_range(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=32, height=32, pix_fmt="gray16le")
        for level in (0, 1600, 4080):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32), level, np.uint16), format="gray16le")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert [image.mean() for _, image in open_sequence(tmp_path / "a.mkv").frames()] == [0, 100, 255]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("fps", [25, 30000 / 1001, 1 / 60])
def test_a_written_video_keeps_its_times(tmp_path, name, fps):
    steps = np.array([0, 1, 2, 4, 5, 6, 9000, 9001, 9002])
    with VideoWriter(tmp_path / name, fps) as video:
        for index, step in enumerate(steps):
            video.write(picture(index), 7 + step / fps)
    written = open_sequence(tmp_path / name)
    assert indices(written) == list(range(9))
    np.testing.assert_allclose(written.times, steps / fps, atol=1e-3)


def test_a_written_video_carries_its_colour_tags(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", 25) as video:
        video.write(np.full((720, 1280, 3), (30, 200, 60), np.uint8))
    with av.open(str(tmp_path / "a.mp4")) as container:
        (frame,) = container.decode(video=0)
    assert (frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc) == (6, 1, 1, 1)
    np.testing.assert_allclose(frame.to_ndarray(format="bgr24")[9, 9], (30, 200, 60), atol=4)
