"""How long the labelling page takes to start, and to show a frame of an hour's MP4, in headless Chromium.

python -m benchmarks.page_speed [--footage VIDEO] [--size WIDTH HEIGHT]
"""

import argparse
import itertools
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from utopia.formats.sequences import open_sequence
from utopia.page.run import open_page

FPS, SECONDS, JUMPS = 25, 3600, 30
KEY_INTERVAL = 250  # frames; x264's default
# From entering a frame's number until the browser has painted it and can be drawn on, in milliseconds.
JUMP = """async (number) => {
    const [input, done] = ["number", "done"].map((id) => document.getElementById(id));
    const paint = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    input.value = number;
    input.dispatchEvent(new Event("change"));
    while (done.disabled || document.querySelector("#picture img").alt !== `Frame ${number}`) await paint();
    await paint();
    return performance.now() - start;
}"""


def panning(width: int, height: int) -> Iterator[np.ndarray]:
    """A fine texture that slides past, under a little noise."""
    rng = np.random.default_rng(0)
    ground = cv2.resize(rng.integers(40, 200, (height // 12, width // 12, 3), np.uint8), (width, height))
    for number in itertools.count():
        yield np.roll(ground, 2 * number, axis=1) + rng.integers(0, 6, (height, width, 1), np.uint8)


def write_hour(path: Path, images: Iterator[np.ndarray]) -> None:
    """One stretch from key frame to key frame, encoded with x264's defaults and then repeated."""
    first, stretch = next(images), path.with_name("stretch.mp4")
    with av.open(str(stretch), "w") as container:
        stream = container.add_stream("libx264", FPS, {"sc_threshold": "0"})
        stream.codec_context.height, stream.codec_context.width = first.shape[:2]
        for image in [first, *itertools.islice(images, KEY_INTERVAL - 1)]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    with av.open(str(path), "w") as container, av.open(str(stretch)) as source:
        original = source.streams.video[0]
        stream = container.add_stream_from_template(original)
        ticks = round(KEY_INTERVAL / FPS / original.time_base)
        for repeat in range(SECONDS * FPS // KEY_INTERVAL):
            source.seek(0)
            for packet in source.demux(original):
                if packet.size:
                    packet.pts, packet.dts = packet.pts + repeat * ticks, packet.dts + repeat * ticks
                    packet.stream = stream
                    container.mux(packet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--footage", type=Path, help=f"a video whose first {KEY_INTERVAL} frames are repeated")
    parser.add_argument("--size", type=int, nargs=2, default=[1920, 1080], help="of the generated footage")
    options = parser.parse_args()
    footage = options.footage and (image for _, image in open_sequence(options.footage).frames())
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        video = Path(folder, "hour.mp4")
        write_hour(video, footage or panning(*options.size))
        started = time.perf_counter()
        with open_page(video, Path(folder, "labels"), port=0) as page:
            print(f"{video.stat().st_size / 1e9:.1f} GB; ready after {time.perf_counter() - started:.1f} s")
            threading.Thread(target=page.server.serve_forever, daemon=True).start()
            tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            tab.goto(page.address)
            tab.wait_for_selector("#done:enabled")
            anywhere = np.random.default_rng(0).integers(1, SECONDS * FPS, JUMPS)
            farthest = (anywhere // KEY_INTERVAL + 1) * KEY_INTERVAL
            for name, numbers in {"random frames": anywhere, "frames just before a key frame": farthest}.items():
                seconds = [tab.evaluate(JUMP, number) / 1000 for number in numbers.tolist()]
                print(f"{JUMPS} {name}: median {np.median(seconds):.2f} s, longest {max(seconds):.2f} s")
            page.server.shutdown()


if __name__ == "__main__":
    main()
