import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from PIL import Image
from typer.testing import CliRunner

from benchmarks import road
from utopia.cli.main import app
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import read_detections

SECONDS = 60
TRAFFIC = road.traffic(SECONDS)


def run(folder, line, status=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


TRACK = "track road.mp4 --detections detections.txt --classes car,=bus --out tracks.txt"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    road.film(folder := tmp_path_factory.mktemp("survey"), TRAFFIC, range(SECONDS * road.FPS))
    run(folder, f"{TRACK} --regions regions.json --table tracks.csv --summary vehicles.csv --render tracks.mp4")
    return folder


def test_a_road_video_is_counted_by_class_and_period_though_a_bridge_hides_the_line(survey):
    result = run(survey, "count tracks.csv --regions regions.json --every 15 --out counts.csv --events events.csv")
    counts, events = (pandas.read_csv(survey / name) for name in ("counts.csv", "events.csv"))
    assert ",".join(counts) == "region,class,from_seconds,to_seconds,in,out,mean_seconds_inside"
    gate = counts[counts.region == "eastwards"].set_index(["class", "from_seconds"])
    assert len(gate) == 8 and gate.mean_seconds_inside.isna().all()
    for (name, start), row in gate.iterrows():
        seen = [
            each for each in TRAFFIC if start <= each.second < start + 15 and ("car", "'=bus")[each.class_index] == name
        ]
        assert (row["in"], row["out"]) == tuple(sum(each.heading == heading for each in seen) for heading in (1, -1))
    assert f"eastwards: {gate['in'].sum()} in, {gate['out'].sum()} out" in result.stdout
    crossed = events[events.region == "eastwards"]
    np.testing.assert_allclose(
        crossed.in_seconds.fillna(crossed.out_seconds), sorted(each.second for each in TRAFFIC), atol=0.1
    )
    whole = events[events.region == "junction"].dropna()
    assert len(whole) > 5 and whole.seconds_inside.to_numpy() == pytest.approx(140 / road.SPEED, abs=0.1)
    assert np.asarray(Image.open(survey / "counts.png").convert("L")).std() > 10


def test_the_manuals_path_gives_counts_for_each_quarter_of_an_hour(tmp_path, monkeypatch):
    # The recording pauses while the road is empty.
    vehicles = [road.Vehicle(*each) for each in [(3, 1, 0), (898, 1, 0), (902, 1, 0), (903, -1, 1), (1900, -1, 0)]]
    indices = [
        index for index in range(2000 * road.FPS) if any(abs(index / road.FPS - v.second) <= 3 for v in vehicles)
    ]
    road.film(tmp_path, vehicles, indices)
    found = map(read_detections(tmp_path / "detections.txt").at, range(1, len(indices) + 1))
    detector = SimpleNamespace(class_names=road.CLASSES, device="cpu")
    detector.detect = lambda images: ((next(found).detections(), None) for _ in images)
    monkeypatch.setattr("utopia.detection.hugging_face.PretrainedDetector", lambda *_: detector)
    page = (Path(__file__).parents[2] / "docs/counting.md").read_text("utf-8")
    label, *commands = re.findall(r"^utopia (.*)", page, re.MULTILINE)
    assert label == "label road.mp4 --out road"  # the page's own tests draw regions
    (tmp_path / "road").mkdir()
    (tmp_path / "regions.json").rename(tmp_path / "road/regions.json")
    for command in commands:
        run(tmp_path, command)
    counts = pandas.read_csv(tmp_path / "counts.csv").query("region == 'eastwards'")
    assert counts[["class", "from_seconds", "in", "out"]].to_numpy().tolist() == [
        ["bus", 0, 0, 0], ["bus", 900, 0, 1], ["bus", 1800, 0, 0],
        ["car", 0, 2, 0], ["car", 900, 1, 0], ["car", 1800, 0, 1],
    ]  # fmt: skip


def test_the_table_and_the_summary_agree_with_the_result_file(survey):
    table, summary = (pandas.read_csv(survey / name) for name in ("tracks.csv", "vehicles.csv"))
    results = np.loadtxt(survey / "tracks.txt", delimiter=",")
    np.testing.assert_array_equal(table[["frame", "id", "left", "top", "width", "height", "score"]], results[:, :7])
    np.testing.assert_allclose(table.seconds, (table.frame - 1) / road.FPS)
    np.testing.assert_allclose(table.x, table.left + table.width / 2, atol=0.011)
    each = table.groupby("id")
    lengths = np.hypot(each.x.diff(), each.y.diff()).groupby(table.id).sum()
    assert summary["class"].tolist() == each["class"].last().tolist()
    expected = np.c_[each.id.first(), each.seconds.min(), each.seconds.max(), each.size(), lengths]
    np.testing.assert_allclose(summary.drop(columns="class").iloc[:, :5], expected, atol=0.3)
    assert summary.mean_pixels_per_second.median() == pytest.approx(road.SPEED, rel=0.03)


def test_the_video_shows_the_regions_and_counts_that_change_only_with_the_traffic(survey):
    video, first = open_sequence(survey / "tracks.mp4"), round(min(each.second for each in TRAFFIC) * road.FPS)
    start, before, after = (video.read_frame(number).astype(int) for number in (1, first - 2, first + 8))
    assert np.abs(start[230, road.GATE] - (0, 215, 255)).max() < 90
    caption = np.s_[88:104, road.GATE : 380]
    assert np.abs(before - start)[caption].max() < 50 < np.abs(after - start)[caption].max()


@pytest.mark.parametrize("flag", ["", "--offline"])
def test_nothing_outside_the_arena_is_tracked(survey, flag):
    # The eastward lane, but for a notch at the bridge, across which gaps would be filled.
    arena = [[0, 180], [640, 180], [640, 250], [240, 250], [240, 190], [190, 190], [190, 250], [0, 250]]
    (survey / "lane.json").write_text(json.dumps({"arena": arena}))
    run(survey, f"{TRACK.replace('tracks.txt', 'lane.txt')} --frames 1:150 --regions lane.json --table lane.csv {flag}")
    table = pandas.read_csv(survey / "lane.csv")
    assert len(table) and table.y.min() > 180 and not table.x.between(190, 240).any()


def test_an_empty_table_gives_empty_counts(survey):
    (survey / "empty.csv").write_text((survey / "tracks.csv").read_text().splitlines()[0])
    assert "0 in, 0 out" in run(survey, "count empty.csv --regions regions.json --out none.csv --every 900").stdout
    assert pandas.read_csv(survey / "none.csv").empty


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tracks.txt --regions regions.json --out a.csv", "has no header"),
        ("tracks.csv --regions arena.json --out a.csv", "no line and no zone"),
        ("tracks.csv --regions regions.json --out tracks.csv", "also an input"),
        ("tracks.csv --regions regions.json --out vehicles.csv", "not a table that UTOPIA wrote"),
        ("tracks.csv --regions regions.json --out photo.csv", "photo.png exists"),
        ("tracks.csv --regions regions.json --out a.csv --events a.csv", "one path"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(survey, arguments, cause):
    (survey / "arena.json").write_text(json.dumps({"arena": road.REGIONS["arena"]}))
    Image.new("RGB", (8, 8)).save(survey / "photo.png")
    before = {path: path.read_bytes() for path in survey.iterdir() if path.is_file()}
    assert cause in run(survey, f"count {arguments}", status=1).stderr
    assert {path: path.read_bytes() for path in survey.iterdir() if path.is_file()} == before
