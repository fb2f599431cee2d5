"""What the fast path does to the scores, and what a full UTOPIA step costs beside a supervised one.

python -m benchmarks.fast_path scores CHECKPOINT SEQUENCE [--frames N] [--precision bfloat16]
python -m benchmarks.fast_path steps CHECKPOINT [--scenario configs/street_to_night]
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

from benchmarks.own_video import scores_of, track
from utopia.cli.process import prepare_for_networks
from utopia.datasets.pairs import Draw
from utopia.detection.trained import load_detector
from utopia.engine.runner import build_runner, load_config
from utopia.formats.sequences import open_sequence
from utopia.kernels import convolution

STEPS = 8


def scores(arguments: argparse.Namespace) -> None:
    sequence, detector = open_sequence(arguments.sequence).half("second"), load_detector(arguments.model)
    sequence = sequence.cut(None, min(sequence.last, sequence.first + arguments.frames - 1))
    sequence, detector.network.precision = sequence.with_classes(detector.class_names), arguments.precision
    print("fast path:", scores_of(sequence, track(sequence, detector)))
    detector.network.precision, convolution.FEWEST_CHANNELS = "float32", math.inf
    print("float32, direct convolution:", scores_of(sequence, track(sequence, detector)))


def steps(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as work_dir:
        options = {"work_dir": work_dir, "load_from": arguments.checkpoint, "log_level": "ERROR"}
        runners = {
            arm: build_runner(load_config(arguments.scenario / f"{arm}.py", options)) for arm in ("sup", "oca_opa")
        }
        seconds, images = dict.fromkeys(runners, 0.0), {}
        for runner in runners.values():
            runner.load_or_resume()
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
        for step in range(STEPS + 1):
            for arm, runner in runners.items():
                began, sample = time.perf_counter(), runner.train_dataloader.dataset[Draw(0, step, adapting=True)]
                runner.model.train().train_step([sample], runner.optim_wrapper)
                seconds[arm] += (time.perf_counter() - began) / STEPS * (step > 0)  # the first warms up
                frames = *sample.source, *sample.target
                images[arm] = (
                    sum(len(frame.views) for frame in frames),
                    sum(len(frame.teacher_views) for frame in frames),
                )
    for arm, (student, teacher) in images.items():
        each = seconds[arm] / (student + teacher)
        print(
            f"{arm}: {seconds[arm]:.3f} s a step on {student} student and {teacher} teacher images, {each:.3f} s each"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    scoring, stepping = commands.add_parser("scores"), commands.add_parser("steps")
    scoring.add_argument("model")
    scoring.add_argument("sequence")
    scoring.add_argument("--frames", type=int, default=100)
    scoring.add_argument("--precision", choices=("auto", "bfloat16"), default="auto")
    scoring.set_defaults(run=scores)
    stepping.add_argument("checkpoint")
    stepping.add_argument("--scenario", type=Path, default=Path("configs/street_to_night"))
    stepping.set_defaults(run=steps)
    arguments = parser.parse_args()
    prepare_for_networks()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
