"""Cameras on loopback that film a generated scene, for the tests and the benchmark of live sources.

Run as a program, it is `utopia` with a stand-in model, which finds the scene's squares and then sleeps:

    python -m benchmarks.cameras SECONDS_A_FRAME track rtsp://... --out tracks.txt
"""

import base64
import contextlib
import http.server
import json
import math
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import cv2
import numpy as np

FPS, WIDTH, HEIGHT, SIDE = 25, 640, 240, 32
LANES = (40, 120, 200)  # the squares' y
LAP = WIDTH - SIDE  # frames; a square moves a pixel in each, so where it is tells when it was filmed
USER, PASSWORD = "admin", "hunter2"
MEDIAMTX = shutil.which("mediamtx") or shutil.which(Path(__file__).parents[1] / "work_dirs/mediamtx/bin/mediamtx")


def scene(index: int) -> np.ndarray:
    image = np.full((HEIGHT, WIDTH, 3), 40, np.uint8)
    for lane in LANES:
        image[lane - SIDE // 2 : lane + SIDE // 2, index % LAP : index % LAP + SIDE] = 230
    return image


def squares_in(image: np.ndarray) -> np.ndarray:
    """(N, 6) detections."""
    found = cv2.connectedComponentsWithStats((image[..., 1] > 135).view(np.uint8))[2][1:]
    return np.array([[x, y, x + w, y + h, 0.9, 0] for x, y, w, h, area in found if area > 50]).reshape(-1, 6)


def encode(target: Any, kind: str, indices: Iterable[int], codec: str = "libx264", **options: str) -> None:
    """Write these frames of the scene to a path, an address or a file object, each as soon as it comes."""
    with av.open(target, "w", kind, container_options={"flush_packets": "1"} | options) as container:
        settings = {"preset": "ultrafast", "tune": "zerolatency", "g": str(FPS)} if codec == "libx264" else {}
        stream = container.add_stream(codec, FPS, settings, width=WIDTH, height=HEIGHT)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        first = None
        for index in indices:
            first = index if first is None else first
            frame = av.VideoFrame.from_ndarray(scene(index), format="bgr24")
            frame.pts, frame.time_base = index - first, Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


class Camera:
    """The scene goes on in real time from `began`, whether or not anyone is watching."""

    url: str

    def __init__(self) -> None:
        self.began, self._back_at = time.monotonic(), 0.0

    def drop(self, seconds: float) -> None:
        """Hang up, and stay away so long."""
        self._back_at = time.monotonic() + seconds

    @property
    def is_down(self) -> bool:
        return time.monotonic() < self._back_at

    def age_of(self, left: float) -> float:
        """Seconds since the frame was filmed in which a square's left edge lay there."""
        return ((time.monotonic() - self.began) * FPS - left + 2) % LAP / FPS - 2 / FPS

    def _filming(self, every: int = 1) -> Iterator[int]:
        index = math.ceil((time.monotonic() - self.began) * FPS)
        while not self.is_down:
            time.sleep(max(0, self.began + index / FPS - time.monotonic()))
            yield index
            index += every


class HttpCamera(Camera):
    """Serves /live.ts, /live.mjpg at a fifth of the rate, and the files of a folder, all behind a password."""

    def __init__(self, folder: Path, tls: ssl.SSLContext | None = None) -> None:
        super().__init__()
        camera = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.headers["Authorization"] != f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}":
                    self.send_response(401)
                    self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                    self.end_headers()
                elif camera.is_down:
                    self.send_error(503)
                elif self.path.startswith("/live."):
                    self.send_response(200)
                    self.end_headers()
                    if self.path.startswith("/live.ts"):
                        encode(self.wfile, "mpegts", camera._filming())
                    else:
                        encode(self.wfile, "mpjpeg", camera._filming(5), "mjpeg")
                else:
                    super().do_GET()

            def log_message(self, *_: object) -> None:
                pass

        class Server(http.server.ThreadingHTTPServer):
            def handle_error(self, *_: object) -> None:
                """A viewer has left."""

        self._server = Server(("127.0.0.1", 0), lambda *given: Handler(*given, directory=folder))
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.root = f"http{'s' * bool(tls)}://{USER}:{PASSWORD}@127.0.0.1:{self._server.server_port}"
        self.url = f"{self.root}/live.ts"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.drop(math.inf)
        self._server.shutdown()
        self._server.server_close()


class RtspCamera(Camera):
    """MediaMTX behind a password, with a thread that publishes the scene to it."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        user = {"user": USER, "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
        settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {"paths": {"road": None}}
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(json.dumps(settings))
        self.url = f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{port}/road"
        self._is_on, self._is_published = True, threading.Event()
        self._publisher = threading.Thread(target=self._publish, daemon=True)

    def __enter__(self) -> Self:
        assert MEDIAMTX, "Run .ci/install-mediamtx first."
        self._server = subprocess.Popen([MEDIAMTX, self._settings], stdout=subprocess.DEVNULL)
        self._publisher.start()
        if not self._is_published.wait(30):
            self.__exit__()
            raise RuntimeError("MediaMTX did not start.")
        return self

    def __exit__(self, *_: object) -> None:
        self._is_on = False
        self.drop(math.inf)
        self._publisher.join(5)
        self._server.kill()
        self._server.wait()

    def _publish(self) -> None:
        def indices() -> Iterator[int]:
            for index in self._filming():
                yield index
                self._is_published.set()

        while self._is_on:
            with contextlib.suppress(av.FFmpegError):  # until the server listens
                if not self.is_down:
                    encode(self.url, "rtsp", indices(), rtsp_transport="tcp")
            time.sleep(0.02)


class SleepyDetector:
    class_names, device = ("square",), "cpu"

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def detect(self, images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, None]]:
        for image in images:
            time.sleep(self._seconds)
            yield squares_in(image), None


def stand_in_command(seconds_a_frame: float, *arguments: object) -> list[str]:
    return [sys.executable, __file__, str(seconds_a_frame), *map(str, arguments)]


def main() -> None:
    from utopia.cli.main import app
    from utopia.detection import open_model
    from utopia.tracking.learned.model import MotionModel

    model = open_model.Model(
        open_model.ModelName.of(None), SleepyDetector(float(sys.argv[1])), MotionModel.resolve(None)
    )
    open_model.open_model = lambda *_, **__: model
    app(sys.argv[2:])


if __name__ == "__main__":
    main()
