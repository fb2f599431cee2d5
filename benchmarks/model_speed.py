"""Our frames a second over stock mmdet's, with one network, one set of weights and one input size.

python -m benchmarks.model_speed [--json] [--precision float32|bfloat16]
"""

import argparse
import contextlib
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope

from benchmarks.stock_qdtrack import STOCK_CONFIG, Contest, make_weights
from utopia.datasets.views import plain_view
from utopia.detection.saved import USUAL_ODDS
from utopia.detection.trained import TrainedDetector
from utopia.engine.training import AverageTeacherHook
from utopia.formats.labelled_video import Sequence
from utopia.formats.sequences import find_sequences
from utopia.geometry import iou
from utopia.kernels.memory import reuse_freed_memory
from utopia.pipeline.loop import track_online
from utopia.pipeline.observations import observe
from utopia.structures import Frame, Objects, Sample
from utopia.tracking.scores import START_SCORE
from utopia.tracking.tracker import Tracker

FEWEST_PEOPLE = 20
WARM_UP_ROUNDS = 2
GAP = 5  # frames between the two of a training pair
WEIGHTS = Path("work_dirs/model_speed/weights.pth")

_tasks: dict[str, Callable[[], Any]] = {}


def stock_pipeline(long_side: int, *steps: dict[str, Any]) -> Compose:
    resize = dict(type="Resize", scale=(long_side, long_side), keep_ratio=True)
    each = [dict(type="LoadImageFromFile"), *steps, resize]
    return Compose([dict(type="TransformBroadcaster", transforms=each), dict(type="PackTrackInputs")])


def stock_frames(sequence: Sequence, numbers: list[int]) -> dict[str, Any]:
    """Frames as mmdet's video data set describes them."""
    labels = [sequence.labels().objects.at(number) for number in numbers]
    return {
        "img_path": [str(sequence.footage.path_of(number)) for number in numbers],
        "img_id": numbers,
        "frame_id": [number - sequence.first for number in numbers],
        "instances": [
            [
                dict(bbox=box, bbox_label=0, ignore_flag=0, instance_id=i)
                for box, i in zip(rows.boxes, rows.ids, strict=True)
            ]
            for rows in labels
        ],
    }


def training_pair(whole: Sequence, first: int, contest: Contest) -> dict[str, Any]:
    pair = stock_frames(whole, [first, first + GAP]) | {"key_frame_flags": [True, False]}
    return stock_pipeline(contest.long_side, dict(type="LoadTrackAnnotations"))(pair)


def stock_side(sequence: Sequence, pair: dict[str, Any], contest: Contest) -> dict[str, Callable[[], Any]]:
    model, pipeline = contest.stock_model().to(get_device()), stock_pipeline(contest.long_side)
    frames = [stock_frames(sequence, [number]) for number in sequence.numbers]
    optimiser = optimiser_for(model)
    autocast = torch.autocast(get_device(), torch.bfloat16, contest.precision == "bfloat16")

    @torch.no_grad()
    def tracking() -> list[np.ndarray]:
        results = (model.eval().test_step(pseudo_collate([pipeline(copy.copy(frame))])) for frame in frames)
        return [result[0][0].pred_track_instances.bboxes.float().cpu().numpy() for result in results]

    def training() -> None:
        model.train().train_step(pseudo_collate([copy.deepcopy(pair)]), optimiser)

    return {"tracking": autocast(tracking), "training": autocast(training)}


def our_side(sequence: Sequence, pair: dict[str, Any], contest: Contest) -> dict[str, Callable[[], Any]]:
    reuse_freed_memory()  # as the commands and the runner do
    model, frames = contest.our_model(sequence.size).to(get_device()), []
    optimiser = optimiser_for(model)
    for image, labels in zip(pair["inputs"], pair["data_samples"], strict=True):
        truth, none = labels.gt_instances, torch.zeros(0, 4)
        objects = Objects(
            getattr(truth.bboxes, "tensor", truth.bboxes), truth.labels, truth.instances_ids.long(), none, none
        )
        frames.append(Frame((plain_view(image.permute(1, 2, 0).contiguous().numpy()),), objects))

    def tracking() -> list[np.ndarray]:
        tracker, seen = (
            Tracker(sequence.fps, start_score=START_SCORE),
            observe(sequence, TrainedDetector.of(model, USUAL_ODDS)),
        )
        return [frame.tracks.boxes for frame in track_online(seen, tracker)]

    def training() -> None:
        model.train().train_step([Sample(tuple(frames), (), adapting=False)], optimiser)
        AverageTeacherHook(0.002).after_train_iter(SimpleNamespace(model=model, optim_wrapper=optimiser, iter=0), 0)

    return {"tracking": tracking, "training": training}


def optimiser_for(model: Any) -> Any:
    """Stock's, at a rate so low that the rounds time the same work."""
    settings = Config.fromfile(STOCK_CONFIG).optim_wrapper
    settings.optimizer.lr = 1e-5
    return build_optim_wrapper(model.train(), settings)


def sequences(arguments: argparse.Namespace) -> tuple[Sequence, Sequence]:
    """All of MOT17-04, and the frames to track."""
    (whole,) = find_sequences(arguments.data / "MOT17/train", ["MOT17-04"])
    first = whole.half("second").first
    return whole, whole.cut(first, first + arguments.frames - 1)


def prepare(side: Callable[..., dict[str, Callable[[], Any]]], arguments: argparse.Namespace) -> None:
    """Fill this process's tasks. Both sides track the same files, and train on one pair that is loaded already."""
    sys.stdout = sys.stderr  # mmengine logs to stdout
    init_default_scope("mmdet")
    whole, sequence = sequences(arguments)
    contest = Contest(WEIGHTS, arguments.precision)
    _tasks.update(side(sequence, training_pair(whole, sequence.first, contest), contest))


def timed(task: str, tasks: dict[str, Callable[[], Any]] = _tasks) -> tuple[float, Any]:
    began = time.perf_counter()
    result = tasks[task]()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


def in_turn(sides: list[ProcessPoolExecutor], task: str, rounds: int) -> tuple[list[float], list[Any]]:
    """Stock's and our median seconds, after the rounds to warm up, and their last results."""
    runs = [[side.submit(timed, task).result() for side in sides] for _ in range(WARM_UP_ROUNDS + rounds)]
    seconds = [statistics.median(run[side][0] for run in runs[WARM_UP_ROUNDS:]) for side in range(len(sides))]
    return seconds, [result for _, result in runs[-1]]


def people_found(sequence: Sequence, tracked: list[np.ndarray]) -> float:
    labels = sequence.labels().objects
    hits = (iou(labels.at(n).boxes, boxes) >= 0.5 for n, boxes in zip(sequence.numbers, tracked, strict=True))
    return statistics.mean(int(each.any(axis=1).sum()) for each in hits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--data", type=Path, default=Path("data/sample"), help="holds MOT17/train")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), help="of both sides; else each one's default")
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    whole, sequence = sequences(arguments)
    if not WEIGHTS.exists():
        print(f"Training {WEIGHTS}, which takes some minutes and happens once.", file=sys.stderr)
        with contextlib.redirect_stdout(sys.stderr):
            make_weights(WEIGHTS, whole.path)
    # A process for each side, because ours changes how its process allocates memory.
    sides = [
        ProcessPoolExecutor(1, get_context("spawn"), prepare, (side, arguments)) for side in (stock_side, our_side)
    ]
    with sides[0], sides[1]:
        tracking, tracked = in_turn(sides, "tracking", arguments.rounds)
        found = [people_found(sequence, boxes) for boxes in tracked]
        if min(found) < FEWEST_PEOPLE:
            raise SystemExit(f"Stock and ours track {found} people a frame, too few for a fair test. Delete {WEIGHTS}.")
        training, _ = in_turn(sides, "training", arguments.rounds)
    ratios = {"tracking": round(tracking[0] / tracking[1], 2), "training": round(training[0] / training[1], 2)}
    details = (
        f"tracking: stock {tracking[0] / arguments.frames:.3f} s a frame, ours {tracking[1] / arguments.frames:.3f}, "
        f"ratio {ratios['tracking']}; people found a frame: {found[0]:.1f} and {found[1]:.1f}\n"
        f"training: stock {training[0]:.2f} s a step, ours {training[1]:.2f}, ratio {ratios['training']}"
    )
    print(details, file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
