"""Commands set up their process, and the library leaves its caller's as it is."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED = Path(__file__).resolve().parents[1] / "detection/released"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the allocator and the file limit are set on Linux")

PROGRAM = """
import ctypes, json, resource, signal, sys, threading, warnings
import cv2, numpy as np, torch

class Mapped(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c count e f g h i j".split()]

def settings():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype, in_new_thread = Mapped, []
    before, _ = mallinfo().count, np.empty(2**27, np.uint8)
    maps = mallinfo().count > before
    thread = threading.Thread(target=lambda: in_new_thread.append(torch.get_num_threads()))
    thread.start(), thread.join()
    threads = [torch.get_num_threads(), *in_new_thread, cv2.getNumThreads()]
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return dict(maps=maps, threads=threads, files=files, others=[int(signal.getsignal(15)), id(warnings.formatwarning)])

resource.setrlimit(resource.RLIMIT_NOFILE, (500, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
torch.set_num_threads(2), cv2.setNumThreads(2)
seen, (released, folder) = [settings()], sys.argv[1:]

import utopia
from utopia.engine.runner import build_runner, load_config
from utopia.formats.label_cache import read_cached_labels
from utopia.formats.rules import MOTSYNTH
from pathlib import Path

tracker, frame = utopia.VideoTracker(f"{released}/model", device="cpu"), cv2.imread(f"{released}/frame.png")
assert len(tracker.update(frame)) and len(list(tracker.detector.detect([frame] * 3))) == 3
Path(folder, "gt.txt").write_text("1,1,5,5,9,9,1,1,1,0,0,0")
read_cached_labels(Path(folder, "gt.txt"), MOTSYNTH, 1)
build_runner(load_config("configs/toy/aug.py", dict(work_dir=folder, data_root=folder, log_level="ERROR")))
seen.append(settings())

from utopia.cli.process import prepare_for_networks

prepare_for_networks()
print(json.dumps([*seen, settings()]))
"""


def test_only_an_entry_point_changes_the_allocator_threads_and_file_limit(tmp_path, toy, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, RELEASED, tmp_path], cwd=toy.root)
    before, after_library, after_entry_point = json.loads(output.splitlines()[-1])
    assert after_library == before and before["maps"]
    assert not after_entry_point["maps"] and after_entry_point["files"] > 500


def test_tracking_a_file_of_detections_imports_no_heavy_library(street):
    program = (
        "import sys; from utopia.cli.main import app; app(standalone_mode=False);"
        "assert not {'torch', 'mmdet', 'mmengine', 'transformers'} & set(sys.modules)"
    )
    arguments = ["track", "videos/a", "--detections", "found/a.txt", "--out", "out.txt", "--render", "out.mp4"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert Path("out.txt").read_text()
