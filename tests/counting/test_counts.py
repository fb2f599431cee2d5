import numpy as np
import pytest
import shapely

from utopia.counting.counts import count
from utopia.counting.crossings import boundaries_of
from utopia.counting.regions import Regions
from utopia.counting.running import RunningCount
from utopia.errors import UtopiaError
from utopia.formats.track_table import TrackTable
from utopia.geometry import to_corners
from utopia.rows import Rows

FPS = 25
GATE = {"lines": {"gate": [[0, 100], [200, 100]]}}
SQUARE = [[100, 100], [300, 100], [300, 300], [100, 300]]
BAY = {"zones": {"bay": SQUARE}}


def walk(*stops):
    """(N, 3) seconds x y, through stops of `seconds, x, y`."""
    stops = np.array(stops, float)
    seconds = np.arange(round(stops[0, 0] * FPS), round(stops[-1, 0] * FPS) + 1) / FPS
    return np.column_stack([seconds, *(np.interp(seconds, stops[:, 0], column) for column in stops[:, 1:].T)])


def table_of(*walks, size=20, classes=None):
    ids = np.repeat(np.arange(len(walks)), [len(each) for each in walks])
    rows = np.concatenate(walks).astype(float)
    classes = np.zeros(len(ids), int) if classes is None else np.array(classes)
    return TrackTable(ids + 1, rows[:, 0], rows[:, 1:], np.full((len(ids), 2), size, float), classes, ["bus", "car"])


def totals(regions, *walks, **more):
    counts = count(table_of(*walks, **more), Regions.from_dict(regions))
    return counts.inward.sum(), counts.outward.sum()


@pytest.mark.parametrize(
    ("ends", "start", "end"),
    [
        ([[0, 100], [200, 100]], (100, 0), (100, 200)),
        ([[200, 100], [0, 100]], (100, 200), (100, 0)),
        ([[100, 0], [100, 200]], (200, 100), (0, 100)),
        ([[0, 0], [200, 200]], (200, 0), (0, 200)),
    ],
)
def test_in_is_towards_the_right_hand(ends, start, end):
    assert totals({"lines": {"a": ends}}, walk((0, *start), (2, *end))) == (1, 0)
    assert totals({"lines": {"a": ends}}, walk((0, *end), (2, *start))) == (0, 1)


def test_a_line_has_ends_which_belong_to_it():
    assert [totals(GATE, walk((0, x, 0), (2, x, 200)))[0] for x in (-1, 0, 200, 201)] == [0, 1, 1, 0]


def test_each_real_crossing_counts():
    assert totals(GATE, walk((0, 50, 0), (1, 50, 130), (2, 50, 70), (3, 50, 200))) == (2, 1)
    lap = [(50, 50), (50, 150), (250, 150), (250, 50)]
    assert totals(GATE, walk(*((second, *place) for second, place in enumerate(lap * 3)))) == (3, 0)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("regions", [GATE, BAY])
def test_an_object_that_lingers_counts_once(seed, regions):
    through = walk((0, 150, 0), (1, 150, 100), (20, 150, 100), (21, 150, 200))
    back = walk((0, 150, 0), (1, 150, 100), (20, 150, 100), (21, 150, 0))
    parked = walk((0, 150, 100), (21, 150, 100))
    jitter = np.random.default_rng(seed).normal(0, 1, through.shape) * [0, 1, 1]
    sway = np.sin(through[:, :1] * (1 + seed / 3)) * [0, 0, 4]
    assert totals(regions, through + 2 * jitter) == totals(regions, through + sway) == (1, 0)
    assert totals(regions, back + 2 * jitter) == totals(regions, parked + jitter) == (0, 0)


def test_a_centre_that_stays_just_across_has_crossed():
    assert totals(GATE, walk((0, 50, 0), (1, 50, 103), (9, 50, 103), (10, 50, 0))) == (1, 1)
    assert totals(GATE, walk((0, 50, 0), (1, 50, 101))) == (1, 0)


def test_a_hidden_crossing_counts_at_its_interpolated_time():
    counts = count(table_of(np.array([[0, 50, 0], [1, 50, 40], [5, 50, 280]])), Regions.from_dict(GATE))
    assert counts.events["gate"].entered.tolist() == [2]


@pytest.mark.parametrize("size", [10, 500])
def test_a_zone_that_is_passed_unseen_counts_whatever_the_size_of_the_box(size):
    counts = count(table_of(np.array([[0, 0, 200], [4, 400, 200]]), size=size), Regions.from_dict(BAY))
    assert next(counts.rows()) == ("bay", "bus", 0, 4, 1, 1, 2)


@pytest.mark.parametrize("corners", [SQUARE, SQUARE[::-1], [*SQUARE, SQUARE[0]]])
def test_a_path_through_two_corners_enters_once(corners):
    counts = count(table_of(walk((0, 0, 0), (4, 400, 400))), Regions.from_dict({"zones": {"bay": corners}}))
    assert list(counts.event_rows()) == [("bay", 1, "bus", 1, 3, 2)]


def test_appearing_or_vanishing_inside_is_time_inside_but_no_entry_or_exit():
    walks = (
        walk((0, 200, 200), (2, 400, 200)),
        walk((1, 0, 200), (3, 200, 200), (7, 200, 200)),
        walk((2, 150, 150), (5, 150, 160)),
    )
    counts = count(table_of(*walks), Regions.from_dict(BAY))
    assert next(counts.rows()) == ("bay", "bus", 0, 7, 1, 1, (1 + 5 + 3) / 3)
    np.testing.assert_equal(
        [row[3:] for row in counts.event_rows()], [(np.nan, 1, 1), (2, np.nan, 5), (np.nan, np.nan, 3)]
    )


def test_each_period_and_class_has_a_row_and_an_identity_has_its_last_class():
    early, late = walk((0, 50, 0), (2, 50, 200)), walk((19, 50, 200), (21, 50, 0), (25, 50, 0))
    classes = [0] * len(early) + [0] * (len(late) - 1) + [1]
    counts = count(table_of(early, late, classes=classes), Regions.from_dict(GATE), every=10)
    assert [row[1:6] for row in counts.rows()] == [
        ("bus", 0, 10, 1, 0), ("bus", 10, 20, 0, 0), ("bus", 20, 25, 0, 0),
        ("car", 0, 10, 0, 0), ("car", 10, 20, 0, 0), ("car", 20, 25, 0, 1),
    ]  # fmt: skip


def test_the_arena_is_honoured():
    walks = walk((0, 50, 0), (2, 50, 200)), walk((0, 150, 0), (2, 150, 200))
    assert totals(GATE | {"arena": [[0, 0], [100, 0], [100, 300], [0, 300]]}, *walks) == (1, 0)
    assert totals(GATE | BAY | {"arena": [[900, 0], [990, 0], [990, 90]]}, *walks) == (0, 0)


@pytest.mark.parametrize("every", [0, -1, float("nan"), float("inf"), 0.001])
def test_unusable_periods_are_refused(every):
    with pytest.raises(UtopiaError, match="--every"):
        count(table_of(np.array([[0, 0, 0], [9999, 0, 0]])), Regions.from_dict(GATE), every)


STAR = [
    [200 + r * np.cos(a).item(), 200 + r * np.sin(a).item()]
    for r, a in zip([150, 60] * 5, np.arange(10) * np.pi / 5, strict=True)
]


def test_straight_paths_agree_with_shapely_on_a_concave_zone():
    random, star = np.random.default_rng(0), shapely.Polygon(STAR)
    walks = [walk((0, -50, y), (20, 450, other)) for y, other in random.uniform(0, 400, (100, 2))]
    counts = count(table_of(*walks, size=1), Regions.from_dict({"zones": {"star": STAR}}))
    events, compared = counts.events["star"], 0
    for identity, path in enumerate(walks, 1):
        line = shapely.LineString(path[[0, -1], 1:])
        inside, outside = (shapely.length(shapely.get_parts(each)) for each in (line & star, line - star))
        inside = inside[inside > 0]
        if min(*inside, *outside, 99) > 20:  # a mere graze is not meant to count
            stays = (events.ended - events.began)[events.ids == identity]
            np.testing.assert_allclose(np.sort(stays), np.sort(inside) / line.length * 20, atol=1e-3)
            compared += len(inside)
    assert compared > 50


def test_running_counts_end_as_the_table_is_counted():
    random = np.random.default_rng(1)
    steps = random.normal(0, 1, (12, 200, 2)).cumsum(axis=1).cumsum(axis=1) / 4 + random.normal(0, 2, (12, 200, 2))
    walks = [np.c_[np.arange(200) / FPS, 200 + each][random.random(200) > 0.2] for each in steps]
    table, regions = table_of(*walks), Regions.from_dict(GATE | {"zones": {"star": STAR}})
    counts = count(table, regions)
    for place, boundary in enumerate(boundaries_of(regions).values()):
        running = RunningCount(boundary, lost_seconds=1)
        for seconds in np.arange(250) / FPS:
            here = table.seconds == seconds
            boxes, ids = to_corners(np.c_[table.centres, table.sizes][here]), table.ids[here]
            running.add(Rows(ids, ids, boxes, ids, ids), seconds)
        assert (running.inward, running.outward) == (counts.inward[place].sum(), counts.outward[place].sum()) != (0, 0)
