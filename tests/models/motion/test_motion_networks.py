"""The mathematics of the motion networks, and their training through the runner."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision.ops import box_convert, box_iou

import utopia
from utopia.datasets.motion.clips import labelled_clip
from utopia.datasets.motion.labelled import LostTracks, TrackWindows
from utopia.datasets.motion.recording import record
from utopia.engine.runner import build_runner, load_config
from utopia.models.motion.interaction import Interaction, squared_iou_loss
from utopia.models.motion.pair_scorer import MotionNetworks, matching_log_odds
from utopia.tracking.clip import Clip
from utopia.tracking.learned.cues import CUES
from utopia.tracking.learned.model import DEFAULT_FOLDER, MotionModel, perceptron
from utopia.tracking.motiontrack.compensation import filled_tracks
from utopia.tracking.motiontrack.two_stage import InteractionMotion, KalmanMotion, TwoStageAssociation

CONFIGS = Path(__file__).resolve().parents[3] / "configs/motiontrack"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_matching_odds_equal_those_of_all_matchings_counted_out():
    # A chain, on which belief propagation is exact.
    tracks, detections, log_odds = torch.tensor([0, 0, 1, 1, 2]), torch.tensor([0, 1, 1, 2, 2]), torch.randn(5) * 2
    subsets = torch.tensor(list(itertools.product([False, True], repeat=5)))
    subsets = subsets[
        [all(len(side[each].unique()) == each.sum() for side in (tracks, detections)) for each in subsets]
    ]
    marginals = (subsets.float() @ log_odds).softmax(dim=0) @ subsets.float()
    assert torch.allclose(matching_log_odds(log_odds, tracks, detections).sigmoid(), marginals, atol=1e-5)


def test_a_weak_rival_of_a_sure_pair_counts_in_float32():
    log_odds = torch.tensor([24.0, 2.0], requires_grad=True)
    result = matching_log_odds(log_odds, torch.tensor([0, 0]), torch.tensor([0, 1]))
    assert result.tolist() == pytest.approx([24 - np.log1p(np.exp(2)), -22], abs=1e-4)
    (gradient,) = torch.autograd.grad(result.sum(), log_odds)
    assert gradient.tolist() == pytest.approx([0, 1 / (1 + np.exp(2))], abs=1e-4)


def test_a_network_is_the_same_in_numpy_and_in_torch():
    model, cues = MotionNetworks(start=str(DEFAULT_FOLDER)), torch.randn(50, len(CUES)) - 2
    model.begin("online", cues)
    for weights in MotionModel.resolve(None), model.export():
        expected = perceptron(weights.networks["online"], cues.numpy().T).T
        assert model.networks["online"](cues).detach().numpy() == pytest.approx(expected, abs=1e-3)
    assert sum(file.stat().st_size for file in DEFAULT_FOLDER.iterdir()) < 2e6


def test_recorded_pairs_are_right_exactly_where_identities_agree(walkers):
    people = walkers(20, count=2)
    people[:, 1] = np.add(people[:, 0], [15, 0, 15, 0, 0, 0])
    clip = labelled_clip([np.c_[rows, [0, 1], rows[:, :4]] for rows in people], None, 30)
    frames = list(record(utopia.Tracker(), clip, np.random.default_rng(0)))
    assert len(frames) == 19 and all(frame.same.tolist() == [True, False, False, True] for frame in frames)


def test_interaction_ignores_order_and_padding_and_trains_its_mask():
    module, boxes, offsets = Interaction(threshold=0.4), torch.rand(1, 6, 4) * 500 + 20, torch.randn(1, 6, 4)
    fps, present, order = torch.tensor([30.0]), torch.tensor([[True] * 4 + [False] * 2]), torch.randperm(6)
    alone = module(boxes[:, :4], offsets[:, :4], present[:, :4], fps)
    shuffled = module(boxes[:, order], offsets[:, order], present[:, order], fps)
    assert torch.allclose(shuffled[:, order.argsort()][:, :4], alone, atol=1e-5)
    alone.square().sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in [*module.across.parameters(), module.query.weight])


def test_the_interaction_loss_matches_torchvision():
    first, second = torch.rand(2, 50, 4) + 0.1
    overlaps = box_iou(*(box_convert(boxes, "cxcywh", "xyxy") for boxes in (first, second))).diagonal()
    assert torch.allclose(squared_iou_loss(first, second), 1 - overlaps**2, atol=1e-4)


def person(left, score=0.9, kind=0):
    return [left, 0, left + 20, 50, score, kind]


def test_low_detections_continue_tracks_after_the_high_and_start_none():
    tracker = utopia.Tracker(association=TwoStageAssociation(KalmanMotion()))
    tracker.update([person(0), person(100)])
    tracks = tracker.update([person(0, 0.3), person(8), person(100, 0.3), person(300, 0.3)])
    assert tracks[:, [4, 7]].tolist() == [[1, 1], [2, 2]]


def test_refinding_is_greedy_and_keeps_to_its_class_and_threshold():
    correlation = np.array([[0.99, 0.98, 1.0], [0.97, 0.5, 1.0]])
    association = TwoStageAssociation(KalmanMotion(), lambda _, rest: correlation[:, : len(rest)])
    tracker = utopia.Tracker(10, association=association)
    for detections in [[person(0), person(100)]] * 10 + [[]] * 10:
        tracker.update(detections)
    tracks = tracker.update([person(500), person(600), person(700, kind=1)])
    assert tracks[:, [4, 7]].tolist() == [[1, 0], [3, 1], [4, 2]]


@pytest.mark.parametrize(("compensate", "expected"), [(False, [4.5, 8, 11.5]), (True, [2 + 1, 4 + 2, 7 + 3])])
def test_error_compensation_bends_the_predictions_to_meet_the_detection(compensate, expected):
    # From 1, the predictions are 2, 4, 7 and 11, and the detection is 4 further on.
    offsets = iter([1, 1, 2, 3, 4])
    speeding_up = InteractionMotion(lambda *_: np.array([[next(offsets), 0, 0, 0]], float))
    frames = [np.reshape(rows, (-1, 6)) for rows in ([person(0)], [person(1)], [], [], [], [person(15)])]
    tracks = filled_tracks(
        utopia.Tracker(association=TwoStageAssociation(speeding_up)), Clip(frames, None, 30), compensate
    )
    assert [rows[0, 0] for rows in tracks[2:5]] == pytest.approx(expected)


def test_a_gap_leaves_the_offset_of_a_steady_walker_as_it_was():
    offsets = []
    motion = InteractionMotion(lambda _, given, fps: offsets.append(given[0, 0]) or given / 2, offset_frames=3)
    tracker = utopia.Tracker(association=TwoStageAssociation(motion))
    for frame in range(40):
        tracks = tracker.update([] if 25 <= frame < 35 else [person(frame)])
    assert offsets[20:] == pytest.approx([1] * 19, abs=1e-3) and tracks[:, [0, 4]].tolist() == [[39, 1]]


def test_labelled_samples_are_net_of_the_camera(street):
    # Told that the scene slides down by 3 pixels a frame, people who stay level must seem to climb.
    Path("camera").mkdir()
    Path("camera/a.txt").write_text("".join(f"{index} 1 0 0 0 1 3\n" for index in range(40)))
    torch.manual_seed(1)
    options = dict(videos=[dict(path="videos/a")], camera="camera", noise=0, miss_rate=0)
    window, lost = TrackWindows(**options)[5], LostTracks(**options)[20]
    assert window["offsets"][:, 1] == pytest.approx([-3] * 4, abs=1) and window["gaps"].max() > 1
    for gap, target in zip(window["gaps"], window["targets"], strict=True):
        assert target[:, 1] - window["boxes"][:, 1] == pytest.approx([-3 * gap] * 4, abs=1)
    seconds, _, climb = (lost["candidates"][0] - lost["history"][-1])[:3]
    assert 0.29 < seconds <= 4 and climb == pytest.approx(-30 * seconds, abs=1)


def runner(config, work_dir, **options):
    options = {key.replace("__", "."): value for key, value in options.items()}
    return build_runner(load_config(CONFIGS / config, {"work_dir": work_dir, "log_level": "ERROR", **options}))


def test_the_published_modules_train_and_track_from_their_configs(street):
    videos = [dict(path="videos")]
    small = dict(
        model__refind__width=32,
        train_dataloader__dataset__videos=videos,
        train_dataloader__dataset__camera=None,
        train_dataloader__batch_size=16,
        train_cfg__max_epochs=3,
    )
    files = dict(test_dataloader=dict(videos=videos, detections="found", camera=None))
    runner("interaction.py", "first", **small, **files).train()
    runner("refind.py", "second", load_from="first", optim_wrapper__optimizer__lr=0.01, **small, **files).train()
    for config, fill, misses in ("kalman.py", None, 10), ("refind.py", None, 10), ("refind.py", "compensation", 0):
        scores = runner(config, "tested", load_from="second", test_cfg__fill=fill, **small, **files).test()["combined"]
        assert (scores["FN"], scores["IDSW"]) == (misses, 0)
    pairs = dict(test_dataloader__dataset__videos=videos, test_dataloader__dataset__camera=None)
    assert (
        runner("refind_accuracy.py", "tested", load_from="second", **small, **pairs).test()["refind/against_random"]
        > 80
    )


def test_the_test_loop_runs_on_top_of_a_detector(street, walkers, monkeypatch):
    found = [(rows, None) for rows in walkers(frames=40, fps=10)]
    detector = SimpleNamespace(
        class_names=("person",), detect=lambda frames: (rows for rows, _ in zip(found, frames, strict=True))
    )
    monkeypatch.setattr("utopia.detection.trained.load_detector", lambda *_: detector)
    files = dict(videos=[dict(path="videos/a")], detector="detector.pth", camera=None)
    assert runner("kalman.py", "run", test_dataloader=files).test()["combined"]["IDF1"] == 100


def test_the_default_weights_are_rebuilt_from_their_config(street):
    rounds = [dict(clips=2, steps=150), dict(clips=1, steps=10, network="offline")]
    runner("default.py", "run", train_cfg__rounds=rounds, train_dataloader__batch_size=300).train()
    assert [len(layers) for layers in MotionModel.load(Path("run/model")).networks.values()] == [3, 3]
    files = dict(videos=[dict(path="videos")], detections="found", camera=None)
    assert runner("default_on_mot17.py", "run", load_from="run", test_dataloader=files).test()["combined"]["IDF1"] > 85
