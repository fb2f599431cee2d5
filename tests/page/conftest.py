import shutil
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from utopia.detection.detector import Found
from utopia.formats.video import VideoWriter
from utopia.page.run import open_page

SIZE, LENGTH = (320, 200), 40


def patch_of(number):
    """x1 y1 x2 y2 of the one white patch in a frame."""
    return [20 + 6 * number, 60, 44 + 6 * number, 76]


def frame_of(number):
    image = np.full((*SIZE[::-1], 3), 90, np.uint8)
    x1, y1, x2, y2 = patch_of(number)
    image[y1:y2, x1:x2] = 255
    return image


@pytest.fixture
def video(tmp_path, monkeypatch):
    """A clip in the working directory, in which a patch moves to the right."""
    monkeypatch.chdir(tmp_path)
    with VideoWriter("clip.mp4", 10) as writer:
        for number in range(1, LENGTH + 1):
            writer.write(frame_of(number))
    return (tmp_path / "clip.mp4").relative_to(tmp_path)


@pytest.fixture
def folder(video):
    return video.with_name("labels")


@pytest.fixture
def serve(video, folder):
    """Starts the page and returns its address. `serve.stop()` ends it, as does starting another."""

    @contextmanager
    def running(source, out, **options):
        with open_page(source, out, **options) as page:
            thread = threading.Thread(target=page.server.serve_forever, args=[0.01])
            thread.start()
            try:
                yield page.address
            finally:
                page.server.shutdown()
                thread.join()

    def start(source=video, out=folder, port=0, **options):
        stack.close()
        return stack.enter_context(running(source, out, port=port, **options))

    with ExitStack() as stack:
        start.stop = stack.close
        yield start


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs Chromium on the PATH, which .ci/run installs")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class User:
    """Works the page with the mouse and keys, aiming at the frame's pixels by where the browser shows the image."""

    def __init__(self, page):
        self.page, self.keys, self.mouse = page, page.keyboard, page.mouse

    def ready(self):
        expect(self.page.locator("#done")).to_be_enabled()
        return self

    def saved(self):
        expect(self.page.locator("#saved")).to_have_text("Saved")

    def go_to(self, number):
        self.page.fill("#number", str(number))
        self.keys.press("Enter")
        self.is_at(number)

    def is_at(self, number):
        expect(self.page.locator("#picture img")).to_have_attribute("alt", f"Frame {number}")
        self.ready()

    def at(self, x, y):
        left, top, scale = self.page.evaluate(
            """() => {
                const image = document.querySelector("#picture img"), place = image.getBoundingClientRect();
                return [place.left, place.top, place.width / image.naturalWidth];
            }"""
        )
        return left + x * scale, top + y * scale

    def drag(self, x1, y1, x2, y2, button="left"):
        self.drag_on_screen(*self.at(x1, y1), *self.at(x2, y2), button)

    def drag_on_screen(self, x1, y1, x2, y2, button="left"):
        self.mouse.move(x1, y1)
        self.mouse.down(button=button)
        self.mouse.move(x2, y2)
        self.mouse.up(button=button)

    def click(self, x, y):
        self.mouse.click(*self.at(x, y))

    def name(self, text):
        self.keys.insert_text(text)
        self.keys.press("Enter")

    def screenshot(self):
        return cv2.imdecode(np.frombuffer(self.page.screenshot(), np.uint8), cv2.IMREAD_COLOR)


@pytest.fixture
def visit(browser):
    """Opens an address in a new tab. A script error, or a request to anywhere else, fails the test."""
    faults = []

    def open_tab(address, density=1):
        context = browser.new_context(viewport={"width": 1100, "height": 700}, device_scale_factor=density)
        page = stack.enter_context(context).new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith((address, "blob:")) or faults.append(sent.url))
        page.goto(address)
        return User(page).ready()

    with ExitStack() as stack:
        yield open_tab
    assert not faults


@pytest.fixture
def patch_model(monkeypatch):
    """Finds the patch, and the less surely the nearer it is to frame 17. It also sees a moth, and a faint patch."""

    class PatchDetector:
        class_names = ("patch", "moth")

        def detect(self, frames):
            for frame in frames:
                ys, xs = np.nonzero(frame[..., 0] > 172)
                box, away = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs(xs.min() - patch_of(17)[0])
                yield Found(np.array([[*box, 0.55 + away / 400, 0], [0, 0, 9, 9, 0.2, 0], [-5, 9, 9, 19, 0.9, 1]]))

    monkeypatch.setattr("utopia.page.run.open_model", lambda *_, **__: SimpleNamespace(detector=PatchDetector()))
    return "patch-model"
