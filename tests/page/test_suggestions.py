import numpy as np

from utopia.page.suggestions import differing


def test_each_scene_is_suggested_however_short_and_a_blank_frame_is_not():
    rng = np.random.default_rng(0)
    scenes = [*rng.integers(20, 230, (3, 50, 3)), None]
    shown = [3] * 5 + [0] * 30 + [1] * 2 + [2] * 10
    thumbnails = {
        number: np.zeros((50, 3), int) if scene == 3 else scenes[scene] + rng.integers(-9, 9, (50, 3))
        for number, scene in enumerate(shown, 1)
    }
    assert [shown[number - 1] for number in differing(thumbnails, 3)] == [0, 1, 2]


def test_a_still_or_single_frame_video_has_one_suggestion():
    for length in (1, 9):
        assert differing(dict.fromkeys(range(1, length + 1), np.zeros((50, 3), np.uint8)), 8) == [1]
