import io

import numpy as np
import pandas
import pytest

from utopia.errors import UtopiaError
from utopia.formats.track_table import TableFormat, read_track_table
from utopia.rows import Rows

CLEAN = """frame,seconds,id,class,score,left,top,width,height,x,y
1,0,2,car,0.9000,10.00,20.00,30.00,40.50,25.00,40.25
1,0,1,bus,0.8000,0.00,0.00,8.00,8.00,4.00,4.00
2,0.04,2,car,0.9000,11.00,20.00,30.00,40.50,26.00,40.25
"""
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def text_of(names):
    table = TableFormat(names)
    rows = Rows.from_tracks(1, [[0, 0, 8, 8, index + 1, 1, index, 0] for index in range(len(names))])
    return table.header + "".join(table.lines(rows, 0))


def test_the_lines_are_as_documented():
    table = TableFormat(["bus", "car"])
    first = Rows.from_tracks(1, [[10, 20, 40, 60.5, 2, 0.9, 1, 0], [0, 0, 8, 8, 1, 0.8, 0, 1]])
    second = Rows.from_tracks(2, [[11, 20, 41, 60.5, 2, 0.9, 1, 0]])
    assert "".join([table.header, *table.lines(first, 0), *table.lines(second, 1 / 25)]) == CLEAN


@pytest.mark.parametrize(
    "name", ["=1+1", "+a", "-a", "@a", "007", "1e5", "3-4", "NA", "null", "TRUE", "'a", 'a,"b";', "4x4", "Größe"]
)
def test_a_class_name_stays_text_and_comes_back(tmp_path, name):
    (tmp_path / "t.csv").write_text(text_of([name]), encoding="utf-8")
    (cell,) = pandas.read_csv(tmp_path / "t.csv")["class"]
    assert cell in (name, f"'{name}") and cell[0] not in "=+-@"
    assert read_track_table(tmp_path / "t.csv").class_names == [name]


def test_only_names_beyond_ascii_bring_the_mark_that_excel_needs():
    assert text_of(["Größe"]).startswith("\ufeffframe") and text_of(["car"]).startswith("frame")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "Survey, north road\n\n" + HEADER.upper() + "\n".join(LINES[::-1]) + ",,,,,,,,,,\n",
        pandas.read_csv(io.StringIO(CLEAN)).iloc[:, ::-1].assign(note="a").to_csv(),
    ],
)
def test_a_table_reads_the_same_after_a_spreadsheet(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    table = read_track_table(tmp_path / "t.csv")
    assert table.ids.tolist() == [1, 2, 2] and table.seconds.tolist() == [0, 0, 0.04]
    assert [table.class_names[index] for index in table.classes] == ["bus", "car", "car"]
    np.testing.assert_array_equal(np.c_[table.centres, table.sizes][-1], [26, 40.25, 30, 40.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no header"),
        ("1,1,10,20,30,40,0.9,-1,-1,-1\n", "has no header.*--table"),
        (CLEAN.replace("seconds", "time"), "lacks the columns seconds"),
        (CLEAN.replace("left", "x"), "two columns are called x"),
        (CLEAN.replace("26.00", "far"), "line 4: x 'far' is not a plain number"),
        (CLEAN.replace("26.00", "inf"), "line 4: x 'inf' is not a plain number"),
        (CLEAN[:-20], "line 4: .* is empty"),
        (CLEAN.replace("bus", ""), "line 3: class is empty"),
        (CLEAN.replace("bus", "bus,big"), "line 3: a row has more cells"),
        (CLEAN.replace("car", "car,big"), "a row has more cells"),
        (CLEAN.replace("1,bus", "-1,bus"), "line 3: id '-1' is not an identity"),
        (CLEAN + "".join(LINES), "comes twice at one time"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("26,00", "1.026"), "line 4: x '1.026'"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UtopiaError, match=rf"t\.csv.*{cause}"):
        read_track_table(tmp_path / "t.csv")
