"""Watch a 25 fps RTSP camera on loopback with a model that manages 5, and cut the camera off for two seconds.

    python -m benchmarks.live [--minutes 10]

Prints how long after its frame was filmed each row is in the table, and the memory of `utopia track`. It needs Linux,
and MediaMTX from .ci/install-mediamtx.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas

from benchmarks.cameras import FPS, HEIGHT, LANES, LAP, WIDTH, RtspCamera, stand_in_command

SECONDS_A_FRAME, OUTAGE_SECONDS = 0.2, 2.0


def megabytes_of(process: subprocess.Popen) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=int, default=10)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as name, RtspCamera(folder := Path(name)) as camera:
        table, regions = folder / "tracks.csv", folder / "regions.json"
        regions.write_text(json.dumps({"lines": {"gate": [[WIDTH / 2, HEIGHT], [WIDTH / 2, 0]]}}))
        outputs = ["--out", folder / "tracks.txt", "--table", table, "--render", folder / "tracks.mp4"]
        command = stand_in_command(SECONDS_A_FRAME, "track", camera.url, "--regions", regions, *outputs)
        ages, memory, outages = [], [], 0
        with subprocess.Popen(command) as process:
            while not table.exists() and process.poll() is None:
                time.sleep(0.01)
            with table.open() as growing:
                began = time.monotonic()
                while len(memory) < minutes and process.poll() is None:
                    ages += [camera.age_of(float(line.split(",")[5])) for line in growing if line[0].isdigit()]
                    if time.monotonic() - began > 60 * (len(memory) + 1):
                        memory.append(megabytes_of(process))
                    # Once a minute, while the squares are in the middle of the picture.
                    if outages == len(memory) and 0.4 < camera.age_of(0) * FPS / LAP < 0.5:
                        camera.drop(OUTAGE_SECONDS)
                        outages += 1
                    time.sleep(0.01)
            process.terminate()
        rows = pandas.read_csv(table)
    lanes = [rows[(rows.y - lane).abs() < 20] for lane in LANES]
    kept = np.concatenate([(lane.id.diff() == 0)[lane.seconds.diff() >= OUTAGE_SECONDS] for lane in lanes])
    print(f"Frames tracked: {rows.frame.nunique() / rows.seconds.max():.1f} a second.")
    print(
        f"From filming to the table: median {np.median(ages):.2f} s, longest {max(ages):.2f} s, of {len(ages):,} rows."
    )
    print(f"Memory after each minute, in MB: {', '.join(f'{each:.0f}' for each in memory)}.")
    print(f"Identities kept over {outages} outages: {kept.sum()} of {len(kept)}.")


if __name__ == "__main__":
    main()
