"""What the server answers, and what it refuses."""

import json
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from utopia.errors import UtopiaError
from utopia.page.server import listen

BOX = [10, 20, 30, 40, 0]


def ask(address, path="", body=None, **headers):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc)
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): text for name, text in headers.items()}
    target = path if path.startswith("/") else parts.path + path
    connection.request("GET" if body is None else "PUT", target, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        response.content = response.read()
    connection.close()
    return response


def read(address, path):
    return json.loads(ask(address, path).content)


def change(address, path, content, serial=1):
    return {"content": content, "revision": read(address, path)["revision"], "tab": "one", "serial": serial}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_listens_on_loopback_and_names_a_port_that_is_taken():
    with listen(0) as taken:
        host, port = taken.getsockname()
        assert (taken.family, host) == (socket.AF_INET, "127.0.0.1")
        with pytest.raises(UtopiaError, match=f"Port {port} cannot be used"):
            listen(port)


def test_only_the_page_itself_can_read_or_write(serve, folder):
    address = serve()
    body, before = change(address, "frames/1", {"boxes": [BOX], "done": True}), files(folder)
    strangers = [{"Host": "site.example"}, {"Origin": "http://site.example"}, {"Origin": "null"}]
    strangers += [{"Sec_Fetch_Site": site} for site in ("cross-site", "same-site")]
    for headers in strangers:
        for path, sent in [("frames/1.jpg", None), ("regions", None), ("frames/1", body)]:
            assert ask(address, path, sent, **headers).status in (400, 403), (path, headers)
    for path in ("/", "/frames/1.jpg", f"/{'0' * 24}/frames/1.jpg"):
        assert ask(address, path).status == 403
    assert ask(address, "frames/1", body, Content_Type="text/plain").status == 415
    assert files(folder) == before
    assert (folder / ".page-key").stat().st_mode & 0o077 == 0

    link = ask(address, Sec_Fetch_Site="cross-site", Sec_Fetch_Mode="navigate")
    assert link.status == 200 and "frame-ancestors 'none'" in link.headers["Content-Security-Policy"]
    assert ask(address, "frames/1", body, Origin=f"http://{urlsplit(address).netloc}").status == 200


def test_it_serves_the_videos_frames_and_no_other_file(serve):
    address = serve()
    for number in (40, 1, 23):
        response = ask(address, f"frames/{number}.jpg")
        image = cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_GRAYSCALE)
        assert np.nonzero(image > 172)[1].min() == 20 + 6 * number
        assert float(response.headers["Frame-Seconds"]) == pytest.approx((number - 1) / 10)
    others = ["static/../server.py", "static/..%2fserver.py", "clip.mp4", "gt/gt.txt", ".page-key", "../clip.mp4"]
    for path in ["frames/0.jpg", "frames/41.jpg", "frames/41", *others]:
        assert ask(address, path).status == 404, path


def test_a_bad_change_is_refused_and_nothing_is_lost(serve, folder):
    address = serve()
    ask(address, "frames/1", change(address, "frames/1", {"boxes": [BOX], "done": True}))
    before = files(folder)
    boxes = [[[1, 1, 1, 9, 0]], [[1, 1, 9, float("nan"), 0]], [[1, 1, 9, 9, 1]], [[1, 2, 3]], [["a"] * 5], None]
    bad = [("frames/1", {"boxes": each, "done": True}) for each in boxes]
    bad += [("classes", names) for names in ([], ["a\nb"], ["a,b"], ["fish", "Fish"], "fish")]
    for path, content in [*bad, ("frames/1", []), ("regions", {"lines": {"gate": [[5, 5]]}})]:
        assert ask(address, path, change(address, path, content, serial=2)).status == 400, content
    assert files(folder) == before


def test_a_change_that_arrives_late_does_not_undo_a_newer_one(serve):
    address = serve()
    older, newer, newest = (change(address, "frames/1", {"boxes": [BOX] * n, "done": False}, n) for n in (1, 2, 3))
    for body, count in [(newer, 2), (older, 2), (newest, 3)]:
        assert ask(address, "frames/1", body).status == 200
        assert len(read(address, "frames/1")["content"]["boxes"]) == count


def test_a_model_gives_its_classes_its_likely_boxes_and_its_doubtful_frames(serve, patch_model):
    address = serve(model=patch_model)
    assert read(address, "classes")["content"] == ["patch", "moth"]
    assert read(address, "frames/5/proposed") == [[50, 60, 74, 76, 0], [0, 9, 9, 19, 1]]
    suggested = read(address, "video")["suggested"]
    distances = [abs(number - 17) for number in suggested]
    assert len(suggested) == 8 and distances == sorted(distances) and distances[0] <= 1

    ask(address, f"frames/{suggested[0]}", change(address, f"frames/{suggested[0]}", {"boxes": [], "done": True}))
    assert suggested[0] not in read(serve(model=patch_model), "video")["suggested"]


def test_a_models_classes_are_matched_to_the_folders_by_name(serve, patch_model, folder):
    with pytest.raises(UtopiaError, match="no class 'fish' in the model"):
        serve(model=patch_model, classes=["fish"])
    assert not folder.exists()
    address = serve(model=patch_model, classes=["fish", "Moth"])
    assert read(address, "frames/5/proposed") == [[0, 9, 9, 19, 1]]


def test_a_part_of_the_video_is_shown_alone_and_the_rest_keeps_its_labels(serve, folder):
    address = serve()
    ask(address, "frames/1", change(address, "frames/1", {"boxes": [BOX], "done": True}))
    address = serve(frames=(21, 30))
    video = read(address, "video")
    assert video["frames"] == {} and set(video["suggested"]) <= set(range(21, 31))
    ask(address, "frames/25", change(address, "frames/25", {"boxes": [BOX], "done": True}))
    assert (folder / "gt/frames.txt").read_text() == "1\n25\n"
    assert "clip.mp4 --frames 21:30 --labels" in read(address, "next")["steps"][0]["command"]


def test_the_next_commands_are_quoted_and_replace_no_file(serve):
    address = serve(out=Path("my labels"), classes=["car"])
    assert read(address, "next")["steps"] == []
    ask(address, "regions", change(address, "regions", {"lines": {"gate": [[5, 5], [90, 5]]}}))
    Path("clip-tracks.csv").touch()
    regions = "--regions 'my labels/regions.json'"
    assert [step["command"] for step in read(address, "next")["steps"]] == [
        f"utopia track clip.mp4 --classes car {regions} --out clip-tracks.txt --table clip-tracks-2.csv",
        f"utopia count clip-tracks-2.csv {regions} --out clip-counts.csv",
    ]
