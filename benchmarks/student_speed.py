"""Milliseconds a frame of adapted students, from pixels to boxes, against YOLO26n's network alone in ONNX Runtime.

python -m benchmarks.student_speed MODEL SOURCE [MODEL SOURCE ...] --yolo yolo26n.onnx

ultralytics is AGPL, and no dependency. In an environment of its own, this writes the peer, with random weights:
YOLO_OFFLINE=1 yolo export model=yolo26n.yaml format=onnx imgsz=384,640 simplify=False
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.commands import measure
from utopia.detection.adapted import StudentDetector
from utopia.detection.folder import StoredModel
from utopia.detection.onnx_network import CPU, onnxruntime
from utopia.formats.sequences import open_sequence

ROUNDS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", nargs="+", type=Path)
    parser.add_argument("--yolo", type=Path, required=True)
    arguments = parser.parse_args()
    pairs, table = list(zip(arguments.pairs[::2], arguments.pairs[1::2], strict=True)), []
    for threads in (1, 2):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # not into the students' turns
        peer = onnxruntime.InferenceSession(arguments.yolo, options, [CPU])
        jobs = {"YOLO26n": partial(peer.run, None, {"images": np.zeros((1, 3, 384, 640), np.float32)})}
        for folder, source in pairs:
            model, sequence = StoredModel.load(folder), open_sequence(source)
            student = StudentDetector(model, model.classes, [CPU])
            jobs[sequence.name] = partial(student, sequence.read_frame(sequence.last), threads)
        seconds = np.zeros((ROUNDS, len(jobs)))
        for turn, (index, job) in ((turn, each) for turn in range(ROUNDS) for each in enumerate(jobs.values())):
            began = time.perf_counter()
            job()
            seconds[turn, index] = time.perf_counter() - began
        table.append([threads, *1000 * np.median(seconds, axis=0)])
    print(tabulate(table, ["threads", *jobs], "github", floatfmt=".1f"))

    with tempfile.TemporaryDirectory() as out:
        for folder, source in pairs:
            track = "-m", "utopia", "track", str(source), "--model", str(folder), "--out", f"{out}/tracks.txt"
            start, (_, megabytes) = min(measure(*track, "--frames", "1:1")[0] for _ in range(3)), measure(*track)
            print(f"{source.name}: `track` takes {start:.2f} s for one frame, and {megabytes:.0f} MB for all")


if __name__ == "__main__":
    main()
