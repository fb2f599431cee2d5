"""Camera estimation on one sequence: CPU time against that of `trackers`, and HOTA against the recorded motion.

OMP_NUM_THREADS=1 python -m benchmarks.camera [--data data/sample] [--sequence MOT17-11-FRCNN]
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import trackers

from benchmarks.conditions import Trial, hota
from benchmarks.tracking import Ours, run_online
from utopia.pipeline.observations import observe
from utopia.pipeline.sources import open_sources
from utopia.tracking.camera import CameraEstimator
from utopia.tracking.clip import Clip
from utopia.tracking.inputs import moving_objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data/sample"))
    parser.add_argument("--sequence", default="MOT17-11-FRCNN")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    data = arguments.data
    (source,) = open_sources(
        [data / "MOT17/train" / arguments.sequence], data / "detections/MOT17", data / "camera/MOT17"
    )
    sequence = source.sequence
    estimators = {"trackers": trackers.BoTSORTTracker().cmc.estimate, "ours": CameraEstimator().update}
    detections, cameras, seconds = [], defaultdict(list), defaultdict(float)
    for each in observe(sequence, source.detections(), source.camera_file, need_images=True):
        detections.append(each.detections)
        cameras["none"].append(np.eye(2, 3))
        cameras["recorded"].append(each.camera)
        for name, estimate in estimators.items():
            start = time.process_time()
            cameras[name].append(estimate(each.image, moving_objects(each.detections)))
            seconds[name] += time.process_time() - start

    # One changed identity moves a single sequence's HOTA a long way. These rows show how far.
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(0, 0.2, (len(detections), 2, 1)) * [0, 0, 1]
        cameras[f"recorded, with 0.2 pixels of noise (seed {seed})"] = list(cameras["recorded"] + noise)
    centre = [*np.divide(sequence.size, 2), 1]
    apart = np.linalg.norm(np.subtract(cameras["ours"], cameras["recorded"]) @ centre, axis=1).mean()
    print(f"Ours moves the picture's centre to within {apart:.2f} pixels of the recorded motion, on average.")
    print(f"{sequence.name}: our tracker's HOTA on the whole / on the second half, by the source of camera motion.")
    for name, motion in cameras.items():
        clip, scores = Clip(detections, np.array(motion), sequence.fps), []
        for part in sequence, sequence.half("second"):
            trial = Trial(part, clip.cut(part.first - 1, part.last))
            scores.append(f"{hota([trial], [run_online(Ours(sequence.fps, None), trial.clip)[0]]):.2f}")
        cost = f", {1000 * seconds[name] / len(detections):.1f} ms a frame" if name in estimators else ""
        print(f"{name}: {' / '.join(scores)}{cost}")


if __name__ == "__main__":
    main()
