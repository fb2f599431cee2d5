"""`utopia track` when it is interrupted, the disk fills up or the video is long."""

import resource
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest
from typer.testing import CliRunner

from utopia.cli.main import app

OUTPUTS = {"--out": "out.txt", "--render": "out.mp4", "--cvat": "out.zip", "--save-detections": "seen.txt"}
SLOWLY = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
from utopia.cli.main import app
from utopia.tracking.tracker import Tracker
step = Tracker.step
Tracker.step = lambda *a, **k: time.sleep(0.2) or step(*a, **k)
app()
"""


def arguments(flags):
    outputs = [part for flag in flags for part in (flag, OUTPUTS[flag])]
    return ["track", "videos/a", "--detections", "found/a.txt", *outputs]


@pytest.fixture
def earlier(street):
    assert CliRunner().invoke(app, [*arguments(OUTPUTS), "--frames", "1:3"]).exit_code == 0
    return {name: Path(name).read_bytes() for name in OUTPUTS.values()}


def start(program, flags, **options):
    command = [sys.executable, "-B", *program, *arguments(flags)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def assert_untouched(street, earlier, hidden_allowed):
    assert all(Path(name).read_bytes() == content for name, content in earlier.items())
    extra = {path.name for path in street.iterdir()} - {"videos", "found", *OUTPUTS.values()}
    extra -= {"out.txt.unfinished"}
    assert all(hidden_allowed and name.startswith(".") and ".partial" in name for name in extra)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_keeps_the_earlier_files_and_leaves_nothing_that_looks_finished(street, earlier, number):
    process = start(["-c", SLOWLY], OUTPUTS)
    while process.poll() is None and not any(street.glob(".out.*.txt")):
        time.sleep(0.01)
    time.sleep(0.6)
    process.send_signal(number)
    assert process.communicate()[1] == ("" if number == signal.SIGKILL else "Interrupted.\n")
    assert process.returncode
    assert_untouched(street, earlier, hidden_allowed=number == signal.SIGKILL)


@pytest.mark.parametrize("flags", [["--out"], ["--out", "--render"]])
def test_a_disk_that_fills_up_gives_one_line_and_keeps_the_earlier_files(street, earlier, flags):
    process = start(["-m", "utopia"], flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
    (line,) = process.communicate()[1].splitlines()
    assert "too large" in line and process.returncode == 1
    assert_untouched(street, earlier, hidden_allowed=False)


def test_memory_does_not_grow_with_a_file_of_detections(street, monkeypatch):
    monkeypatch.setattr("utopia.formats.text.BLOCK_ROWS", 500)
    monkeypatch.setattr("utopia.pipeline.sources.SPOOL_BYTES", 1)
    Path("long").mkdir()
    peaks = []
    for frames in (5, 300, 3000):  # the first loads the modules
        Path("long/seqinfo.ini").write_text(f"[Sequence]\nframeRate=30\nseqLength={frames}\n")
        rows = (f"{n + 1},-1,{100 * place},0,30,60,0.9\n" for n in range(frames) for place in range(5))
        Path("long.txt").write_text("".join(rows))
        tracemalloc.start()
        result = CliRunner().invoke(app, ["track", "long", "--detections", "long.txt", "--out", "out.txt"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert "5 tracks" in result.output
    assert peaks[2] < 1.5 * peaks[1]
