import http.server
import itertools
import os
import shutil
import ssl
import subprocess
import threading
import time

import av
import numpy as np
import pytest

from benchmarks.cameras import FPS, HEIGHT, PASSWORD, WIDTH, HttpCamera, encode, squares_in
from utopia.errors import FramesLost, UtopiaError
from utopia.formats import connection
from utopia.formats.addresses import Address, Medium, without_passwords
from utopia.formats.stream import Stream
from utopia.formats.stream_clock import StreamClock


def read(source, most=None, pause=0.0, fps=None):
    """(N, 3) each frame's number, its time, and the scene's frame that it shows."""
    rows = []
    with Stream(Address.of(str(source)), fps) as stream:
        for number, seconds, image in itertools.islice(stream.frames(), most):
            rows.append((number, seconds, squares_in(image)[0, 0]))
            time.sleep(pause)
    return np.array(rows)


def piped(folder, content):
    os.mkfifo(pipe := folder / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(content,), daemon=True).start()
    return pipe


def encoded(folder, kind, indices, codec="libx264"):
    encode(str(folder / "clip"), kind, indices, codec)
    return (folder / "clip").read_bytes()


@pytest.mark.parametrize(
    ("kind", "codec"),
    [("mpegts", "libx264"), ("matroska", "libx264"), ("yuv4mpegpipe", "rawvideo"), ("h264", "libx264")],
)
def test_a_pipe_is_read_whole_by_a_slow_reader(tmp_path, kind, codec):
    rows = read(piped(tmp_path, encoded(tmp_path, kind, range(30), codec)), pause=0.005)
    np.testing.assert_allclose(rows, [(index + 1, index / FPS, index) for index in range(30)], atol=1e-6)


def test_a_pipe_keeps_its_pauses_and_outlives_a_clock_that_starts_again(tmp_path):
    content = encoded(tmp_path, "mpegts", [*range(10), *range(60, 70)])
    rows = read(piped(tmp_path, content * 2))
    np.testing.assert_allclose(rows[:, 1] * FPS, [*range(10), *range(60, 80), *range(130, 140)], atol=1e-4)


def test_pictures_without_times_take_the_given_rate_or_say_that_there_is_none(tmp_path, caplog):
    content = encoded(tmp_path, "mjpeg", range(5), "mjpeg")
    np.testing.assert_allclose(read(piped(tmp_path, content), fps=2)[:, 1], np.arange(5) / 2)
    (tmp_path / "pipe").unlink()
    assert not caplog.text and len(read(piped(tmp_path, content))) == 5
    assert "states no frame rate" in caplog.text


@pytest.mark.parametrize("content", [b"", b"not a video\n" * 100])
def test_a_pipe_without_video_is_refused(tmp_path, content):
    with pytest.raises(UtopiaError, match=r"No video comes from .*pipe"):
        read(piped(tmp_path, content))


def test_a_slow_reader_gets_a_cameras_newest_frames_with_their_true_times(tmp_path):
    with HttpCamera(tmp_path) as camera:
        numbers, seconds, shown = read(camera.url, 5, pause=0.3).T
    assert numbers[-1] > 15
    np.testing.assert_allclose(numbers - 1, shown - shown[0])
    np.testing.assert_allclose(seconds * FPS, shown - shown[0], atol=1e-4)


def test_motion_jpeg_is_timed_by_its_arrival_and_not_at_the_rate_that_ffmpeg_assumes(tmp_path):
    with HttpCamera(tmp_path) as camera:
        _, seconds, shown = read(f"{camera.root}/live.mjpg", 11).T
    assert seconds[-1] == pytest.approx((shown[-1] - shown[0]) / FPS, rel=0.4)


def test_a_file_on_a_server_is_read_whole_and_ends(tmp_path):
    encode(str(tmp_path / "clip.mkv"), "matroska", range(30))
    encode(str(tmp_path / "clip.m3u8"), "hls", range(60), hls_time="1", hls_playlist_type="vod")
    with HttpCamera(tmp_path) as camera:
        assert read(f"{camera.root}/clip.mkv", pause=0.005)[:, 2].tolist() == list(range(30))
        assert read(f"{camera.root}/clip.m3u8")[:, 2].tolist() == list(range(60))


def test_live_hls_is_not_thinned_to_a_frame_for_each_segment(tmp_path):
    encode(str(tmp_path / "road.m3u8"), "hls", range(75), hls_time="1", hls_flags="omit_endlist")
    with HttpCamera(tmp_path) as camera:
        assert read(f"{camera.root}/road.m3u8", 5, pause=0.1)[-1, 2] < 60


def test_a_file_that_a_server_breaks_off_is_an_error(tmp_path):
    content = encoded(tmp_path, "mpegts", range(200))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(FramesLost, match="broke off after frame"):
            read(f"http://127.0.0.1:{server.server_port}/clip.ts")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_a_certificate_must_be_trusted(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with HttpCamera(tmp_path, tls) as camera:
        with pytest.raises(UtopiaError, match="SSL_CERT_FILE"):
            read(camera.url, 1)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert len(read(camera.url, 1)) == 1


def test_a_camera_device_is_opened_by_its_driver_and_is_live(monkeypatch):
    asked, really_open = [], av.open

    def test_pattern(device, mode, kind, **_):
        asked.append((device, kind))
        return really_open(f"testsrc=size={WIDTH}x{HEIGHT}:rate={FPS},realtime", mode, "lavfi")

    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(connection.av, "open", test_pattern)
    with Stream(Address.of("camera:2")) as stream:
        assert next(stream.frames()).image.shape == (HEIGHT, WIDTH, 3)
    assert asked == [("/dev/video2", "v4l2")] and stream.is_live and stream.fps == FPS


def test_time_rises_through_a_cameras_jumps():
    clock = StreamClock(10, is_live=True)
    stamps_and_arrivals = [(50, 7.3), (50.1, 7.3), (50.2, 7.4), (3, 7.5), (3.1, 7.9), (9000, 7.9), (None, 8.2)]
    times = list(itertools.starmap(clock.time_of, stamps_and_arrivals))
    assert times == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.7, 1.0])


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        (f"rtsp://admin:{PASSWORD}@cam:554/live", "rtsp://cam:554"),
        (f"RTSP://admin:a@{PASSWORD} b@[::1]/live", "rtsp://[::1]"),
        (f"http://cam/video.cgi?user=admin&pwd={PASSWORD}", "http://cam"),
        (f"rtsp://cam/user=admin_password={PASSWORD}_channel=1", "rtsp://cam"),
        (f"http://cam/video.cgi?pwd=a@{PASSWORD}", "http://..."),
        (f"rtsp://admin:12/{PASSWORD}@cam/live", "rtsp://..."),
    ],
)
def test_an_address_is_named_without_its_password(source, shown):
    address = Address.of(source)
    assert (address.medium, address.shown) == (Medium.NETWORK, shown) and PASSWORD not in repr(address)
    assert PASSWORD not in without_passwords(f"{source.replace('//', '/')} does not exist.")


@pytest.mark.parametrize(
    "source", [f"rtsp://admin:{PASSWORD}#1@cam/live", f"ftp://admin:{PASSWORD}@cam/a.mp4", "http://"]
)
def test_an_address_that_cannot_be_opened_is_refused_without_its_password(source):
    with pytest.raises(UtopiaError) as error:
        Address.of(source)
    assert PASSWORD not in str(error.value)


def test_files_and_folders_are_not_streams(tmp_path):
    assert [Address.of(source) for source in (str(tmp_path), "road.mp4", "0", "C://road.mp4")] == [None] * 4
