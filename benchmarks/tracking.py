"""Run other libraries' trackers and ours on the same detections, and print HOTA and CPU time.

    OMP_NUM_THREADS=1 python -m benchmarks.tracking [--data data/sample] [--peers NAME ...] [--sets NAME ...]

The online trackers take turns on each sequence, so that all meet the same load.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from benchmarks.peers import PEERS, Peer
from utopia import Tracker, track_offline
from utopia.evaluation.scoring import score
from utopia.formats.labelled_video import Sequence
from utopia.pipeline.observations import gathered, observe
from utopia.pipeline.sources import open_sources
from utopia.rows import Rows
from utopia.tracking.clip import Clip
from utopia.tracking.offline.gaps import fill
from utopia.tracking.offline.whole_video import FRAME, ID, by_frame, with_gaps_filled

# The MOT17 detector was trained on the first halves.
SETS = {"MOT17": ("train", "second"), "MOT20": ("train", None), "DanceTrack": ("val", None), "MOT15": ("train", None)}
# Settings were chosen on the first six dances.
TUNING_DANCES = 6
LOWEST_SCORE, LONGEST_INTERPOLATION = 0.1, 19
OURS, ADAPTED, OFFLINE = "ours", "ours, adapted", "ours, offline"


class Ours:
    """Our tracker, with the interface of `Peer`."""

    def __init__(self, fps: float, model: Path | None) -> None:
        self._tracker = Tracker(fps, model)

    def prepare(self, detections: np.ndarray, camera: np.ndarray | None) -> Callable[[], np.ndarray]:
        return lambda: self._tracker.update(detections, camera=camera)

    def rows(self, output: np.ndarray) -> np.ndarray:
        return output


def run_online(tracker: Peer | Ours, clip: Clip) -> tuple[list[np.ndarray], float]:
    """Each frame's (M, 8) rows, and the CPU seconds spent in the tracker."""
    frames, seconds = [], 0.0
    for index, detections in enumerate(clip.detections):
        update = tracker.prepare(detections, None if clip.cameras is None else clip.cameras[index])
        start = time.process_time()
        output = update()
        seconds += time.process_time() - start
        frames.append(tracker.rows(output))
    return frames, seconds


def interpolated(frames: list[np.ndarray]) -> list[np.ndarray]:
    """With short gaps filled on straight lines, as ByteTrack reports its results."""
    rows = np.concatenate([np.c_[each, np.full(len(each), index)] for index, each in enumerate(frames)])
    tracks = (rows[rows[:, ID] == identity] for identity in np.unique(rows[:, ID]))
    filled = [
        with_gaps_filled(track, fill(track[:, FRAME].astype(int), track[:, :4]), LONGEST_INTERPOLATION)
        for track in tracks
    ]
    return by_frame(filled, len(frames))


def hota(results: dict[Sequence, list[np.ndarray]], decimals: int = 1) -> str:
    rows = {each: Rows.concatenate(map(Rows.from_tracks, each.numbers, frames)) for each, frames in results.items()}
    return f"{score(rows)['combined']['HOTA']:.{decimals}f}"


def adapt(videos: Path, options: dict[str, Any]) -> str:
    """Run `utopia adapt`, and say how long it took, start-up included."""
    flags = [str(part) for name, value in options.items() if value for part in (f"--{name}", value)]
    before = os.times()
    command = [sys.executable, "-m", "utopia", "adapt", str(videos), *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return f"{sum(after[2:4]) - sum(before[2:4]):.0f} s of CPU, {after.elapsed - before.elapsed:.0f} s by the clock"


def run_set(data: Path, name: str, peers: list[str], model: Path | None) -> dict[str, dict[str, str]]:
    """The table's cells for one data set, by column and tracker. `model` is where to put the adapted model."""
    (split, half), detections, camera = SETS[name], data / "detections" / name, data / "camera" / name
    videos, cameras = data / name / split, camera if camera.is_dir() else None
    if model:
        took = adapt(videos, {"detections": detections, "camera": cameras, "half": half, "out": model})
        print(f"Adapting to {name} took {took}.", flush=True)
    results: dict[str, dict[Sequence, list[np.ndarray]]] = defaultdict(dict)
    seconds: dict[str, float] = defaultdict(float)
    for source in open_sources([videos], detections, cameras, half=half):
        sequence, found = source.sequence, source.detections()
        clip = gathered(observe(sequence, found[found.scores >= LOWEST_SCORE], source.camera_file), sequence.fps)
        trackers: dict[str, Peer | Ours] = {peer: Peer(peer, sequence.size or (1920, 1080)) for peer in peers}
        trackers |= {OURS: Ours(clip.fps, None)} | ({ADAPTED: Ours(clip.fps, model)} if model else {})
        for label, tracker in trackers.items():
            results[label][sequence], spent = run_online(tracker, clip)
            seconds[label] += spent
        start = time.process_time()
        results[OFFLINE][sequence] = track_offline(clip.detections, clip.fps, cameras=clip.cameras)
        seconds[OFFLINE] += time.process_time() - start

    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for label, online in results.items():
        versions = (
            [online, {each: interpolated(frames) for each, frames in online.items()}] if label in peers else [online]
        )
        milliseconds = 1000 * seconds[label] / sum(map(len, online.values()))
        columns[name][label] = " / ".join(map(hota, versions)) + f" ({milliseconds:.2f} ms)"
        if name == "DanceTrack":
            held_out = [dict(list(version.items())[TUNING_DANCES:]) for version in versions]
            columns["the last 7 dances"][label] = " / ".join(map(hota, held_out))
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data/sample"))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["MOT17", "MOT20", "DanceTrack"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="NAME", help=", ".join(PEERS))
    parser.add_argument("--no-adapt", action="store_true", help="leave out the adapted tracker")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)  # boxmot announces each tracker
    columns: dict[str, dict[str, str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.sets:
            model = None if arguments.no_adapt else Path(folder, name)
            columns |= run_set(arguments.data, name, arguments.peers, model)
    print("HOTA, and CPU time a frame. For peers: online / with gaps of under 20 frames interpolated.")
    rows = [[label, *(cells[label] for cells in columns.values())] for label in columns[arguments.sets[0]]]
    print(tabulate(rows, ["tracker", *columns], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
