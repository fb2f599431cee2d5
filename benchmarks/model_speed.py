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
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope

from benchmarks.stock_qdtrack import LONG_SIDE, make_weights, our_model, stock_model
from utopia.datasets.views import plain_view
from utopia.engine.inference import TrainedDetector
from utopia.engine.saved import USUAL_ODDS
from utopia.engine.training import AverageTeacherHook
from utopia.formats.geometry import iou
from utopia.formats.sequence import Sequence
from utopia.formats.sequences import find_sequences
from utopia.structures import Frame, Objects, Sample
from utopia.tracking.observations import observe
from utopia.tracking.tracker import Tracker

FEWEST_PEOPLE = 20
GAP = 5  # frames between the two of a training pair


def stock_pipeline(*steps: dict[str, Any]) -> Compose:
    resize = dict(type="Resize", scale=(LONG_SIDE, LONG_SIDE), keep_ratio=True)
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


def trackers(stock: Any, ours: Any, sequence: Sequence) -> tuple[Callable[[], list[np.ndarray]], ...]:
    """Each goes from the JPEG files to every frame's tracked boxes."""
    pipeline, frames = stock_pipeline(), [stock_frames(sequence, [number]) for number in sequence.numbers]

    @torch.no_grad()
    def with_stock() -> list[np.ndarray]:
        results = (stock.test_step(pseudo_collate([pipeline(copy.copy(frame))])) for frame in frames)
        return [result[0][0].pred_track_instances.bboxes.float().cpu().numpy() for result in results]

    def with_ours() -> list[np.ndarray]:
        tracker, seen = Tracker(sequence.fps), observe(sequence, TrainedDetector.of(ours, USUAL_ODDS))
        return [tracker.update(each.detections, camera=each.camera, embeddings=each.embeddings)[:, :4] for each in seen]

    stock.eval(), ours.eval()
    return with_stock, with_ours


def trainers(stock: Any, ours: Any, sequence: Sequence, settings: Any) -> tuple[Callable[[], None], ...]:
    """Each takes one step of stock's optimiser on the same pair, which is loaded already."""
    settings.optimizer.lr = 1e-5  # so that the rounds time the same work
    pair = stock_frames(sequence, [sequence.first, sequence.first + GAP]) | {"key_frame_flags": [True, False]}
    packed = stock_pipeline(dict(type="LoadTrackAnnotations"))(pair)
    frames = []
    for image, labels in zip(packed["inputs"], packed["data_samples"], strict=True):
        truth, none = labels.gt_instances, torch.zeros(0, 4)
        objects = Objects(
            getattr(truth.bboxes, "tensor", truth.bboxes), truth.labels, truth.instances_ids.long(), none, none
        )
        frames.append(Frame((plain_view(image.permute(1, 2, 0).contiguous().numpy()),), objects))
    stock_optimiser, our_optimiser = (build_optim_wrapper(model.train(), settings) for model in (stock, ours))

    def with_stock() -> None:
        stock.train_step(pseudo_collate([copy.deepcopy(packed)]), stock_optimiser)

    def with_ours() -> None:
        ours.train_step([Sample(tuple(frames), (), adapting=False)], our_optimiser)
        AverageTeacherHook(0.002).after_train_iter(SimpleNamespace(model=ours, optim_wrapper=our_optimiser, iter=0), 0)

    return with_stock, with_ours


def in_turn(sides: tuple[Callable[[], Any], ...], rounds: int, stock_precision: Any) -> tuple[list[float], list[Any]]:
    """Stock's and our median seconds, after a round to warm up, and their last results."""
    seconds, results = ([], []), [None, None]
    for _ in range(rounds + 1):
        for side, precision in enumerate((stock_precision, contextlib.nullcontext)):
            began = time.perf_counter()
            with precision():
                results[side] = sides[side]()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[side].append(time.perf_counter() - began)
    return [statistics.median(each[1:]) for each in seconds], results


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
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    def stock_precision() -> torch.autocast:
        return torch.autocast(get_device(), torch.bfloat16, enabled=arguments.precision == "bfloat16")

    (whole,) = find_sequences(arguments.data / "MOT17/train", ["MOT17-04"])
    weights, second = Path("work_dirs/model_speed/weights.pth"), whole.half("second")
    sequence = second.cut(None, second.first + arguments.frames - 1)
    with contextlib.redirect_stdout(sys.stderr):  # mmengine logs to stdout
        if not weights.exists():
            print(f"Training {weights}, which takes some minutes and happens once.")
            make_weights(weights, whole.path)
        init_default_scope("mmdet")
        (stock, config), ours = stock_model(weights), our_model(weights, arguments.precision or "auto")
        stock, ours = stock.to(get_device()), ours.to(get_device())
        tracking, tracked = in_turn(trackers(stock, ours, sequence), arguments.rounds, stock_precision)
        found = [people_found(sequence, boxes) for boxes in tracked]
        if min(found) < FEWEST_PEOPLE:
            raise SystemExit(f"Stock and ours track {found} people a frame, too few for a fair test. Delete {weights}.")
        training, _ = in_turn(trainers(stock, ours, second, config.optim_wrapper), arguments.rounds, stock_precision)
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
