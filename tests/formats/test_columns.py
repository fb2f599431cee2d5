"""Boxes and scores in the forms that other programs write."""

import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.formats.tables import detection_blocks, read_class_names, read_detections, read_results

SIZE = 640, 480
WALKERS = [
    (f, i + 1, 40 + 130 * i + 2.5 * f, 100 + 40 * i + f, 40, 100, 0.95 - 0.3 * i)
    for f in range(1, 21)
    for i in range(4)
]
FORMS = {
    "plain": lambda f, i, x, y, w, h, s: (f, i, x, y, w, h, s),
    "corners": lambda f, i, x, y, w, h, s: (f, i, x, y, x + w, y + h, s),
    "centres": lambda f, i, x, y, w, h, s: (f, i, x + w / 2, y + h / 2, w, h, s),
    "fractions": lambda f, i, x, y, w, h, s: (f, i, (x + w / 2) / 640, (y + h / 2) / 480, w / 640, h / 480, s),
    "percent": lambda f, i, x, y, w, h, s: (f, i, x, y, w, h, 100 * s),
    "logits": lambda f, i, x, y, w, h, s: (f, i, x, y, w, h, np.log(s / (1 - s))),
    "class first": lambda f, i, x, y, w, h, s: (f, i, x, y, w, h, 1, s),
    "rows first": lambda f, i, x, y, w, h, s: (i, f, s, y, x, y + h, x + w),
    "pandas": lambda f, i, x, y, w, h, s: (0, f, i, x, y, w, h, s),
    "supervision": lambda f, i, x, y, w, h, s: (x, y, x + w, y + h, 0, s, i, "person", f),
    "table": lambda f, i, x, y, w, h, s: (f, f / 30, i, "person", s, x, y, w, h, x + w / 2, y + h / 2),
}


@pytest.fixture
def file(tmp_path):
    def write(form, header=None):
        lines = [header] * bool(header) + [",".join(map(str, FORMS[form](*row))) for row in WALKERS]
        (tmp_path / "boxes.txt").write_text("\n".join(lines))
        return tmp_path / "boxes.txt"

    return write


def assert_are_the_walkers(rows):
    expected = [(f, x, y, x + w, y + h, s, 0) for f, _, x, y, w, h, s in WALKERS]
    np.testing.assert_allclose(np.c_[rows.frames, rows.detections()], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("form", "header"),
    [
        ("plain", "Bild,Nummer,links,oben,Breite,Höhe,Güte"),
        ("plain", "<frame>, <id>, <bb_left>, <bb_top>, <bb_width>, <bb_height>, <conf>, <x>, <y>, <z>"),
        ("corners", "frame,id,x_min,y_min,x_max,y_max,confidence"),
        ("corners", "# frame id x0 y0 x1 y1 score"),
        ("corners", "Frame,Track ID,Left (px),Top (px),Right (px),Bottom (px),Confidence"),
        ("centres", "frame,id,x_center,y_center,width,height,confidence"),
        ("centres", "frame_idx,track_id,bbox_cx,bbox_cy,bbox_w,bbox_h,conf"),
        ("fractions", "frame,id,xc,yc,w,h,conf"),
        ("percent", "frame,id,x,y,w,h,confidence (%)"),
        ("logits", "frame,id,x,y,w,h,logit"),
        ("class first", "frame,id,x,y,w,h,class,conf"),
        ("rows first", "id,frame,score,ymin,xmin,ymax,xmax"),
        ("pandas", ",frame,id,left,top,width,height,score"),
        ("supervision", "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name,frame_index"),
        ("table", "frame,seconds,id,class,score,left,top,width,height,x,y"),
    ],
)
def test_a_header_is_followed(file, form, header):
    assert_are_the_walkers(read_detections(file(form, header), size=SIZE))
    results = read_results(file(form, header), size=SIZE)
    assert_are_the_walkers(results)
    assert results.ids.tolist() == [1, 2, 3, 4] * 20


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("percent", "line 1: the score 95 is not from 0 to 1"),
        ("logits", "line 1: the score 2.9"),
        ("corners", "look like two corners"),
        ("fractions", "look like fractions of the frame"),
    ],
)
def test_another_form_without_a_header_is_refused_and_the_advice_settles_it(file, form, cause):
    with pytest.raises(UtopiaError, match=rf"boxes\.txt.*{cause}.*--columns") as error:
        list(detection_blocks(file(form), size=SIZE))
    advice = str(error.value).rpartition("--columns ")[2].rstrip(".")
    assert_are_the_walkers(read_detections(file(form), size=SIZE, columns=advice))


def test_the_corners_of_a_still_object_show_by_not_fitting_the_frame(tmp_path):
    (tmp_path / "a.txt").write_text("1,-1,500,300,560,420,0.9\n")
    with pytest.raises(UtopiaError, match="two corners"):
        read_detections(tmp_path / "a.txt", size=SIZE)


def test_real_detections_are_taken_as_they_are_and_their_corners_are_not(sample_data, tmp_path):
    for path in sorted((sample_data / "detections").glob("*/*.txt")):
        table = np.loadtxt(path, delimiter=",", max_rows=500)
        np.savetxt(tmp_path / "a.txt", table, delimiter=",")
        assert len(read_detections(tmp_path / "a.txt")) == len(table)
        table[:, 4:6] += table[:, 2:4]
        np.savetxt(tmp_path / "a.txt", table, delimiter=",")
        with pytest.raises(UtopiaError, match="two corners"):
            read_detections(tmp_path / "a.txt")


@pytest.mark.parametrize("text", ["frame,x1,y1,x2,y2\n1,2,3,6,9\n", "1,-1,2,3,4,6,-1,-1,-1,-1\n"])
def test_detections_without_scores_are_sure(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert read_detections(tmp_path / "a.txt").detections().tolist() == [[2, 3, 6, 9, 1, 0]]


def test_classes_in_words_are_numbered_by_the_names_given(tmp_path):
    (path := tmp_path / "a.txt").write_text('1,1,0,0,5,5,1,car\n1,2,9,9,5,5,1,"fire engine"\n2,1,0,0,5,5,1,car\n')
    assert (read_class_names(path), read_results(path).classes.tolist()) == (("car", "fire engine"), [0, 1, 0])
    assert read_detections(path, class_names=["Fire engine", "bus", "car"]).classes.tolist() == [2, 0, 2]
    with pytest.raises(UtopiaError, match=r"a\.txt, line 2: the class 'fire engine' is not one of car"):
        read_detections(path, class_names=["car"])


@pytest.mark.parametrize(("last", "classes"), [("", [1]), (",age", [0]), (",class", [1])])
def test_column_8_stays_the_class_unless_it_is_named_otherwise(tmp_path, last, classes):
    (tmp_path / "a.txt").write_text("1,1,5,5,9,9,80,2\n")
    assert (
        read_detections(tmp_path / "a.txt", columns=f"frame,id,x1,y1,x2,y2,percent{last}").classes.tolist() == classes
    )
