import json

import numpy as np
import pytest

from utopia.counting.regions import Regions, read_regions, write_regions
from utopia.errors import UtopiaError

SQUARE = [[10, 10], [90, 10], [90, 90], [10, 90]]


def test_regions_come_back_as_written(tmp_path):
    content = {"lines": {"Südtor, 北": [[0, 50.5], [100, 50]]}, "zones": {"=bay": SQUARE}, "arena": SQUARE}
    write_regions(tmp_path / "regions.json", Regions.from_dict(content))
    assert json.loads((tmp_path / "regions.json").read_text(encoding="utf-8")) == content
    assert read_regions(tmp_path / "regions.json").to_dict() == content


def test_each_key_is_optional_and_notepad_may_save_the_file(tmp_path):
    (tmp_path / "regions.json").write_bytes(b'\xef\xbb\xbf{\r\n"zones": {}, "arena": null\r\n}')
    assert read_regions(tmp_path / "regions.json").to_dict() == {}


def test_the_arena_includes_its_edge():
    points = np.array([[50, 50], [10, 50], [9.9, 50]])
    assert Regions.from_dict({"arena": SQUARE}).in_arena(points).tolist() == [True, True, False]
    assert Regions().in_arena(points).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"lines": {\n"a": [[0, 5], [9, 5]],}}', "line 2: this is not valid JSON"),
        ("[]", "Regions are written as"),
        ('{"line": {}}', "'line' is not known"),
        ('{"lines": [[0, 5], [9, 5]]}', "need names"),
        ('{"lines": {" ": [[0, 5], [9, 5]]}}', "cannot name"),
        ('{"lines": {"a": [[0, 5], [9, 5]], "a": [[0, 6], [9, 6]]}}', "'a' is used twice"),
        ('{"lines": {"a": [[0, 5], [9, 5]]}, "zones": {"a": [[0, 0], [9, 0], [9, 9]]}}', "both called 'a'"),
        ('{"lines": {"a": [[5, 5], [5, 5]]}}', "two ends that differ"),
        ('{"lines": {"a": [[0, 5], [9, 5], [9, 9]]}}', "two ends"),
        ('{"lines": {"a": [0, 5, 9, 5]}}', r"list of \[x, y\] points"),
        ('{"lines": {"a": [[0, NaN], [9, 5]]}}', r"list of \[x, y\] points"),
        ('{"lines": {"a": [[0, 0.5], [1, 0.5]]}}', "not fractions"),
        ('{"zones": {"a": [[0, 0], [9, 9]]}}', "has 2"),
        ('{"arena": [[0, 0], [9, 9], [9, 0], [0, 9]]}', "The arena has edges that cross"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    (tmp_path / "regions.json").write_text(text)
    with pytest.raises(UtopiaError, match=rf"regions\.json.*{cause}"):
        read_regions(tmp_path / "regions.json")
