import av
import numpy as np

from utopia.formats.sequences import open_sequence
from utopia.page.suggestions import differing, sampled


def test_each_scene_is_suggested_however_short_and_a_blank_frame_is_not():
    rng = np.random.default_rng(0)
    scenes = [*rng.integers(20, 230, (3, 50, 3)), None]
    shown = [3] * 5 + [0] * 30 + [1] * 2 + [2] * 10
    thumbnails = {
        number: np.zeros((50, 3), int) if scene == 3 else scenes[scene] + rng.integers(-9, 9, (50, 3))
        for number, scene in enumerate(shown, 1)
    }
    assert sorted(shown[number - 1] for number in differing(thumbnails, 3)) == [0, 1, 2]


def test_the_first_few_span_a_scene_that_changes_slowly():
    ramp = np.arange(30)[:, None].repeat(3, axis=1)
    suggested = differing({number: ramp + number for number in range(1, 49)}, 8)
    early, middle, late = sorted(suggested[:3])
    assert len(set(suggested)) == 8 and early < 9 and 16 < middle < 33 and late > 40


def test_a_still_or_single_frame_video_has_one_suggestion():
    for length in (1, 9):
        assert differing(dict.fromkeys(range(1, length + 1), np.zeros((50, 3), np.uint8)), 8) == [1]


def test_a_video_with_many_key_frames_is_sampled_at_them(tmp_path):
    with av.open(tmp_path / "long.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"g": "10", "sc_threshold": "0"}, width=32, height=32)
        for shade in range(300):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), shade % 256, np.uint8))))
        container.mux(stream.encode())
    sequence = open_sequence(tmp_path / "long.mp4")
    assert sampled(sequence) == list(range(1, 300, 10))
    assert sampled(sequence.cut(5, 30)) == list(range(5, 31))
