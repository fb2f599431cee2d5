"""Scoring files whose classes are in another order, and files with very many identities."""

import subprocess
import sys

import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.evaluation.files import score_files
from utopia.formats.tables import write_class_names

BOTH = [(frame, identity, 100 * identity + frame, 50, 40, 80) for frame in range(1, 21) for identity in (1, 2)]


def put(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture
def car_person(tmp_path):
    """Identity 1 is a person, and 2 a car."""
    put(tmp_path / "labels/gt/gt.txt", [(*row, 1, 3 - row[1], 1) for row in BOTH])
    return put(tmp_path / "labels/gt/labels.txt", [["car"], ["person"]]).parents[1]


def test_classes_in_an_order_that_fits_badly_are_named(tmp_path, car_person):
    results = put(tmp_path / "out.txt", [(*row, 0.9, row[1], -1, -1) for row in BOTH])
    with pytest.raises(UtopiaError, match=r"out\.txt do not fit.*--classes person,car"):
        score_files(car_person, results)
    assert score_files(car_person, results, classes=["person", "car"])["combined"]["HOTA"] == 100
    assert score_files(car_person, results, classes=["car", "person"])["combined"]["HOTA"] == 0


def test_a_tracker_that_confuses_some_classes_is_scored_as_it_is(tmp_path, car_person):
    results = put(tmp_path / "out.txt", [(*row, 0.9, row[1] if row[0] <= 12 else 3 - row[1]) for row in BOTH])
    assert score_files(car_person, results)["combined"]["TP"] == 16


@pytest.mark.parametrize("names", [["pedestrian", "Car"], ["bus", "person", "car"]])
def test_our_own_results_are_scored_by_their_class_names(tmp_path, car_person, names):
    buses = [(1, 9, 0, 0, 5, 5, 1, 1)] * (len(names) - 2)
    results = put(tmp_path / "out.txt", [*((*row, 0.9, row[1] + len(buses)) for row in BOTH), *buses])
    write_class_names(results, names)
    scores = score_files(car_person, results)
    assert (scores["combined"]["HOTA"], list(scores["classes"])) == (100, ["car", "person"])


def test_results_of_one_named_class_say_what_they_leave_out(tmp_path, car_person, caplog):
    write_class_names(results := put(tmp_path / "out.txt", [(*row, 1) for row in BOTH if row[1] == 1]), ["person"])
    assert score_files(car_person, results)["combined"]["TP"] == 20 and "did not look for car" in caplog.text


def test_a_class_that_the_labels_lack_is_named_with_its_file_and_line(tmp_path, car_person):
    with pytest.raises(UtopiaError, match=r"out\.txt, line 2: class 7 is beyond the 2 that are named: car, person"):
        score_files(car_person, put(tmp_path / "out.txt", [(*BOTH[0], 1, 2), (*BOTH[1], 1, 7)]))


@pytest.mark.parametrize("tail", [(1,), (-1, -1)])
def test_labels_of_unnamed_classes_are_not_scored_as_motchallenges_unasked(tmp_path, tail):
    labels = put(tmp_path / "labels/gt/gt.txt", [(*row, 1, row[1], *tail) for row in BOTH]).parents[1]
    results = put(tmp_path / "out.txt", [(*row, 1) for row in BOTH if row[1] == 1])
    with pytest.raises(UtopiaError, match=r"gt\.txt, line 2: class 2 is flagged to count.*labels\.txt.*--rules MOT17"):
        score_files(labels, results)
    assert score_files(labels, results, rules="MOT17")["combined"]["HOTA"] == 100


def test_results_that_touch_no_label_score_nothing(tmp_path, car_person):
    combined = score_files(car_person, put(tmp_path / "out.txt", [(1, 1, 900, 900, 5, 5, 1, 1)]))["combined"]
    assert (combined["HOTA"], combined["IDF1"], combined["FP"], combined["FN"]) == (0, 0, 1, 40)


def test_whole_world_coordinates_are_not_classes(tmp_path):
    labels = put(tmp_path / "labels/gt/gt.txt", [(*row, 1, row[0] % 13 + 1, 5 * row[1], 0) for row in BOTH]).parents[1]
    scores = score_files(labels, labels / "gt/gt.txt")
    assert (scores["rules"], scores["combined"]["TP"], scores["combined"]["HOTA"]) == ("MOT15", 40, 100)


def test_a_stray_result_in_a_region_to_ignore_is_dropped(tmp_path):
    put(tmp_path / "labels/gt/labels.txt", [["fish"]])
    put(tmp_path / "labels/gt/gt.txt", [(1, 1, 10, 10, 20, 20, 1, 1, 1), (1, 2, 0, 0, 100, 100, 0, 1, 1)])
    results = [(1, 1, 10, 10, 20, 20, 1), (1, 2, 89, 50, 20, 20, 1), (1, 3, 91, 0, 20, 20, 1)]
    combined = score_files(tmp_path / "labels", put(tmp_path / "out.txt", results))["combined"]
    assert (combined["TP"], combined["FP"]) == (1, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_follows_the_rows_and_not_the_identities(tmp_path):
    ids, steps = np.divmod(np.arange(70_000), 10)
    rows = np.c_[ids // 10 * 10 + steps + 1, ids, 50 * (ids % 10), np.tile([0, 40, 40, 1], (len(ids), 1))]
    put(tmp_path / "labels/gt/gt.txt", rows)
    rows[:, 1] = 2 * ids + (steps >= 7)
    code = (
        "from pathlib import Path; from utopia.evaluation.files import score_files;"
        "scores = score_files(Path('labels'), Path('out.txt'))['combined'];"
        "print(scores['IDF1'], scores['AssA'], Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"
    )
    put(tmp_path / "out.txt", rows)
    idf1, assa, kilobytes = map(float, subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split())
    assert (idf1, assa) == pytest.approx((70, 100 * (0.7**2 + 0.3**2))) and kilobytes < 300_000
