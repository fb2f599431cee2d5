"""`utopia adapt` on a sequence's first half, scored on its second, against `utopia track` with the default detector.

python -m benchmarks.own_video [NAME ...] [--minutes N] [--steps adapt rank cues speed default]

Each step saves its result in the work folder, and is skipped if it is there.
"""

import argparse
import json
import resource
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.stats import spearmanr

from utopia.adapting.candidates import Candidate
from utopia.adapting.run import adapt_to_video
from utopia.detection.detector import DEFAULT_DETECTOR
from utopia.detection.open_model import open_model, with_start_score
from utopia.detection.trained import load_detector
from utopia.evaluation.scoring import score
from utopia.formats.labelled_video import Sequence
from utopia.formats.sequences import find_sequences
from utopia.kernels.memory import reuse_freed_memory
from utopia.pipeline.loop import track_one
from utopia.pipeline.observations import observe
from utopia.rows import Rows
from utopia.tracking.qdtrack.tracker import AppearanceTracker
from utopia.tracking.tracker import Tracker

RANKED_FRAMES, TIMED_FRAMES, PIPELINE_FRAMES = 20, 40, 5
SOFTMAX_LENGTH = 4  # a softmax over products of unit vectors would be flat


def scores_of(sequence: Sequence, frames: list[np.ndarray]) -> dict[str, float]:
    rows = Rows.concatenate(map(Rows.from_tracks, sequence.numbers, frames))
    found = score({sequence: rows})["combined"]
    return {name: round(found[name], 1) for name in ("HOTA", "MOTA", "IDF1")}


def adapt(sequence: Sequence, folder: Path, minutes: float) -> dict[str, Any]:
    reuse_freed_memory()  # as the command does

    def keep(candidates: list[Candidate]) -> None:
        for each in candidates:
            shutil.copytree(each.folder, folder / f"checkpoints/{each.step}", dirs_exist_ok=True)
        merits = {each.step: each.signals.merit for each in candidates}
        (folder / "merits.json").write_text(json.dumps(merits), encoding="utf-8")

    began = time.monotonic()
    verdict = adapt_to_video([sequence.half("first")], folder / "model", None, ["person"], minutes, inspect=keep)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
    return {"seconds": round(time.monotonic() - began), "peak GB": round(peak, 1), "verdict": verdict}


def rank(sequence: Sequence, folder: Path, _minutes: float) -> dict[str, Any]:
    """Each checkpoint's label-free merit, and its mAP against the labels on some frames of the second half."""
    merits, second = json.loads((folder / "merits.json").read_bytes()), sequence.half("second")
    numbers, truths = second.numbers[:: max(1, len(second.numbers) // RANKED_FRAMES)], []
    singles = [replace(second.cut(number, number), name=str(number)) for number in numbers]
    for step in merits:
        found = load_detector(folder / f"checkpoints/{step}").detect(image for _, image in second.some_frames(numbers))
        rows = {one: Rows.from_detections(one.first, each.rows) for one, each in zip(singles, found, strict=True)}
        truths.append(score(dict.fromkeys(rows, Rows.empty()), None, rows)["combined"]["mAP"])
    return {
        "merit": np.round([*merits.values()], 3).tolist(),
        "mAP": np.round(truths, 1).tolist(),
        "Spearman": round(spearmanr([*merits.values()], truths).statistic, 2),
        "mAP lost by the choice": round(max(truths) - truths[np.argmax([*merits.values()])], 1),
    }


def cues(sequence: Sequence, folder: Path, _minutes: float) -> dict[str, Any]:
    """The adapted model as `utopia track` runs it, which is "both", and with one cue alone."""
    second, model = sequence.half("second"), folder / "model"
    seen = [each._replace(image=None) for each in observe(second, load_detector(model))]
    both, motion = (open_model(model).tracker(second.fps) for _ in range(2))
    appearance = AppearanceTracker(second.fps, start_score=0.6, keep_score=0.2, match_score=0.15)
    trackers = {
        "both": lambda each: track_one(both, each),
        "motion": lambda each: track_one(motion, each._replace(embeddings=None)),
        "appearance": lambda each: track_one(appearance, each._replace(embeddings=SOFTMAX_LENGTH * each.embeddings)),
    }
    return {name: scores_of(second, list(map(update, seen))) for name, update in trackers.items()}


def track(sequence: Sequence, detector: Any, motion: Path | None) -> list[np.ndarray]:
    tracker = Tracker(sequence.fps, motion, **with_start_score(detector, {}))
    return [track_one(tracker, each) for each in observe(sequence, detector)]


def speed(sequence: Sequence, folder: Path, _minutes: float) -> dict[str, Any]:
    """Frames a second from the files, after a round to warm up: to identities for ours, to boxes for the pipeline."""
    import transformers

    pipeline, detector = transformers.pipeline("object-detection", DEFAULT_DETECTOR), load_detector(folder / "model")
    second, rates = sequence.half("second"), {}
    for count in (1, PIPELINE_FRAMES):
        began = time.perf_counter()
        for number in second.numbers[:count]:
            pipeline(Image.open(second.footage.path_of(number)))
        rates["pipeline"] = count / (time.perf_counter() - began)
        part = second.cut(None, min(second.last, second.first + count * TIMED_FRAMES // PIPELINE_FRAMES))
        began = time.perf_counter()
        track(part, detector, folder / "model")
        rates["adapted"] = len(part.numbers) / (time.perf_counter() - began)
    return {name: round(rate, 2) for name, rate in (rates | {"ratio": rates["adapted"] / rates["pipeline"]}).items()}


def default(sequence: Sequence, _folder: Path, _minutes: float) -> dict[str, Any]:
    second = sequence.half("second")
    return scores_of(second, track(second, open_model(None, ["person"]).detector, None))


STEPS = {step.__name__: step for step in (adapt, rank, cues, speed, default)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["MOT17-04", "MOT17-09", "PETS09-S2L1"])
    parser.add_argument("--data", type=Path, default=Path("data/sample"), help="holds MOT17/train and MOT15/train")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/own_video"))
    arguments = parser.parse_args()
    for name in arguments.names:
        (sequence,) = find_sequences(arguments.data / ("MOT17" if "MOT17" in name else "MOT15") / "train", [name])
        for step in arguments.steps:
            file = arguments.work_dir / name / f"{step}.json"
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(STEPS[step](sequence, file.parent, arguments.minutes)), encoding="utf-8")
            print(name, step, file.read_text(encoding="utf-8"), flush=True)


if __name__ == "__main__":
    main()
