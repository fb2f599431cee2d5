"""A generated road whose traffic is known. The tests count it, and this draws the manual's picture from it.

python -m benchmarks.road [--picture docs/counting.png]
"""

import argparse
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.counting import utopia
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import write_results
from utopia.formats.video import VideoWriter
from utopia.rows import Rows

WIDTH, HEIGHT, FPS = 640, 360, 5
CLASSES, SIZES = ("car", "bus"), np.array([[48, 24], [104, 30]])
SPEED, GATE, BRIDGE = 70, 216, (180, 252)  # pixels a second, and places along the road
REGIONS = {
    "lines": {"eastwards": [[GATE, 255], [GATE, 105]]},
    "zones": {"junction": [[400, 112], [540, 112], [540, 248], [400, 248]]},
    "arena": [[2, 60], [WIDTH - 3, 60], [WIDTH - 3, 300], [2, 300]],
}


class Vehicle(NamedTuple):
    """It is at the gate, under the bridge that hides it, at `second`. `heading` is 1 for east and -1 for west."""

    second: float
    heading: int
    class_index: int

    def box(self, seconds: float) -> np.ndarray:
        centre = np.array([GATE + self.heading * SPEED * (seconds - self.second), 180 + 34 * self.heading])
        return np.r_[centre - SIZES[self.class_index] / 2, centre + SIZES[self.class_index] / 2]


def traffic(seconds: float) -> list[Vehicle]:
    """Eastward traffic thins as time passes, and westward traffic thickens."""
    random, vehicles = np.random.default_rng(0), []
    for heading in (1, -1):
        second = 3.0
        while (second := second + 2 + random.exponential(7 + 5 * heading * (2 * second / seconds - 1))) < seconds - 3:
            vehicles.append(Vehicle(second, heading, int(random.random() < 0.25)))
    return vehicles


def film(folder: Path, vehicles: list[Vehicle], indices: Iterable[int]) -> None:
    """Write road.mp4 of these frames of the scene, detections.txt and regions.json."""
    ground = np.full((HEIGHT, WIDTH, 3), (96, 150, 112), np.uint8)
    ground[110:250], ground[250:, 430:510] = 88, 88
    ground[179:182, np.arange(WIDTH) % 40 < 22] = 225
    random, detections = np.random.default_rng(1), []
    with VideoWriter(folder / "road.mp4", FPS) as video:
        for number, index in enumerate(indices, 1):
            image, found = ground.copy(), []
            for each in (each for each in vehicles if abs(each.second - index / FPS) < 8):
                box = each.box(index / FPS)
                x1, y1, x2, y2 = box.round().astype(int).tolist()
                cv2.rectangle(image, (x1, y1), (x2, y2), [(215, 205, 200), (60, 70, 200)][each.class_index], -1)
                screen = x2 - 16 if each.heading > 0 else x1 + 9
                cv2.rectangle(image, (screen, y1 + 3), (screen + 7, y2 - 3), (70, 50, 40), -1)
                if 0 < (centre := (x1 + x2) / 2) < WIDTH and not BRIDGE[0] < centre < BRIDGE[1]:
                    found.append([*(box + random.normal(0, 1, 4)), 0.9, each.class_index])
            image[80:280, slice(*BRIDGE)] = (150, 160, 170)
            video.write(image, index / FPS)
            detections.append(Rows.from_detections(number, np.array(found).reshape(-1, 6)))
    write_results(folder / "detections.txt", detections, several_classes=True)
    (folder / "regions.json").write_text(json.dumps(REGIONS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--picture", type=Path, default=Path("docs/counting.png"))
    picture, seconds = parser.parse_args().picture, 240
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        film(folder, traffic(seconds), range(seconds * FPS))
        table, regions = folder / "tracks.csv", ["--regions", folder / "regions.json"]
        given = [folder / "road.mp4", "--detections", folder / "detections.txt", "--classes", ",".join(CLASSES)]
        utopia(
            "track", *given, *regions, "--out", folder / "tracks.txt", "--table", table, "--render", folder / "a.mp4"
        )
        utopia("count", table, *regions, "--every", 60, "--out", folder / "counts.csv")
        busiest = np.bincount(np.loadtxt(table, int, delimiter=",", skiprows=1, usecols=0))[
            seconds * FPS // 2 :
        ].argmax()
        frame = open_sequence(folder / "a.mp4").read_frame(seconds * FPS // 2 + int(busiest))
        plot = cv2.imread(str(folder / "counts.png"))
        plot = cv2.resize(plot, (plot.shape[1] * HEIGHT // plot.shape[0], HEIGHT), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(picture), np.hstack([frame, plot]), [cv2.IMWRITE_PNG_COMPRESSION, 9])


if __name__ == "__main__":
    main()
