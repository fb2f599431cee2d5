"""`utopia.Tracker` and `utopia.track_offline`. The contract holds for every association."""

import subprocess
import sys

import numpy as np
import pytest
import supervision
import torch
from scipy.optimize import linear_sum_assignment

import utopia
from utopia.datasets.motion.scenes import generate_clip
from utopia.evaluation.scoring import score
from utopia.geometry import paired_iou
from utopia.models.motion.motiontrack import MotionTrack
from utopia.pipeline.observations import gathered, observe
from utopia.pipeline.sources import open_sources
from utopia.rows import Rows
from utopia.tracking.association import assign
from utopia.tracking.clip import Clip
from utopia.tracking.qdtrack.tracker import AppearanceTracker

NOTHING = np.zeros((0, 6))


class QDTrack(AppearanceTracker):
    """With embeddings that follow from each box's place."""

    def update(self, detections, **given):
        corners = np.nan_to_num(np.reshape(detections, (-1, 6))[:, :4], posinf=0) / 50
        return super().update(detections, embeddings=3 * np.c_[np.sin(corners), np.cos(corners)], **given)


@pytest.fixture(params=["learned", "kalman", "published", "qdtrack"])
def new_tracker(request):
    if request.param == "qdtrack":
        return lambda **settings: QDTrack(start_score=0.6, **settings)
    if request.param == "learned":
        return utopia.Tracker
    torch.manual_seed(0)
    model, published = MotionTrack(), request.param == "published"
    return lambda **settings: utopia.Tracker(association=model.association(published, published), **settings)


@pytest.fixture(scope="module")
def crowd():
    """Forty frames with crossings, misses and clutter, in two classes."""
    frames = [rows[:, :7].copy() for rows in generate_clip(3).detections[:40]]
    assert np.mean([len(rows) for rows in frames]) > 5
    return [np.c_[rows[:, :5], rows[:, 6] % 2] for rows in frames]


def run(tracker, frames):
    return [tracker.update(rows) for rows in frames]


def same(first, second, columns=8):
    return all(np.array_equal(a[:, :columns], b[:, :columns]) for a, b in zip(first, second, strict=True))


def test_rows_point_at_their_detections_and_identities_keep_their_class(new_tracker, crowd):
    before, classes = [rows.copy() for rows in crowd], {}
    for detections, tracks in zip(crowd, run(new_tracker(), crowd), strict=True):
        own = detections[tracks[:, 7].astype(int)]
        assert np.array_equal(tracks[:, 5:7], own[:, 4:])
        assert (paired_iou(tracks[:, :4], own[:, :4]) > 0.2).all()
        assert len(set(tracks[:, 4])) == len(set(tracks[:, 7])) == len(tracks) > 0
        assert all(classes.setdefault(identity, kind) == kind for identity, kind in tracks[:, [4, 6]])
    assert same(before, crowd)


def test_shuffled_detections_give_the_same_tracks(new_tracker, crowd):
    rng = np.random.default_rng(0)
    assert same(run(new_tracker(), crowd), run(new_tracker(), map(rng.permutation, crowd)), columns=7)


def test_trackers_share_nothing_and_reset_forgets(new_tracker, crowd, walkers):
    alone, first, second = run(new_tracker(), crowd), new_tracker(), new_tracker()
    together = [(second.update(other), first.update(rows))[1] for rows, other in zip(crowd, walkers(40), strict=True)]
    second.reset()
    assert same(alone, together) and same(alone, run(second, crowd))


def test_rows_come_by_rising_id_and_steady_times_change_nothing(new_tracker, crowd):
    tracker = new_tracker(fps=25)
    timed = [tracker.update(rows, time=7 + frame / 25) for frame, rows in enumerate(crowd)]
    for ours, theirs in zip(timed, run(new_tracker(fps=25), crowd), strict=True):
        assert (np.diff(ours[:, 4]) > 0).all() and ours == pytest.approx(theirs, abs=0.01)


def test_a_pause_ends_every_track_and_time_must_not_go_back(new_tracker):
    tracker, person = new_tracker(), np.array([[100, 100, 140, 200, 0.95, 0]])
    tracks = [tracker.update(person, time=time) for time in (0, 0.03, 0.06, 0.3, 60, 60.03, 60.06)]
    assert (tracks[3][0, 4], tracks[-1][0, 4]) == (1, 2)
    with pytest.raises(ValueError, match="go back"):
        tracker.update(person, time=1)


def test_degenerate_boxes_change_nothing_and_warn_once(new_tracker, crowd):
    bad = [[5, 5, 5, 9, 0.9, 0], [9, 9, 1, 1, 0.9, 0], [np.nan, 0, 9, 9, 0.9, 0], [0, 0, np.inf, 9, 0.9, 0]]
    with pytest.warns(UserWarning, match="no area") as warned:
        dirty = run(new_tracker(), [np.r_[rows, bad, [[0, 0, 9, 9, np.nan, 0]]] for rows in crowd])
    assert len(warned) == 1 and same(dirty, run(new_tracker(), crowd))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("box", [(0, 0, 2, 2), (0, 0, 900, 10), (0, 0, 10, 900), (-1e5, -1e5, 1e5, 1e5)])
@pytest.mark.parametrize("confidence", [0.9, 90])
def test_any_shape_and_scale_of_score_is_tracked(box, confidence):
    step = 0.03 * (box[2] - box[0]) * np.array([1, 0, 1, 0])
    tracks = run(utopia.Tracker(), [[[*(box + frame * step), confidence, 0]] for frame in range(20)])
    assert [rows[:, 4].tolist() for rows in tracks] == [[1]] * 20


@pytest.mark.filterwarnings("error")
def test_wild_boxes_give_finite_upright_rows():
    rng = np.random.default_rng(0)
    corners, sides = rng.normal(0, 300, (60, 12, 2)), 10 ** rng.uniform(-3, 6, (60, 12, 2))
    frames = np.dstack([corners, corners + sides, rng.random((60, 12)), rng.integers(2, size=(60, 12))])
    frames = frames.repeat(rng.integers(1, 5, 60), axis=0)
    for tracks in run(utopia.Tracker(), frames), utopia.track_offline(frames):
        rows = np.concatenate(tracks)
        assert len(rows) and np.isfinite(rows).all() and (rows[:, 2:4] > rows[:, :2]).all()


@pytest.mark.parametrize("fps", [7, 25, 60])
@pytest.mark.parametrize(("seconds_away", "identity"), [(0.7, 1), (1.3, 2)])
def test_empty_frames_pass_time_in_seconds(fps, seconds_away, identity):
    tracker, person = utopia.Tracker(fps, lost_seconds=1), [[100, 100, 140, 200, 0.9, 0]]
    run(tracker, [person] * fps)
    assert {rows.shape for rows in run(tracker, [NOTHING, *[[]] * (round(seconds_away * fps) - 1)])} == {(0, 8)}
    assert tracker.update(person)[0, 4] == identity


@pytest.mark.parametrize("fps", [5, 15, 25])
def test_steady_times_give_the_tracks_of_the_plain_rate(fps):
    frames, timed = [rows[:, :6] for rows in generate_clip(3).detections[:120]], utopia.Tracker(fps)
    for index, (rows, expected) in enumerate(zip(frames, run(utopia.Tracker(fps), frames), strict=True)):
        np.testing.assert_allclose(timed.update(rows, time=7.3 + index / fps), expected, atol=1e-3)


def test_people_who_cross_keep_their_identities_through_the_occlusion():
    tracker = utopia.Tracker(30)
    for frame in range(120):
        near, far = 300 + 3 * frame, 660 - 3 * frame
        detections = [[near, 300, near + 80, 500, 0.93, 0], [far, 300, far + 76, 490, 0.9, 0]]
        tracks = tracker.update(detections[: 1 if abs(near - far) < 90 else 2])
        assert np.array_equal(tracks[:, 4], tracks[:, 7] + 1)
    assert len(tracks) == 2


def test_known_camera_motion_carries_tracks(walkers):
    tracker, offset, owners = utopia.Tracker(), 0, set()
    for frame, detections in enumerate(walkers(30)):
        jolt = 55 * (-1) ** frame  # a whole lane
        offset += jolt
        tracks = tracker.update(np.add(detections, [0, offset, 0, offset, 0, 0]), camera=[[1, 0, 0], [0, 1, jolt]])
        owners.add(tuple(tracks[:, [4, 7]].ravel()))
    assert len(owners) == 1 and len(tracks) == 4


def test_a_thousand_objects_keep_their_identities():
    places = np.stack(np.meshgrid(np.arange(40) * 45.0, np.arange(25) * 70.0), axis=-1).reshape(-1, 2)
    speeds, tracker = np.random.default_rng(0).normal(0, 0.7, (1000, 2)), utopia.Tracker()
    corners = [places + frame * speeds for frame in range(8)]
    tracks = run(tracker, [np.c_[each, np.add(each, [24, 60]), np.full(1000, 0.9), np.zeros(1000)] for each in corners])
    assert len(tracks[-1]) == 1000 and np.array_equal(tracks[-1][:, [4, 7]], tracks[0][:, [4, 7]])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (dict(detections=np.zeros((3, 5))), r"\(N, 6\).*\(3, 5\)"),
        (dict(detections=np.zeros(6)), r"\(N, 6\)"),
        (dict(detections=None), r"\(N, 6\)"),
        (dict(detections=[["a"] * 6]), r"\(N, 6\)"),
        (dict(detections=NOTHING, frame=np.zeros((3, 48, 64), np.uint8)), r"\(H, W, 3\)"),
        (dict(detections=NOTHING, camera=np.eye(3)), r"\(2, 3\)"),
        (dict(detections=NOTHING, camera=np.full((2, 3), np.nan)), r"\(2, 3\)"),
    ],
)
def test_wrong_input_is_told_what_was_expected(arguments, expected):
    with pytest.raises(ValueError, match=expected):
        utopia.Tracker().update(**arguments)


def test_supervision_detections_go_in_and_out(walkers):
    tracker, plain = utopia.Tracker(), utopia.Tracker()
    for rows in [*walkers(3), NOTHING]:
        given = supervision.Detections(rows[:, :4].copy(), None, rows[:, 4], rows[:, 5].astype(int))
        given.data["row"] = np.arange(len(rows))
        tracked, expected = tracker.update(given), plain.update(rows)
        assert np.array_equal(
            np.c_[tracked.xyxy, tracked.tracker_id, tracked.data["row"]], expected[:, [0, 1, 2, 3, 4, 7]]
        )
        assert given.tracker_id is None and np.array_equal(given.xyxy, rows[:, :4])


def test_a_tracker_imports_no_heavy_library():
    program = "import sys, utopia; utopia.Tracker().update([]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "mmdet", "mmengine", "cv2", "scipy"} & set(loaded)


@pytest.mark.parametrize("shape", [(1, 1), (7, 4), (4, 7), (150, 170)])
def test_assignment_matches_scipy(shape):
    rng = np.random.default_rng(0)
    for _ in range(10):
        gains = rng.normal(0.5, 1, shape) * (rng.random(shape) < 2 / shape[0])
        rows, columns = gains.nonzero()
        chosen = assign(rows, columns, gains[rows, columns], shape)
        best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
        assert gains[rows, columns][chosen].sum() == pytest.approx(best)
        assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)


def test_offline_fills_a_gap_through_a_camera_jolt(walkers):
    truth, cameras = walkers(60), np.tile(np.eye(2, 3), (60, 1, 1))
    cameras[[24, 28], 0, 2] = 30, -30
    truth[24:28, :, [0, 2]] += 30
    frames = [rows[1:] if 20 <= frame < 32 else rows for frame, rows in enumerate(truth)]
    tracks = utopia.track_offline(frames, cameras=cameras)
    owners = tracks[0][:, 7].astype(int)
    for frame, rows in enumerate(tracks):
        assert np.abs(rows[:, :4] - truth[frame, owners, :4]).max() < 1.5
        assert np.array_equal(rows[:, 7], owners - (20 <= frame < 32))


def test_offline_takes_empty_videos_and_shuffled_rows(crowd):
    assert utopia.track_offline([]) == []
    assert [rows.shape for rows in utopia.track_offline([NOTHING] * 3)] == [(0, 8)] * 3
    shuffled = map(np.random.default_rng(0).permutation, crowd)
    assert same(utopia.track_offline(crowd), utopia.track_offline(shuffled), columns=7)


def test_playing_backwards_undoes_the_camera():
    cameras = np.eye(2, 3) + np.random.default_rng(0).normal(0, 0.1, (3, 2, 3))
    point = np.array([3.0, 4.0])
    for camera in *cameras[1:], *Clip([NOTHING] * 3, cameras, 30).backwards().cameras[1:]:
        point = camera @ [*point, 1]
    assert point == pytest.approx([3, 4])


@pytest.mark.parametrize(
    ("videos", "half", "online", "offline"), [("MOT17", "second", 69.5, 71.5), ("MOT20", None, 76.7, 78.2)]
)
def test_the_shipped_weights_beat_other_trackers_on_real_data(sample_data, videos, half, online, offline):
    """The floors are above the best figures of boxmot and trackers on the same detections."""
    results = {}, {}
    files = [sample_data / kind / videos for kind in ("detections", "camera")]
    for source in open_sources([sample_data / videos / "train"], *files, half=half):
        sequence = source.sequence
        clip = gathered(observe(sequence, source.detections(), source.camera_file), sequence.fps)
        detections, cameras = clip.detections, clip.cameras
        tracker = utopia.Tracker(sequence.fps)
        as_it_comes = [tracker.update(rows, camera=camera) for rows, camera in zip(detections, cameras, strict=True)]
        with_hindsight = utopia.track_offline(detections, sequence.fps, cameras=cameras)
        for result, frames in zip(results, (as_it_comes, with_hindsight), strict=True):
            result[sequence] = Rows.concatenate(map(Rows.from_tracks, sequence.numbers, frames))
    assert score(results[0])["combined"]["HOTA"] > online
    assert score(results[1])["combined"]["HOTA"] > offline


def swap_behind_a_wall(seed, informative):
    """Two people walk side by side, and come out from behind a wall in each other's places. Gives their looks too."""
    rng = np.random.default_rng(seed)
    looks = rng.normal(size=(2, 16)) * informative
    for frame in range(130):
        lanes = [100, 124] if frame < 100 else [124, 100] if frame > 115 else []
        rows = np.array([[x, 50 + frame, x + 20, 100 + frame, 0.9, 0] for x in lanes]).reshape(-1, 6)
        yield rows, (looks + rng.normal(0, 0.2, looks.shape))[: len(lanes)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("informative", [True, False])
def test_appearance_overrules_motion_only_where_it_has_proved_reliable(seed, informative):
    frames, embeddings = zip(*swap_behind_a_wall(seed, informative), strict=True)
    tracker, by_motion = utopia.Tracker(), run(utopia.Tracker(), frames)
    fused = [tracker.update(rows, embeddings=vectors) for rows, vectors in zip(frames, embeddings, strict=True)]
    assert by_motion[0][:, 7].tolist() == [0, 1] and by_motion[-1][:, 7].tolist() == [1, 0]
    assert fused[-1][:, 4].tolist() == [1, 2]
    assert fused[-1][:, 7].tolist() == ([0, 1] if informative else [1, 0])


@pytest.mark.parametrize("seed", range(4))
def test_with_embeddings_no_id_comes_twice_and_a_prefix_does_not_depend_on_the_rest(seed):
    rng = np.random.default_rng(seed)
    frames = [rows[: rng.integers(3) * 99, :6] for rows in generate_clip(seed).detections[:50]]
    embeddings = [rng.normal(size=(len(rows), 8)) for rows in frames]

    def online(count):
        tracker = utopia.Tracker()
        return [tracker.update(frames[index], embeddings=embeddings[index]) for index in range(count)]

    assert same(online(20), online(50)[:20])
    for tracks in online(50), utopia.track_offline(frames, embeddings=embeddings):
        assert sum(map(len, tracks)) and all(len(set(rows[:, 4])) == len(rows) for rows in tracks)


@pytest.mark.parametrize("later", [None, np.ones((1, 5)), np.ones((2, 4)), np.full((1, 4), np.nan)])
def test_embeddings_that_do_not_fit_are_refused(later):
    tracker, person = utopia.Tracker(), [[0, 0, 10, 20, 0.9, 0]]
    tracker.update(person, embeddings=np.ones((1, 4)))
    with pytest.raises(ValueError, match="embeddings must"):
        tracker.update(person, embeddings=later)
