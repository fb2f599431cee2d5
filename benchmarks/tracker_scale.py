"""The tracker's start-up time, and its speed with 1,000 objects in view.

OMP_NUM_THREADS=1 python -m benchmarks.tracker_scale
"""

import subprocess
import sys
import time

import numpy as np

import utopia

OBJECTS, FRAMES = 1000, 300
START_UP = "import time; t = time.perf_counter(); import utopia; utopia.Tracker(); print(time.perf_counter() - t)"


def frames_a_second(view: tuple[int, int]) -> float:
    """People of 20 by 50 pixels walk through each other at random, and one in twenty is missed in each frame."""
    rng, tracker, seconds = np.random.default_rng(0), utopia.Tracker(), 0.0
    places, velocities = rng.uniform(0, view, (OBJECTS, 2)), rng.normal(0, 1, (OBJECTS, 2))
    for frame in range(FRAMES):
        corners = places + frame * velocities
        boxes = np.c_[corners, np.add(corners, [20, 50])] + rng.normal(0, 0.5, (OBJECTS, 4))
        detections = np.c_[boxes, rng.uniform(0.7, 0.95, OBJECTS), np.zeros(OBJECTS)][rng.random(OBJECTS) > 0.05]
        start = time.process_time()
        tracker.update(detections)
        seconds += time.process_time() - start
    return FRAMES / seconds


if __name__ == "__main__":
    start_up = np.median([float(subprocess.check_output([sys.executable, "-c", START_UP])) for _ in range(5)])
    print(f"import utopia; utopia.Tracker(): {start_up:.2f} s")
    for view in (3840, 2160), (1920, 1080):
        print(f"{OBJECTS:,} objects in {view[0]}x{view[1]}: {frames_a_second(view):.0f} frames a CPU second")
