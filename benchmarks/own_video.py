"""`utopia adapt` on a sequence's first half, scored online on its second.

python -m benchmarks.own_video NAME ... [--labelled] [--whole] [--steps adapt score fastest exported default speed]

NAME is the start of a sequence's name, such as MOT17-04, PETS09 or zebrafish. With --labelled, the frames at one, three
and five sixths of the first half keep their labels, under a class that no detector knows. Each step saves its result in
the work folder, and is skipped if it is there.
"""

import argparse
import json
import resource
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from utopia.detection.adapted import adapted_detector
from utopia.detection.detector import DEFAULT_DETECTOR, Detector, Found, scale_odds
from utopia.detection.folder import StoredModel
from utopia.detection.open_model import open_model, with_start_score
from utopia.evaluation.scoring import score
from utopia.formats.label_folder import CLASSES_FILE, DONE_FILE, write_boxes, write_text
from utopia.formats.labelled_video import Sequence
from utopia.formats.sequences import open_sequence
from utopia.pipeline.loop import track_online
from utopia.pipeline.observations import observe
from utopia.rows import Rows
from utopia.tracking.tracker import Tracker

OBJECTS = {"zebrafish": 14, "three-flies": 3, "two-flies": 2}
TIMED_SECONDS, PIPELINE_FRAMES = 5, 3


def scores_of(sequence: Sequence, tracks: Rows) -> dict[str, float]:
    found = score({sequence: tracks})["combined"]
    return {name: round(found[name], 1) for name in ("HOTA", "MOTA", "IDF1")}


def track(sequence: Sequence, detector: Detector, motion: Path | None = None) -> Rows:
    tracker = Tracker(sequence.fps, motion, objects=OBJECTS.get(sequence.name), **with_start_score(detector, {}))
    return Rows.concatenate(frame.tracks for frame in track_online(observe(sequence, detector), tracker))


@dataclass(frozen=True)
class Trial:
    sequence: Sequence
    folder: Path
    options: argparse.Namespace

    @property
    def model(self) -> StoredModel:
        return StoredModel.load(self.folder / "model")

    def _scores(self, detector: Detector, motion: Path | None) -> dict[str, float]:
        second = self.sequence.half("second")
        return scores_of(second, track(second, detector, motion))

    def _three_frames(self) -> Path:
        first, folder = self.sequence.half("first"), self.folder / "labels"
        labels, numbers = first.labels(), [round(len(first.numbers) * sixths / 6) for sixths in (1, 3, 5)]
        parts = [
            replace(rows, scores=np.full(len(rows), flag), classes=np.zeros(len(rows), int))
            for rows, flag in ((labels.objects, 1), (labels.ignored, 0))
        ]
        write_boxes(folder, Rows.concatenate(rows.at(number) for number in numbers for rows in parts))
        write_text(folder / CLASSES_FILE, "thing\n")
        write_text(folder / DONE_FILE, "".join(f"{number}\n" for number in numbers))
        return folder

    def adapt(self) -> dict[str, Any]:
        began, options = time.monotonic(), self.options
        from utopia.adapting import run, teacher_pass
        from utopia.kernels.memory import reuse_freed_memory

        reuse_freed_memory()  # as the command does
        video = self.sequence if options.whole else self.sequence.half("first")
        request = run.Request(self.folder / "model", classes=["person"], minutes=10)
        if options.labelled:
            request = replace(request, classes=None, labels=self._three_frames(), minutes=3)
        if options.fixed:
            request, (teacher_pass.MOST_FRAMES, steps) = replace(request, minutes=1e6), options.fixed
            run.MOST_STEPS_A_FRAME, run.MOST_TRACKED_FRAMES = steps / len(video.numbers), 0
        verdict = run.adapt_to_video([video], request, began)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
        return {"seconds": round(time.monotonic() - began), "peak GB": round(peak, 1), "verdict": verdict}

    def score(self) -> dict[str, float]:
        return self._scores(adapted_detector(self.model), self.folder / "model")

    def fastest(self) -> dict[str, float]:
        """--fastest writes this same student, without the teacher."""
        return self._scores(adapted_detector(replace(self.model, teacher=None)), self.folder / "model")

    def exported(self) -> dict[str, float]:
        """The student's trainable weights in torch, to set against `fastest`."""
        import torch

        from utopia.adapting.training import first_network
        from utopia.detection.student import find

        model = self.model
        network = first_network(model.classes, model).eval()

        @torch.inference_mode()
        def run(planes: np.ndarray) -> list[np.ndarray]:
            logits, *others = network.from_planes(torch.from_numpy(planes))
            return [each.numpy() for each in (logits.sigmoid(), *others)]

        class InTorch:
            def detect(self, frames: Any) -> Any:
                for rows, embeddings in (find(run, frame, model.student.short_side) for frame in frames):
                    yield Found(np.c_[rows[:, :4], scale_odds(rows[:, 4], model.student.odds), rows[:, 5]], embeddings)

        return self._scores(InTorch(), self.folder / "model")

    def default(self) -> dict[str, float]:
        return self._scores(open_model(None, ["person"]).detector, None)

    def speed(self) -> dict[str, float]:
        """Frames a second from the files, after a round to warm up: to identities for ours, to boxes for the peer."""
        second, model, rates = self.sequence.half("second"), self.model, {}
        for name, stored in {"model": model, "fastest": replace(model, teacher=None)}.items():
            if name == "model" or model.teacher:
                detector, count = adapted_detector(stored), 10 if stored.teacher else 40
                for _ in range(2):
                    part, began = second.cut(None, min(second.last, second.first + count - 1)), time.perf_counter()
                    track(part, detector)
                    rates[name] = len(part.numbers) / (time.perf_counter() - began)
                    count *= max(1, round(TIMED_SECONDS * rates[name] / count))
        if not self.options.labelled:
            import transformers
            from PIL import Image

            pipeline = transformers.pipeline("object-detection", DEFAULT_DETECTOR)
            for count in (1, PIPELINE_FRAMES):
                began = time.perf_counter()
                for number in second.numbers[:count]:
                    pipeline(Image.open(second.footage.path_of(number)))
                rates["pipeline"] = count / (time.perf_counter() - began)
        return {name: round(rate, 2) for name, rate in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--data", type=Path, default=Path("data/sample"), help="holds SET/train/SEQUENCE")
    parser.add_argument("--labelled", action="store_true")
    parser.add_argument("--whole", action="store_true", help="adapt on the second half too")
    parser.add_argument(
        "--fixed", nargs=2, type=int, metavar=("FRAMES", "STEPS"), help="the teacher's and training's, for the clock"
    )
    steps = ["adapt", "score", "fastest", "exported", "default", "speed"]
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps[:2])
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/own_video"))
    options = parser.parse_args()
    for name in options.names:
        (path,) = options.data.glob(f"*/train/{name}*")
        folder = options.work_dir / (name + "-labelled" * options.labelled + "-whole" * options.whole)
        folder.mkdir(parents=True, exist_ok=True)
        for step in options.steps:
            if not (file := folder / f"{step}.json").exists():
                result = getattr(Trial(open_sequence(path), folder, options), step)()
                file.write_text(json.dumps(result), encoding="utf-8")
            print(folder.name, step, file.read_text(encoding="utf-8"), flush=True)


if __name__ == "__main__":
    main()
