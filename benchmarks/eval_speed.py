"""Compare `utopia eval` with TrackEval's own evaluator, for CPU time and for values.

    python benchmarks/eval_speed.py data/sample/DanceTrack/val RESULTS

Each side is a new process on one thread, so start-up counts. CPU time is used because it suffers less than
wall time from other work on the machine.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

# What TrackEval's run_mot_challenge.py does, which its wheel leaves out, with plots and output files turned off.
TRACKEVAL = """
import json, pathlib, sys, numpy, trackeval
labels, results = map(pathlib.Path, sys.argv[1:])
quiet = dict.fromkeys(["PRINT_RESULTS", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"], False)
data = trackeval.datasets.MotChallenge2DBox(dict(
    GT_FOLDER=str(labels), SEQ_INFO=dict.fromkeys(folder.name for folder in labels.iterdir()), SKIP_SPLIT_FOL=True,
    TRACKERS_FOLDER=str(results.parent), TRACKERS_TO_EVAL=[results.name], TRACKER_SUB_FOLDER=""))
metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
output, _ = trackeval.Evaluator(quiet).evaluate([data], metrics)
total = output["MotChallenge2DBox"][results.name]["COMBINED_SEQ"]["pedestrian"]
print("SCORES", json.dumps({"combined": {
    "HOTA": 100 * numpy.mean(total["HOTA"]["HOTA"]), "MOTA": 100 * total["CLEAR"]["MOTA"],
    "IDF1": 100 * total["Identity"]["IDF1"], "IDSW": int(total["CLEAR"]["IDSW"])}}))
"""
COMPARED = ("HOTA", "MOTA", "IDF1", "IDSW")


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(arguments: list[str]) -> tuple[float, dict[str, float]]:
    """The CPU seconds that Python takes with these arguments, and the scores that it prints."""
    start, environment = cpu_seconds_of_children(), os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, *arguments], env=environment, text=True)
    return cpu_seconds_of_children() - start, json.loads(output.rpartition("SCORES")[2])["combined"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path, help="a folder of MOT17 or DanceTrack sequences")
    parser.add_argument("results", type=Path, help="a folder of <sequence>.txt")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side; the quickest counts")
    options = parser.parse_args()
    paths = [str(options.labels.resolve()), str(options.results.resolve())]
    sides = {"TrackEval": ["-c", TRACKEVAL, *paths], "utopia eval": ["-m", "utopia", "eval", *paths, "--json"]}

    rounds = [[run(arguments) for arguments in sides.values()] for _ in range(options.repeats)]
    best = [min(runs, key=lambda result: result[0]) for runs in zip(*rounds, strict=True)]
    for name, (seconds, scores) in zip(sides, best, strict=True):
        print(f"{name:12} {seconds:6.2f} s  " + "  ".join(f"{key} {scores[key]:.8g}" for key in COMPARED))
    (their_seconds, theirs), (our_seconds, ours) = best
    print(f"utopia eval is {their_seconds / our_seconds:.2f} times as fast.")
    if any(abs(ours[key] - theirs[key]) > 1e-6 for key in COMPARED):
        sys.exit("The values differ.")


if __name__ == "__main__":
    main()
