"""Count both ways over nine evenly spaced vertical lines, and compare with the labels' own counts.

    OMP_NUM_THREADS=1 python -m benchmarks.counting [--data data/sample] [--half first] [--only ours|peer]

Ours are `utopia track` and `utopia count`, from the sample detections. The peer is supervision's LineZone on trackers'
ByteTrack; benchmarks/peers.py says how to install it. Boxes that a data set excuses, such as KITTI's vans, are dropped
from both. The error is the sum of absolute differences over sequences, lines and directions, as a share of the labels'
total. It is given against two readings of the labels: by the same counter, and with every step of a labelled centre
across a line taken as a crossing, even a waver.
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas
from tabulate import tabulate

from benchmarks.peers import Peer
from utopia.cli.main import app
from utopia.evaluation.preparation import drop_excused
from utopia.formats.labelled_video import Sequence
from utopia.formats.tables import read_results
from utopia.formats.track_table import TableFormat
from utopia.geometry import to_centres
from utopia.pipeline.sources import Source, open_sources
from utopia.rows import Rows

LINES, LOWEST_SCORE = 9, 0.1
FAR = 10_000  # pixels: the lines run on beyond the frame, as some boxes do
# A name, and its (9, 2) counts to the right and to the left: of its tracks, and of the labels.
Result = tuple[str, np.ndarray, np.ndarray]


def utopia(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        app(list(map(str, arguments)), standalone_mode=False)


def line_places(sequence: Sequence) -> np.ndarray:
    assert sequence.size
    return sequence.size[0] * np.arange(1, LINES + 1) / (LINES + 1)


def every_step(rows: Rows, sequence: Sequence) -> np.ndarray:
    rows = rows[np.lexsort((rows.frames, rows.ids))]
    is_right = to_centres(rows.boxes)[:, :1] > line_places(sequence)
    steps = np.diff(is_right.astype(int), axis=0)[np.diff(rows.ids) == 0]
    return np.column_stack([(steps > 0).sum(axis=0), (steps < 0).sum(axis=0)])


def our_counter(rows: Rows, sequence: Sequence, folder: Path) -> np.ndarray:
    regions, table, counts = (folder / name for name in ("regions.json", "table.csv", "counts.csv"))
    regions.write_text(json.dumps({"lines": {f"x={x:g}": [[x, FAR], [x, -FAR]] for x in line_places(sequence)}}))
    text = TableFormat(["object"])
    lines = (line for number in sequence.numbers for line in text.lines(rows.at(number), sequence.time_of(number)))
    table.write_text(text.header + "".join(lines))
    utopia("count", table, "--regions", regions, "--out", counts)
    return pandas.read_csv(counts)[["in", "out"]].to_numpy()


def ours(source: Source, labelled: Rows) -> Iterator[Result]:
    sequence, camera = source.sequence, ["--camera", source.camera_file] if source.camera_file else []
    given = ["--detections", source.detection_file, *camera, "--frames", f"{sequence.first}:{sequence.last}"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        reference = our_counter(labelled, sequence, folder)
        for flags in ([], ["--offline"]):
            utopia("track", sequence.path, *given, *flags, "--out", folder / "tracks.txt")
            tracks = drop_excused(read_results(folder / "tracks.txt"), sequence.labels())
            yield " ".join(["ours", *flags]), our_counter(tracks, sequence, folder), reference


def line_zones(rows: Rows, sequence: Sequence, frames_across: int | None) -> np.ndarray:
    """Without `frames_across` it has its defaults, which go by a box's four corners. With it, it goes by centres."""
    import supervision

    settings = {"triggering_anchors": [supervision.Position.CENTER], "minimum_crossing_threshold": frames_across}
    ends = [(supervision.Point(x, FAR), supervision.Point(x, -FAR)) for x in line_places(sequence)]
    zones = [supervision.LineZone(*pair, **(settings if frames_across else {})) for pair in ends]
    for frame in map(rows.at, sequence.numbers):
        tracks = supervision.Detections(frame.boxes, class_id=frame.classes, tracker_id=frame.ids)
        for zone in zones:
            zone.trigger(tracks)
    return np.array([(zone.out_count, zone.in_count) for zone in zones])  # its `in` is towards the left hand


def peer(source: Source, labelled: Rows) -> Iterator[Result]:
    sequence, found = source.sequence, source.detections()
    tracker, found = Peer("trackers ByteTrack", (1, 1), sequence.fps), found[found.scores >= LOWEST_SCORE]
    frames = (tracker.rows(tracker.prepare(found.at(number).detections(), None)()) for number in sequence.numbers)
    tracks = drop_excused(Rows.concatenate(map(Rows.from_tracks, sequence.numbers, frames)), sequence.labels())
    for across in (None, 1, 2, 4):
        name = f"ByteTrack and LineZone, {f'centres, threshold {across}' if across else 'defaults'}"
        yield name, line_zones(tracks, sequence, across), line_zones(labelled, sequence, across)


def errors(data: Path, name: str, half: str | None, only: str | None) -> dict[str, str]:
    camera, contenders = data / "camera" / name, [each for each in (ours, peer) if only in (None, each.__name__)]
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 2), int))
    cameras = camera if camera.is_dir() else None
    for source in open_sources([data / name / "train"], data / "detections" / name, cameras, half=half):
        sequence = source.sequence
        labelled = sequence.labels().objects.between(sequence.first, sequence.last)
        for label, counts, reference in (result for each in contenders for result in each(source, labelled)):
            sums[label] += [
                (np.abs(counts - each).sum(), each.sum()) for each in (reference, every_step(labelled, sequence))
            ]
    return {
        label: " / ".join(f"{wrong / total:.1%} of {total}" for wrong, total in pairs) for label, pairs in sums.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data/sample"))
    parser.add_argument("--half", choices=("first", "second"), default="second", help="settings come from the first")
    parser.add_argument("--only", choices=("ours", "peer"))
    arguments = parser.parse_args()
    sets = {"MOT17": arguments.half} | ({"KITTI": None} if arguments.half == "second" else {})
    columns = {name: errors(arguments.data, name, half, arguments.only) for name, half in sets.items()}
    print("Errors against the labels by the same counter / against their every step.")
    rows = [[label, *(cells[label] for cells in columns.values())] for label in columns["MOT17"]]
    print(tabulate(rows, ["", *columns], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
