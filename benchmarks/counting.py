"""Count both ways over nine evenly spaced vertical lines, and compare with the labels' own counts.

    OMP_NUM_THREADS=1 python -m benchmarks.counting [--data data/sample] [--half first] [--no-peer]

Ours are `utopia track --table` and `utopia count`, from the sample detections. The peer is supervision's LineZone on
trackers' ByteTrack; benchmarks/peers.py says how to install it. The labels' counts come from no counter of ours: each
step of a labelled centre across a line is one. The error is the sum of absolute differences over sequences, lines and
directions, as a share of the labels' total.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas
from tabulate import tabulate

from benchmarks.peers import Peer
from utopia.formats.labelled_video import Sequence
from utopia.geometry import to_centres
from utopia.pipeline.sources import Source, open_sources
from utopia.rows import Rows

LINES, LOWEST_SCORE = 9, 0.1
FAR = 10_000  # pixels: the lines run on beyond the frame, as some boxes do


def line_places(sequence: Sequence) -> np.ndarray:
    assert sequence.size
    return sequence.size[0] * np.arange(1, LINES + 1) / (LINES + 1)


def label_counts(sequence: Sequence) -> np.ndarray:
    """(9, 2) steps to the right and to the left."""
    labels = sequence.labels().objects.between(sequence.first, sequence.last)
    labels = labels[np.lexsort((labels.frames, labels.ids))]
    is_right = to_centres(labels.boxes)[:, :1] > line_places(sequence)
    steps = np.diff(is_right.astype(int), axis=0)[np.diff(labels.ids) == 0]
    return np.column_stack([(steps > 0).sum(axis=0), (steps < 0).sum(axis=0)])


def our_counts(source: Source, flags: list[str]) -> np.ndarray:
    sequence = source.sequence
    with tempfile.TemporaryDirectory() as name:
        regions, table, counts = (Path(name, file) for file in ("regions.json", "table.csv", "counts.csv"))
        lines = {f"line {x:g}": [[x, FAR], [x, -FAR]] for x in line_places(sequence).tolist()}
        regions.write_text(json.dumps({"lines": lines}))
        camera = ["--camera", source.camera_file] if source.camera_file else []
        given = ["--detections", source.detection_file, *camera, "--frames", f"{sequence.first}:{sequence.last}"]
        utopia("track", sequence.path, *given, *flags, "--out", Path(name, "tracks.txt"), "--table", table)
        utopia("count", table, "--regions", regions, "--out", counts)
        return pandas.read_csv(counts).groupby("region", sort=False)[["in", "out"]].sum().to_numpy()


def utopia(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "utopia", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def peer_counts(source: Source) -> dict[str, np.ndarray]:
    """LineZone at its defaults, which go by a box's four corners, and going by its centre as the labels do."""
    import supervision

    sequence, found, centre = source.sequence, source.detections(), [supervision.Position.CENTER]
    settings = {
        "defaults": {},
        "centres": {"triggering_anchors": centre},
        **{
            f"centres, {frames} frames across": {"triggering_anchors": centre, "minimum_crossing_threshold": frames}
            for frames in (2, 4)
        },
    }
    ends = [(supervision.Point(x, FAR), supervision.Point(x, -FAR)) for x in line_places(sequence)]
    zones = {name: [supervision.LineZone(*pair, **each) for pair in ends] for name, each in settings.items()}
    tracker, found = Peer("trackers ByteTrack", (1, 1), sequence.fps), found[found.scores >= LOWEST_SCORE]
    for number in sequence.numbers:
        rows = Rows.from_tracks(number, tracker.rows(tracker.prepare(found.at(number).detections(), None)()))
        tracks = supervision.Detections(rows.boxes, class_id=rows.classes, tracker_id=rows.ids)
        for zone in (zone for each in zones.values() for zone in each):
            zone.trigger(tracks)
    # Its `in` is towards the left hand.
    return {
        f"ByteTrack + LineZone, {name}": np.array([(zone.out_count, zone.in_count) for zone in each])
        for name, each in zones.items()
    }


def errors(data: Path, name: str, half: str | None, with_peer: bool) -> dict[str, str]:
    camera, wrong, total = data / "camera" / name, defaultdict[str, int](int), 0
    cameras = camera if camera.is_dir() else None
    for source in open_sources([data / name / "train"], data / "detections" / name, cameras, half=half):
        truth = label_counts(source.sequence)
        counts = {"ours": our_counts(source, []), "ours, --offline": our_counts(source, ["--offline"])}
        for label, each in (counts | (peer_counts(source) if with_peer else {})).items():
            wrong[label] += np.abs(each - truth).sum()
        total += truth.sum()
    return {"crossings in the labels": f"{total:,}"} | {label: f"{each / total:.1%}" for label, each in wrong.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data/sample"))
    parser.add_argument(
        "--half", choices=("first", "second"), default="second", help="settings are chosen on the first"
    )
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    sets = {"MOT17": arguments.half} | ({"KITTI": None} if arguments.half == "second" else {})
    columns = {name: errors(arguments.data, name, half, not arguments.no_peer) for name, half in sets.items()}
    rows = [[label, *(cells[label] for cells in columns.values())] for label in columns["MOT17"]]
    print(tabulate(rows, ["", *columns], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
