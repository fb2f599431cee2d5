"""Scenes in which nobody would doubt who is who: any direction, speed, size, timing, class and kind of score."""

import numpy as np
import pytest
import torch

import utopia

CLUTTER = -1


def boxes(centres, sides, score=0.88, kind=0):
    """(..., 7) rows: a detection, then its object's place along the last axis."""
    centres, sides = np.broadcast_arrays(centres, sides)
    columns = np.broadcast_arrays(score, kind, np.arange(centres.shape[-2]), centres[..., 0])[:3]
    return np.concatenate([centres - sides / 2, centres + sides / 2, np.stack(columns, axis=-1)], axis=-1)


def detected(scene, noise=0.015, pixels=0.0, view=None):
    """A scene's frames with a detector's noise. With a view, boxes are cut at its edge and vanish beyond."""
    rng, frames = np.random.default_rng(0), []
    for rows in scene:
        rows = rows[np.isfinite(rows).all(axis=1)].copy()
        if view is not None:
            whole = (rows[:, 2:4] - rows[:, :2]).prod(axis=1)
            rows[:, :4] = rows[:, :4].clip(0, np.tile(view, 2))
            rows = rows[(rows[:, 2:4] - rows[:, :2]).prod(axis=1) > whole / 2]
        sides = np.tile(rows[:, 2:4] - rows[:, :2], 2)
        rows[:, :4] += rng.normal(size=sides.shape) * (noise * sides + pixels)
        rows[:, 4] += rng.uniform(-0.02, 0.02, len(rows))
        frames.append(rows)
    return frames


def strollers(seconds, count=5, **options):
    """People in lanes of their own, at the given (F,) times."""
    starts, speeds = np.c_[np.linspace(700, 1000, count), 100 + 170 * np.arange(count)], np.zeros((count, 2))
    speeds[:, 0] = 95 * (-1) ** np.arange(count)
    return boxes(starts + np.asarray(seconds)[:, None, None] * speeds, [48.0, 130.0], **options)


@pytest.fixture(params=["online", "offline"])
def track(request):
    def run(frames, fps=25, times=None, embeddings=None, **settings):
        detections = [rows[:, :6] for rows in frames]
        if request.param == "offline":
            return utopia.track_offline(detections, fps, times=times, embeddings=embeddings, **settings)
        tracker, nothing = utopia.Tracker(fps, **settings), [None] * len(frames)
        given = zip(detections, nothing if times is None else times, embeddings or nothing, strict=True)
        return [tracker.update(rows, time=time, embeddings=vectors) for rows, time, vectors in given]

    return run


def assert_one_identity_each(frames, tracks, reported=0.9):
    pairs = [
        (rows[int(index), 6], identity)
        for rows, found in zip(frames, tracks, strict=True)
        for identity, index in found[:, [4, 7]]
        if index >= 0
    ]
    every = np.concatenate(frames)[:, 6]
    objects, identities = zip(*set(pairs), strict=True)
    assert sorted(objects) == sorted(set(every) - {CLUTTER}) and len(set(identities)) == len(identities)
    assert len(pairs) >= reported * sum(len(set(rows[:, 6]) - {CLUTTER}) for rows in frames)


@pytest.mark.parametrize("degrees", [0, 50, 90, 200, 270])
@pytest.mark.parametrize("lengths_a_frame", [0.5, 1.3])
def test_a_fast_object_is_picked_up_within_three_frames_in_any_direction(track, degrees, lengths_a_frame):
    step = 24 * lengths_a_frame * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    frames = detected(boxes(2000 + np.arange(40)[:, None, None] * step, 24.0))
    assert len({tuple(rows[:, 4]) for rows in track(frames)[2:]}) == 1
    assert_one_identity_each(frames[2:], track(frames)[2:], reported=1)


def test_thrown_things_keep_their_identities(track):
    ages = np.arange(150)[:, None, None] / 25 - 1.5 * np.arange(3)[:, None]
    places = np.where(ages >= 0, [1270, 600] + ages * [-620, -540] + ages**2 * [0, 310], np.nan)
    frames = detected(boxes(places, 22.0), view=[1280, 720])
    assert_one_identity_each(frames, track(frames))


@pytest.mark.parametrize("axis", [0, 1])
def test_like_items_on_a_belt_are_not_mistaken_for_their_neighbours(track, axis):
    places = np.full((90, 14, 2), 400.0)
    places[..., axis] = 17 * np.arange(90)[:, None] - 80 * np.arange(14)
    frames = detected(boxes(places, 60.0), view=[800, 800])
    assert_one_identity_each(frames, track(frames))


def test_specks_of_four_pixels_keep_their_identities(track):
    rng = np.random.default_rng(1)
    places = np.c_[np.arange(6) * 150, np.arange(6) % 2 * 200] + np.arange(80)[:, None, None] * rng.normal(size=(6, 2))
    frames = detected(boxes(places, 4.0), noise=0, pixels=0.35)
    assert_one_identity_each(frames, track(frames))


def test_a_box_may_grow_fast(track):
    distances = np.linspace(60, 6, 36)[:, None, None]
    frames = detected(boxes([640, 100] + np.array([[-3000, 3500], [3000, 3500]]) / distances, 1700 / distances))
    assert_one_identity_each(frames, track(frames, fps=12))


def test_a_zoom_that_the_tracker_is_not_told_of_splits_nobody(track):
    scene, middle = strollers(np.arange(100) / 25), np.tile([850, 440], 2)
    zoom = 1.7 ** ((1 - np.cos(np.pi * ((np.arange(100) - 50) / 20).clip(0, 1))) / 2)
    scene[..., :4] = middle + (scene[..., :4] - middle) * zoom[:, None, None]
    frames = detected(scene)
    assert_one_identity_each(frames, track(frames))


def test_what_stands_hidden_for_seconds_is_the_same_afterwards(track):
    scene = boxes(np.tile([[200.0, 300], [520, 310], [850, 290]], (100, 1, 1)), [170.0, 75.0])
    scene[40:60] = np.nan
    frames = detected(scene)
    assert_one_identity_each(frames, track(frames, fps=8))


def test_one_that_comes_in_where_another_left_is_new(track):
    seconds = np.arange(130)[:, None] / 25
    along = np.c_[500 + 260 * seconds, 1100 - 260 * (seconds - 2.4)]
    frames = detected(boxes(np.dstack([along, np.full(along.shape, 300)]), [180.0, 80.0]), view=[1000, 600])
    assert_one_identity_each(frames, track(frames))


def test_times_carry_tracks_over_dropped_frames(track):
    times = 1e9 + np.flatnonzero(np.arange(150) % 25 < 16) / 25
    frames = detected(strollers(5 * (times - times[0])))
    assert_one_identity_each(frames, track(frames, times=times))


def test_a_pause_ends_the_tracks_and_the_next_ones_are_whole(track):
    times = np.arange(80) / 25 + 3600 * (np.arange(80) >= 40)
    frames = detected(strollers(np.arange(80) / 25))
    for rows in frames[40:]:
        rows[:, 6] += 5
    assert_one_identity_each(frames, track(frames, times=times))


@pytest.mark.parametrize("fps", [1 / 3600, 2, 1000])
def test_any_frame_rate_gives_tracks(track, fps):
    frames = detected(strollers(np.arange(30) / 8))
    assert_one_identity_each(frames, track(frames, fps=fps))


def test_a_detector_may_run_on_every_fifth_frame(track):
    frames = [rows[: 9 * (index % 5 == 3)] for index, rows in enumerate(detected(strollers(np.arange(150) / 25, 5)))]
    for rows in frames:
        rows[:, 4] -= 0.15
    assert_one_identity_each(frames, track(frames))


@pytest.mark.parametrize("time", [0.5, np.nan])
def test_time_that_goes_back_is_refused(time):
    tracker = utopia.Tracker()
    tracker.update([], time=1)
    with pytest.raises(ValueError, match="time must"):
        tracker.update([], time=time)
    with pytest.raises(ValueError, match="times must"):
        utopia.track_offline([[], []], times=[1, time])


def test_the_class_goes_by_vote_and_a_second_box_of_another_class_is_the_same_object(track):
    frames = detected(strollers(np.arange(60) / 25, kind=np.where(np.arange(60) % 7 < 2, 7, 2)[:, None]))
    for index in range(4, 60, 7):
        frames[index] = np.r_[frames[index], frames[index] + [1, -1, 2, 1, -0.2, 5, 0]]
    tracks = track(frames)
    assert_one_identity_each(frames, tracks)
    assert all(rows[:, 6].tolist() == [2] * 5 for rows in tracks[4:])


def test_a_rider_and_a_bicycle_stay_two(track):
    places = np.array([[100, 200], [100, 235]]) + np.arange(60)[:, None, None] * [7, 0]
    frames = detected(boxes(places, np.array([[80.0, 150], [125, 105]]), kind=np.arange(2)))
    tracks = track(frames)
    assert_one_identity_each(frames, tracks)
    assert sorted(tracks[-1][:, 6]) == [0, 1]


def test_a_timid_detector_gives_tracks_unless_a_threshold_is_set(track):
    frames = detected(strollers(np.arange(80) / 25, score=0.44))
    assert_one_identity_each(frames, track(frames))
    assert not sum(map(len, track(frames, start_score=0.5)))
    assert not sum(map(len, track(frames, min_score=0.5)))


def test_flicker_gives_no_tracks_with_or_without_objects_in_view(track):
    rng, scene = np.random.default_rng(0), strollers(np.arange(-100, 80) / 25)
    scene[:100] = np.nan
    flicker = boxes(rng.uniform(0, [1920, 1080], (180, 2, 2)), [48.0, 130.0], rng.uniform(0.12, 0.4, (180, 2)))
    flicker[..., 6] = CLUTTER
    frames = detected(np.concatenate([scene, flicker], axis=1))
    assert len(set(np.concatenate(track(frames))[:, 4])) == 5


def test_ultralytics_boxes_are_taken_and_a_whole_result_is_told_what_to_pass():
    class Boxes:
        xyxy, conf, cls = torch.tensor([[1.0, 2, 30, 40]]), torch.tensor([0.875]), torch.tensor([3.0])

        def __len__(self):
            return 1

    class Result:
        boxes = Boxes()

    assert utopia.Tracker().update(Boxes()).tolist() == [[1, 2, 30, 40, 1, 0.875, 3, 0]]
    with pytest.raises(ValueError, match=r"result\.boxes"):
        utopia.Tracker().update(Result())


def in_a_tank(away):
    """Four animals circle in corners of their own, at 5 frames a second. Those `away` are unseen for a minute."""
    angles = np.arange(400)[:, None] / 9 + np.arange(4)
    homes = np.array([[150, 150], [650, 150], [150, 550], [650, 550]])
    scene = boxes(homes + 40 * np.dstack([np.cos(angles), np.sin(angles)]), 30.0)
    scene[50:350, away] = np.nan
    return scene


def test_a_known_individual_is_never_given_up(track):
    frames = detected(in_a_tank(away=[1, 2]))
    assert_one_identity_each(frames, track(frames, fps=5, objects=4))
    assert len(set(np.concatenate(track(frames, fps=5))[:, 4])) == 6


def test_there_are_never_more_identities_than_objects(track):
    tracks = track(detected(in_a_tank(away=[0])), fps=5, objects=3)
    assert set(np.concatenate(tracks)[:, 4]) == {1, 2, 3}
    assert all(len(set(rows[:, 4])) == len(rows) for rows in tracks)


def test_individuals_that_come_back_in_each_others_places_are_told_by_their_looks(track):
    rng, scene = np.random.default_rng(0), in_a_tank(away=[1, 2])
    scene[350:, [1, 2], 6] = 2, 1
    frames, looks = detected(scene), rng.normal(size=(4, 16))
    embeddings = [looks[rows[:, 6].astype(int)] + rng.normal(0, 0.2, (len(rows), 16)) for rows in frames]
    assert_one_identity_each(frames, track(frames, fps=5, objects=4, embeddings=embeddings))


@pytest.mark.parametrize("objects", [0, 2.5, "3"])
def test_a_number_of_objects_must_be_a_count(track, objects):
    with pytest.raises(ValueError, match="objects must"):
        track([np.zeros((0, 7))], objects=objects)


def test_offline_leaves_exact_boxes_of_darting_objects_nearly_as_they_are():
    rng = np.random.default_rng(0)
    darts = rng.normal(0, 9, (30, 3, 2)).repeat(4, axis=0) * (rng.random((30, 3, 1)) < 0.5).repeat(4, axis=0)
    scene = boxes(darts.cumsum(axis=0) + 600 * np.arange(3)[:, None], 40.0)
    for rows, truth in zip(utopia.track_offline(scene[..., :6], 25), scene, strict=True):
        assert len(rows) == 3 and np.abs(rows[:, :4] - truth[rows[:, 7].astype(int), :4]).max() < 2
