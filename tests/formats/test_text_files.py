"""Result and detection files, as trackers, people and spreadsheets write them."""

import io
import time

import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.spool import SpooledDetections
from utopia.formats.tables import Rows, detection_blocks, read_detections, read_results, write_results

CLEAN = "1,7,10.5,20,30,40,0.9,-1,-1,-1\n2,7,11.5,21,30,40,0.8,-1,-1,-1\n2,8,-5,0,9,9,0.25,-1,-1,-1\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"


@pytest.fixture(params=[2, 16_384], ids=["in-parts", "whole"])
def file(tmp_path, request, monkeypatch):
    monkeypatch.setattr("utopia.formats.text.BLOCK_ROWS", request.param)

    def write(content):
        path = tmp_path / "résultats 1.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def random_rows(seed):
    rng = np.random.default_rng(seed)
    frames, ids = np.divmod(rng.permutation(600)[: rng.integers(0, 200)], 20)
    corners = rng.integers(-50_000, 500_000, (len(ids), 2)) / 100
    boxes = np.hstack([corners, corners + rng.integers(1, 90_000, corners.shape) / 100])
    return Rows(frames + 1, ids, boxes, rng.random(len(ids)).round(4), rng.integers(0, 4, len(ids)))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param("\ufeff" + CLEAN, id="bom"),
        pytest.param(CLEAN.replace(",", ", "), id="comma-space"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", "  "), id="spaces"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", ";").replace(".", ","), id="decimal-comma"),
        pytest.param("\n" + CLEAN.replace("\n", "\n \n,,,,\n"), id="empty-rows"),
        pytest.param(HEADER + CLEAN, id="header"),
        pytest.param("2024 season, camera 3\n\n" + HEADER + CLEAN + "# the end", id="title-and-comment"),
        pytest.param(CLEAN.replace(",7,", ".0,7.0,"), id="float-frames"),
        pytest.param(CLEAN.replace(",-1,-1,-1", ""), id="7-columns"),
        pytest.param(CLEAN.replace(",-1,-1,-1", ",-1,-1"), id="9-columns"),
        pytest.param(CLEAN.removesuffix(",-1,-1,-1\n"), id="mixed-columns"),
        pytest.param(CLEAN.replace(",-1,-1,-1", ",,,"), id="empty-columns"),
        pytest.param(CLEAN.replace("-1,-1,-1", "4.25,-7.3,0"), id="world-coordinates"),
        pytest.param("".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.split()), id="quoted"),
        pytest.param("".join(f'"{line}"\n'.replace(",", '", "') for line in CLEAN.split()), id="quoted-spaced"),
        pytest.param("\n".join(np.roll(CLEAN.split(), -1)), id="unordered"),
    ],
)
def test_an_untidy_file_reads_as_the_clean_one(file, text):
    rows = read_results(file(text))
    assert (rows.frames.tolist(), rows.ids.tolist()) == ([1, 2, 2], [7, 7, 8])
    expected = [[10.5, 20, 40.5, 60, 0.9, 0], [11.5, 21, 41.5, 61, 0.8, 0], [-5, 0, 4, 9, 0.25, 0]]
    assert rows.detections().tolist() == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3,1,ten,0,5,5,1,-1", "'ten' in column 3"),
        ("3,1,,0,5,5,1,-1", "'' in column 3"),
        ("3,1,0,0,5", "found 5"),
        ("3,1,0,0,5,5", "found 6"),
        ('3,1,"1,234",0,5,5,1,-1', "'1,234' in column 3"),
        ("3.5,1,0,0,5,5,1,-1", "frame 3.5 is not a whole number"),
        ("nan,1,0,0,5,5,1,-1", "frame nan is not a whole number"),
        ("0,1,0,0,5,5,1,-1", "frames count from 1"),
        ("11,1,0,0,5,5,1,-1", "frame 11 is outside the video, which ends at frame 10"),
        ("2,8,0,0,5,5,1,-1", "id 8 appears twice"),
        ("3,1e30,0,0,5,5,1,-1", "id 1e+30 is outside"),
    ],
)
@pytest.mark.parametrize("after", ["", "\n9,9,0,0,5,5,1,-1\n"])
def test_a_bad_row_is_named_with_its_file_line_and_cause(file, row, cause, after):
    path = file(HEADER + "\n" + CLEAN + row + after)
    with pytest.raises(UtopiaError) as error:
        read_results(path, last_frame=10)
    assert str(error.value).startswith(f"{path}, line 6: ")
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("l,1,0,0,5,5,1\n" + CLEAN, "line 1: 'l' in column 1"),
        ("id,frame,a,b,c,d,score\n" + CLEAN, "does not say which columns hold the box"),
        ("frame,x1,y1,x2,y2,s\n1,0,0,5,5,0.5\n", "does not say which columns hold the score"),
        ("1,1,0,0,5,5,1,0\n1,2,0,0,5,5,1,2\n", "line 1: class 0 is outside the range 1 to"),
        ("1,-1,0,0,5,5,1\n1,-1,9,9,5,5,1\n", "Are these detections"),
        ("1;1;0;0;5;5;0,5\n1;2;1.686;0;5;5;0,5\n", "line 2: the point in 1.686 may mark decimals or thousands"),
        ("Not Found\n", "no rows of numbers"),
        ("a,b,c,d,e,f,g\nh,i,j,k,l,m,n\n", "no rows of numbers"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(file, content, cause):
    with pytest.raises(UtopiaError, match=cause):
        read_results(file(content))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("2000000000,1,0,0,5,5,1\n", "0 to 10,000,000"), ("1,-1,0,0,5,5,1\n" * 10_001, "limit of 10,000")],
    ids=["frame", "boxes"],
)
def test_input_beyond_the_limits_is_refused_quickly(tmp_path, text, cause):
    (tmp_path / "wild.txt").write_text(text)
    start = time.process_time()
    with pytest.raises(UtopiaError, match=cause):
        read_detections(tmp_path / "wild.txt")
    assert time.process_time() - start < 1


@pytest.mark.parametrize("text", ["", "\n\n", HEADER])
def test_a_file_with_no_rows_is_an_empty_result(file, text):
    assert read_results(file(text)).at(1).detections().shape == (0, 6)


def test_column_2_of_detections_means_nothing_and_bad_boxes_reach_the_caller(file):
    rows = read_detections(file("1,3,0,0,5,5,0.5,2\n1,3,nan,0,-5,inf,0.4,1\n"))
    assert (rows.ids.tolist(), rows.classes.tolist()) == ([-1, -1], [1, 0])
    assert np.isnan(rows.boxes[1, 0])


@pytest.mark.parametrize("seed", range(10))
def test_writing_then_reading_gives_the_same_rows(tmp_path, seed):
    rows = random_rows(seed)
    write_results(tmp_path / "out.txt", (rows.at(frame) for frame in range(1, 31)), several_classes=True)
    read, order = read_results(tmp_path / "out.txt"), np.argsort(rows.frames, kind="stable")
    np.testing.assert_array_equal(np.c_[read.frames, read.ids], np.c_[rows.frames, rows.ids][order])
    np.testing.assert_allclose(read.detections(), rows.detections()[order], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_spooled_detections_are_those_of_reading_the_file_whole(file, seed, monkeypatch):
    monkeypatch.setattr("utopia.formats.spool.FRAMES_IN_A_PAGE", 4)
    write_results(path := file(""), random_rows(seed), several_classes=True)
    whole, spooled = read_detections(path), SpooledDetections(io.BytesIO(), detection_blocks(path), path)
    assert spooled.class_count == whole.classes.max() + 1
    for frame in np.random.default_rng(seed).permutation(40).tolist():
        np.testing.assert_array_equal(spooled.at(frame).detections(), whole.at(frame).detections())


@pytest.mark.parametrize("classes", [(0, 0, 1, 1), (1, 1, 0, 0), (-1, -1, 2, 2), (2, 2, 1, 1, -1)])
def test_classes_that_do_not_count_from_1_are_refused_wherever_they_change(file, classes):
    with pytest.raises(UtopiaError, match="outside the range 1 to"):
        list(detection_blocks(file("".join(f"1,-1,0,0,5,5,1,{each}\n" for each in classes))))


def test_a_frame_is_too_crowded_even_if_its_rows_are_far_apart(file, monkeypatch):
    monkeypatch.setattr("utopia.formats.spool.MAX_BOXES_PER_FRAME", 2)
    path = file("".join(f"{frame},-1,0,0,5,5,1\n" for frame in (7, 1, 7, 2, 7)))
    with pytest.raises(UtopiaError, match="frame 7 has more boxes"):
        SpooledDetections(io.BytesIO(), detection_blocks(path), path)


def test_results_are_written_as_motchallenge_text(tmp_path):
    rows = Rows.from_tracks(3, np.array([[10, 20, 40.5, 60, 7, 0.9, 1, 0]]))
    write_results(tmp_path / "one.txt", rows)
    write_results(tmp_path / "several.txt", rows, several_classes=True)
    assert (tmp_path / "one.txt").read_text() == "3,7,10.00,20.00,30.50,40.00,0.9000,-1,-1,-1\n"
    assert (tmp_path / "several.txt").read_text() == "3,7,10.00,20.00,30.50,40.00,0.9000,2,-1,-1\n"


def test_detections_go_into_rows_and_back_unchanged():
    detections = np.array([[1, 2, 3, 4, 0.5, 2], [5, 6, 7, 8, 0.25, 0]])
    rows = Rows.concatenate([Rows.from_detections(4, detections), Rows.from_detections(2, detections[:1])])
    np.testing.assert_array_equal(rows.at(4).detections(), detections)
    assert (len(rows.at(3)), rows[2].frames.tolist(), len(Rows.concatenate([]))) == (0, [2], 0)


def test_an_interrupted_write_keeps_the_old_file_and_leaves_nothing_else(file, tmp_path):
    path = file(CLEAN)

    def interrupted():
        yield random_rows(1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_results(path, interrupted())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], CLEAN)


def test_a_folder_of_the_users_files_is_never_replaced(file, tmp_path):
    path = file(CLEAN)
    with pytest.raises(UtopiaError, match="already holds files"), atomic_path(tmp_path) as partial:
        partial.mkdir()
    assert path.read_text() == CLEAN


def test_writing_through_a_link_keeps_the_link(file, tmp_path):
    path, link = file(CLEAN), tmp_path / "latest.txt"
    link.symlink_to(path)
    write_results(link, [])
    assert link.is_symlink() and path.read_text() == ""
