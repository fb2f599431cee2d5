"""`utopia label` as a user installs and runs it."""

import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_command_runs_from_the_wheel_and_ends_with_what_to_run_next(video, folder, visit, tmp_path, monkeypatch):
    tree = tmp_path / "tree"
    for name in ("utopia", "configs"):
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=tree, check=True, capture_output=True)
    with zipfile.ZipFile(next(tree.glob("*.whl"))) as wheel:
        wheel.extractall("installed")
    static = "utopia/page/static"
    assert {path.name for path in (ROOT / static).iterdir()} == {
        path.name for path in Path("installed", static).iterdir()
    }

    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    command = [sys.executable, "-m", "utopia", "label", video, "--out", folder, "--classes", "fish", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            user = visit(re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0])
            user.drag(10, 10, 50, 50)
            user.keys.press("Enter")
            user.saved()
        finally:
            process.send_signal(signal.SIGTERM)
        output = process.stdout.read()
    assert process.returncode == 0, output
    assert "1 frame is done in labels. Next:\n  utopia adapt clip.mp4 --labels labels --out clip-model\n" in output
