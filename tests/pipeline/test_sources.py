"""Files of detections whose columns and classes go by name."""

from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.formats.tables import read_class_names, read_detections

pytestmark = pytest.mark.usefixtures("street")


def track(*arguments, status=0):
    result = CliRunner().invoke(app, ["track", "videos/a", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_named_columns_give_the_tracks_of_the_clean_file():
    rows = read_detections("found/a.txt")
    np.savetxt("corners.txt", np.c_[rows.boxes / [320, 240, 320, 240], 100 * rows.scores, rows.frames], delimiter=",")
    track("--detections", "found/a.txt", "--out", "clean.txt")
    track("--detections", "corners.txt", "--columns", "x1,y1,x2,y2,percent,frame", "--out", "out.txt")
    np.testing.assert_allclose(*(np.loadtxt(name, delimiter=",") for name in ("out.txt", "clean.txt")), atol=0.011)
    assert "--detections" in track("--columns", "frame", "--out", "out.txt", status=1)


def test_classes_given_as_words_reach_the_outputs():
    lines = (f"{frame},{left},9,20,50,0.9,{name}\n" for frame in (1, 2) for left, name in ((9, "ant"), (99, "bee")))
    Path("words.csv").write_text("frame,left,top,width,height,score,class\n" + "".join(lines))
    track("--detections", "words.csv", "--out", "out.txt", "--table", "out.csv")
    assert read_class_names(Path("out.txt")) == ("ant", "bee")
    assert [line.split(",")[3] for line in Path("out.csv").read_text().splitlines()[1:]] == ["ant", "bee"] * 2
