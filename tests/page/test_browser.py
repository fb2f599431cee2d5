"""The page in headless Chromium, judged by the files that it leaves."""

import json
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from werkzeug import Response
from werkzeug.serving import make_server

from utopia.formats.label_folder import read_done
from utopia.formats.sequences import open_sequence


def gt(folder):
    """Each row's frame, left, top, width, height, flag and class."""
    lines = (folder / "gt/gt.txt").read_text().splitlines()
    return np.array([line.split(",") for line in lines], float).reshape(-1, 9)[:, [0, 2, 3, 4, 5, 6, 7]]


def done(folder):
    return [int(line) for line in (folder / "gt/frames.txt").read_text().split()]


def regions(folder):
    return json.loads((folder / "regions.json").read_text("utf-8"))


def near(values, tolerance=0.05):
    return pytest.approx(np.array(values, float), abs=tolerance)


@pytest.mark.parametrize(("density", "wheel"), [(1, 0), (2, -500), (1.5, -250)])
def test_a_box_around_what_the_screen_shows_is_saved_in_the_frames_pixels(serve, visit, folder, density, wheel):
    user = visit(serve(), density)
    user.go_to(20)  # its patch is at 140, 60, and is 24 by 16
    user.mouse.move(*user.at(150, 70))
    fitted = user.page.inner_text("#zoom-fit")
    user.mouse.wheel(0, wheel)
    if wheel:
        expect(user.page.locator("#zoom-fit")).not_to_have_text(fitted)
        user.drag(150, 90, 160, 95, button="right")
    user.mouse.move(0, 0)
    rows, columns = np.nonzero(user.screenshot().min(axis=2) > 172)
    stage = user.page.locator("#stage").bounding_box()
    inside = (columns / density > stage["x"]) & (np.abs(rows / density - stage["y"] - stage["height"] / 2) < 270)
    xs, ys = columns[inside], rows[inside]
    user.drag_on_screen(*np.array([xs.max() + 1, ys.max() + 1, xs.min(), ys.min()]) / density)
    user.keys.press("Enter")
    user.saved()
    assert gt(folder) == near([[20, 140, 60, 24, 16, 1, 1]], 0.4)


def test_boxes_are_edited_undone_and_there_after_a_reload_and_a_restart(serve, visit, folder):
    address = serve(classes=["fish", "snail"])
    user = visit(address, density=2)
    user.go_to(7)
    user.keys.press("+")
    user.drag(100, 60, 140, 90)
    user.drag(120, 75, 130, 80)  # moved
    user.drag(150, 95, 160, 105)  # by a corner
    user.drag(110, 75, 105, 70)  # by an edge, which moves one side only
    user.keys.press("2")
    user.keys.press("ArrowUp")
    user.keys.down("Shift")
    user.drag(120, 80, 130, 90)  # inside the first
    user.keys.up("Shift")
    user.keys.press("1")
    user.drag(180, 100, 200, 120)
    user.keys.press("Delete")
    user.keys.press("Control+z")
    user.keys.press("Control+z")
    user.keys.press("Control+Shift+z")
    user.keys.press("i")
    user.drag(180, 60, 200, 70)
    user.page.reload()
    user.is_at(7)
    expect(user.page.locator("#overlay .box")).to_have_count(4)
    assert (len(gt(folder)), done(folder)) == (0, [])

    assert serve(port=urlsplit(address).port) == address
    user.page.reload()
    user.is_at(7)
    user.page.click("#done")
    user.saved()
    boxes = [[105, 64, 55, 40, 1, 2], [120, 80, 10, 10, 1, 1], [180, 100, 20, 20, 1, 1], [180, 60, 20, 10, 0, 1]]
    assert gt(folder) == near([[7, *box] for box in boxes])


def test_only_frames_marked_done_are_labels_and_the_ending_says_what_to_run(serve, visit, folder, video):
    user = visit(serve())
    user.go_to(3)
    user.drag(300, 180, 323, 203)  # past the frame's corner
    user.keys.press("Enter")
    user.go_to(4)
    user.keys.press("Enter")  # empty
    user.go_to(5)
    user.drag(10, 10, 50, 50)  # left unfinished
    user.go_to(6)
    user.drag(10, 10, 50, 50)
    user.keys.press("Enter")
    user.ready().keys.press("Control+z")
    user.is_at(6)
    expect(user.page.locator("#done")).to_contain_text("Mark done")
    user.page.click("#finish")
    expect(user.page.locator("#steps code").first).to_have_text(
        "utopia adapt clip.mp4 --labels labels --out clip-model"
    )
    expect(user.page.locator("#ending-warning")).to_contain_text("5, 6")
    labels = read_done(folder, open_sequence(video))
    assert (labels.numbers, labels.objects.frames.tolist()) == ([3, 4], [3])
    assert labels.objects.boxes == near([[300, 180, 320, 200]])


def test_a_double_click_marks_one_frame_done(serve, visit, folder):
    user = visit(serve())
    first, second = (int(text.split()[1]) for text in user.page.locator("#frames li").all_inner_texts()[:2])
    user.page.evaluate("() => { performance.now = () => 0; }")  # however slow the machine
    user.page.click("#done")
    user.is_at(second)
    user.page.click("#done")
    user.saved()
    assert done(folder) == [first]


def test_regions_are_drawn_named_and_edited(serve, visit, folder):
    user, gate = visit(serve(), density=2), '<b>Tür "1"</b>'
    user.keys.press("a")
    user.drag(20, 20, 200, 100)
    user.drag(5, 5, 315, 195)  # takes the first one's place
    user.keys.press("l")
    user.drag(30, 150, 130, 150)
    user.keys.insert_text(gate)
    user.page.get_by_label("Swap in and out").click()
    user.keys.press("z")
    for corner in [(200, 40), (280, 40), (280, 120), (200, 120)]:
        user.click(*corner)
    user.keys.press("Enter")
    user.name(gate)
    expect(user.page.locator("#message")).to_contain_text("is taken")
    user.drag(280, 120, 290, 130)
    user.drag(200, 80, 180, 80)  # a new corner, from the middle of an edge
    user.drag(200, 40, 300, 80)
    expect(user.page.locator("#message")).to_contain_text("edges that cross")
    user.keys.press("Enter")
    user.page.reload()
    user.ready()
    expect(user.page.locator("#overlay text")).to_have_text(["in", gate, "zone 1"])
    saved = regions(folder)
    assert saved["arena"] == near([[5, 5], [315, 5], [315, 195], [5, 195]])
    assert saved["lines"] == {gate: near([[130, 150], [30, 150]])}
    assert saved["zones"] == {"zone 1": near([[200, 40], [280, 40], [290, 130], [200, 120], [180, 80]])}
    assert done(folder) == []
    # Right to left, so "in" is upwards.
    assert user.page.locator("#overlay text").first.bounding_box()["y"] < user.at(80, 150)[1] - 20


def test_classes_are_added_and_renamed_on_the_page(serve, visit, folder):
    user = visit(serve())
    user.drag(10, 10, 50, 50)
    user.page.get_by_label("Class name").dblclick()
    user.name("fish")
    user.page.click("#new-class")
    user.name("Käfer")
    user.drag(100, 10, 150, 50)
    user.saved()
    user.page.get_by_label("Remove this class").click()
    expect(user.page.locator("#message")).to_contain_text("has boxes")
    expect(user.page.locator("#classes li")).to_have_count(2)
    user.keys.press("Enter")
    user.saved()
    assert (folder / "gt/labels.txt").read_text("utf-8") == "fish\nKäfer\n"
    assert gt(folder)[:, -1].tolist() == [1, 2]


def test_changes_made_while_the_server_is_down_are_saved_when_it_is_back(serve, visit, folder):
    address = serve()
    user = visit(address)
    user.go_to(9)
    serve.stop()
    user.drag(10, 10, 50, 50)
    user.keys.press("Enter")
    expect(user.page.locator("#saved")).to_have_text("Not saved")
    serve(port=urlsplit(address).port)
    user.saved()
    assert gt(folder) == near([[9, 10, 10, 40, 40, 1, 1]])


def test_a_second_tab_does_not_write_over_the_first(serve, visit, folder):
    address = serve()
    first, second = visit(address), visit(address)
    first.drag(10, 10, 50, 50)
    first.keys.press("Enter")
    first.saved()
    second.drag(100, 100, 150, 150)
    expect(second.page.locator("#message")).to_contain_text("another tab")
    expect(second.page.locator("#done")).to_contain_text("✓ Done")
    assert gt(folder)[:, 1:5] == near([[10, 10, 40, 40]])


def test_a_models_boxes_become_labels_only_when_the_frame_is_marked_done(serve, visit, folder, patch_model):
    user = visit(serve(model=patch_model, classes=["patch"]))
    user.is_at(17)
    expect(user.page.locator("#overlay .box")).to_have_count(1)
    user.keys.press("Enter")
    user.go_to(30)  # only looked at
    user.go_to(31)
    user.click(218, 68)
    user.keys.press("Delete")
    user.page.reload()
    user.is_at(31)
    expect(user.page.locator("#overlay .box")).to_have_count(0)
    assert (done(folder), gt(folder)) == ([17], near([[17, 122, 60, 24, 16, 1, 1]]))


def test_another_web_page_that_knows_the_address_gets_nothing(serve, browser):
    address = serve()
    attempts = """async (address) => {
        const image = Object.assign(new Image(), { src: `${address}frames/1.jpg` });
        const body = JSON.stringify({ content: ["other"], revision: "", tab: "", serial: 1 });
        const put = { method: "PUT", headers: { "Content-Type": "application/json" }, body };
        const tries = [image.decode(), fetch(`${address}video`), fetch(`${address}classes`, put)];
        return (await Promise.allSettled(tries)).map((each) => each.status);
    }"""
    with make_server("127.0.0.1", 0, Response("<p>Other", mimetype="text/html"), threaded=True) as other:
        threading.Thread(target=other.serve_forever, args=[0.01]).start()
        try:
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(f"http://127.0.0.1:{other.port}/")
                assert page.evaluate(attempts, address) == ["rejected"] * 3
                page.goto(address)
                assert page.evaluate(attempts, address) == ["fulfilled"] * 3
        finally:
            other.shutdown()
