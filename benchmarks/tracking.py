"""Run other libraries' trackers and ours on the same detections, and print HOTA and CPU time.

    OMP_NUM_THREADS=1 python -m benchmarks.tracking [--data data/sample] [--peers NAME ...] [--sets NAME ...]
        [--condition turned|timid|5fps|2fps] [--adapt]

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
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from benchmarks.conditions import CONDITIONS, Trial, hota
from benchmarks.peers import PEERS, Peer
from utopia import Tracker, track_offline
from utopia.pipeline.observations import gathered, observe
from utopia.pipeline.sources import open_sources
from utopia.tracking.clip import Clip
from utopia.tracking.offline.gaps import fill, with_boxes, without_long_fills
from utopia.tracking.offline.tracks import ID, by_frame, frames_of

# The MOT17 detector was trained on the first halves.
SETS = {"MOT17": ("train", "second"), "MOT20": ("train", None), "DanceTrack": ("val", None)}
SETS |= dict.fromkeys(["KITTI", "GMOT", "Animals", "MOT15"], ("train", None))
LOWEST_SCORE, LONGEST_INTERPOLATION = 0.1, 19
OURS, OFFLINE = "ours", "ours, offline"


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
    seconds = np.arange(len(frames), dtype=float)
    filled = (with_boxes(track, fill(frames_of(track), track[:, :4], seconds)) for track in tracks)
    return by_frame((without_long_fills(track, LONGEST_INTERPOLATION) for track in filled), len(frames))


def adapt(videos: Path, options: dict[str, Any]) -> str:
    """Run `utopia adapt`, and say how long it took, start-up included."""
    flags = [str(part) for name, value in options.items() if value for part in (f"--{name}", value)]
    before = os.times()
    command = [sys.executable, "-m", "utopia", "adapt", str(videos), *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return f"{sum(after[2:4]) - sum(before[2:4]):.0f} s of CPU, {after.elapsed - before.elapsed:.0f} s by the clock"


def run_set(data: Path, name: str, peers: list[str], condition: str) -> dict[str, str]:
    """Each tracker's cell for one data set."""
    trials, seconds = trials_of(data, name, SETS[name][1], condition), defaultdict[str, float](float)
    results = defaultdict[str, list[list[np.ndarray]]](list)
    for trial in trials:
        clip = trial.clip
        trackers: dict[str, Peer | Ours] = {peer: Peer(peer, trial.size, clip.fps) for peer in peers}
        for label, tracker in (trackers | {OURS: Ours(clip.fps, None)}).items():
            frames, spent = run_online(tracker, clip)
            results[label].append(frames)
            seconds[label] += spent
        start = time.process_time()
        results[OFFLINE].append(track_offline(clip.detections, clip.fps, cameras=clip.cameras))
        seconds[OFFLINE] += time.process_time() - start

    cells = {}
    for label, online in results.items():
        versions = [online, list(map(interpolated, online))] if label in peers else [online]
        milliseconds = 1000 * seconds[label] / sum(map(len, online))
        cells[label] = " / ".join(f"{hota(trials, each):.1f}" for each in versions) + f" ({milliseconds:.2f} ms)"
    return cells


def trials_of(data: Path, name: str, half: str | None, condition: str = "plain") -> list[Trial]:
    trials = []
    for source in open_sources([data / name / SETS[name][0]], *_files(data, name), half=half):
        sequence, found = source.sequence, source.detections()
        clip = gathered(observe(sequence, found[found.scores >= LOWEST_SCORE], source.camera_file), sequence.fps)
        trials.append(CONDITIONS[condition](Trial(sequence, replace(clip, times=None))))
    return trials


def _files(data: Path, name: str) -> tuple[Path, Path | None]:
    camera = data / "camera" / name
    return data / "detections" / name, camera if camera.is_dir() else None


def adapted_gain(data: Path, name: str, model: Path) -> str:
    """Adapt on the first halves, and score both halves with the shipped model and with the adapted one."""
    detections, camera = _files(data, name)
    took = adapt(data / name / SETS[name][0], dict(detections=detections, camera=camera, half="first", out=model))
    lines = [f"Adapting to {name} took {took}. HOTA before and after:"]
    for half in "first", "second":
        trials = trials_of(data, name, half)
        before, after = (
            hota(trials, [run_online(Ours(trial.clip.fps, each), trial.clip)[0] for trial in trials])
            for each in (None, model)
        )
        lines.append(f"{half} halves: {before:.1f}, {after:.1f}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data/sample"))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS)[:6])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="NAME", help=", ".join(PEERS))
    parser.add_argument("--condition", choices=CONDITIONS, default="plain")
    parser.add_argument("--adapt", action="store_true", help="measure `utopia adapt --detections` instead")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)  # boxmot announces each tracker
    if arguments.adapt:
        with tempfile.TemporaryDirectory() as folder:
            for name in arguments.sets:
                print(adapted_gain(arguments.data, name, Path(folder, name)), flush=True)
        return
    columns = {name: run_set(arguments.data, name, arguments.peers, arguments.condition) for name in arguments.sets}
    print("HOTA, and CPU time a frame. For peers: online / with gaps of under 20 frames interpolated.")
    rows = [[label, *(cells[label] for cells in columns.values())] for label in columns[arguments.sets[0]]]
    print(tabulate(rows, ["tracker", *columns], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
