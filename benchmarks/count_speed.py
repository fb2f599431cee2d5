"""Time `utopia count` on a generated table, with three lines, two zones and an arena, start-up and plot included.

python -m benchmarks.count_speed [--rows 5000000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas

from utopia.formats.track_table import TableFormat
from utopia.rows import Rows

LANES, LIFE, FPS = 50, 250, 25  # objects in view, the frames that each takes to cross it, and frames a second
REGIONS = {
    "lines": {"gate": [[900, 1080], [900, 0]], "diagonal": [[0, 0], [1900, 1080]], "kerb": [[0, 513], [1900, 513]]},
    "zones": {
        "square": [[300, 200], [900, 150], [1200, 600], [700, 900], [250, 700]],
        "bay": [[1400, 100], [1700, 100], [1700, 900], [1400, 900]],
    },
    "arena": [[0, 0], [1920, 0], [1920, 1080], [0, 1080]],
}


def write_table(path: Path, frames: int) -> None:
    table, random, lanes = TableFormat(["car", "bus", "person"]), np.random.default_rng(0), np.arange(LANES)
    with path.open("w") as file:
        file.write(table.header)
        for frame in range(frames):
            laps, ages = np.divmod(frame + 7 * lanes, LIFE)
            ids, corners = laps * LANES + lanes + 1, np.c_[7.5 * ages, 5 + 21 * lanes]
            boxes = np.c_[corners, corners + np.array([40, 30])] + random.normal(0, 1, (LANES, 4))
            rows = Rows(np.full(LANES, frame + 1), ids, boxes, random.random(LANES), ids % 3)
            file.writelines(table.lines(rows, frame / FPS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000)
    frames = parser.parse_args().rows // LANES
    with tempfile.TemporaryDirectory() as folder:
        table, regions, out = (Path(folder, name) for name in ("tracks.csv", "regions.json", "counts.csv"))
        write_table(table, frames)
        regions.write_text(json.dumps(REGIONS))
        command = [sys.executable, "-m", "utopia", "count", table, "--regions", regions, "--out", out, "--every", "900"]
        before = os.times()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        after = os.times()
        counted = pandas.read_csv(out).query("region == 'gate'")["in"].sum()
    seconds, busy = after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])
    print(f"{frames * LANES:,} rows: {seconds:.1f} s, and {busy:.1f} s of CPU.")
    print(f"The gate has {counted:,} crossings, of about {frames * LANES // LIFE:,} that were generated.")


if __name__ == "__main__":
    main()
