"""Wall time and peak memory of each command, start-up included, on generated input of two sizes.

python -m benchmarks.commands [--model FOLDER]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

from utopia.formats.tables import write_results
from utopia.formats.video import VideoWriter
from utopia.rows import Rows

ROOT = Path(__file__).resolve().parents[1]
SIZE, OBJECTS = np.array([1280, 720]), 20


def walkers(frames: int) -> Rows:
    rng = np.random.default_rng(0)
    phases = rng.uniform(0, 7, (OBJECTS, 2)) + np.arange(frames)[:, None, None] * rng.uniform(
        0.001, 0.006, (OBJECTS, 2)
    )
    corners = ((np.sin(phases) + 1) / 2 * (SIZE - 100)).reshape(-1, 2)
    boxes = np.c_[corners, corners + np.array([40, 100])] + rng.normal(0, 1, (len(corners), 4))
    ones = np.ones(len(boxes), int)
    return Rows(np.repeat(np.arange(frames) + 1, OBJECTS), -ones, boxes, 0.9 * ones, 0 * ones)


def write_inputs(folder: Path, frames: int, video: bool) -> list[str]:
    """Returns the arguments that name the source and its detections."""
    rows, source = walkers(frames), folder / (f"{frames}.mp4" if video else str(frames))
    write_results(folder / f"{frames}.txt", rows)
    if video:
        ground = cv2.resize(np.random.default_rng(0).integers(255, size=(36, 64, 3), dtype=np.uint8), SIZE.tolist())
        with VideoWriter(source, 30) as writer:
            for number in range(1, frames + 1):
                image = ground.copy()
                for box in rows.at(number).boxes.astype(int).tolist():
                    cv2.rectangle(image, box[:2], box[2:], (40, 40, 40), cv2.FILLED)
                writer.write(image)
    else:
        source.mkdir()
        (source / "seqinfo.ini").write_text(f"[Sequence]\nframeRate=30\nseqLength={frames}\n")
    return [str(source), "--detections", str(folder / f"{frames}.txt")]


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds and megabytes. A small go-between starts it, since a child's peak counts from its parent's size."""
    script = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", script, sys.executable, *arguments]).split()
    return float(seconds), float(megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a folder from `utopia adapt`, to time tracking with a detector too")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as name:
        folder, track = Path(name), ("-m", "utopia", "track", "--out", f"{name}/out.txt")
        table = [["utopia --help", "", *min(measure("-m", "utopia", "--help") for _ in range(3))]]
        for frames in (2000, 20000):
            table.append(["track --detections", frames, *measure(*track, *write_inputs(folder, frames, False))])
        for frames in (60, 600):
            inputs = write_inputs(folder, frames, True)
            table.append(
                ["track --detections --render", frames, *measure(*track, *inputs, "--render", f"{name}/o.mp4")]
            )
        for frames in (15, 150) if model else ():
            table.append(
                ["track --model", frames, *measure(*track, inputs[0], "--model", model, "--frames", f"1:{frames}")]
            )
        for scenario in ("toy", "street_to_night"):
            train = ROOT / "tools/train.py", ROOT / f"configs/{scenario}/oca_opa.py", "--work-dir", folder / scenario
            table.append(
                [
                    f"tools/train.py, {scenario}, one step",
                    "",
                    *measure(*map(str, train), "--cfg-options", "train_cfg.max_iters=1"),
                ]
            )
    print(tabulate(table, ["", "frames", "seconds", "MB"], "github", floatfmt=("", "", ".2f", ".0f")))


if __name__ == "__main__":
    main()
