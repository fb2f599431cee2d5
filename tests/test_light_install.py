"""The manual's light install, in a new environment."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from utopia.formats.tables import read_results

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.skipif(sys.platform == "win32", reason="the environment's programs lie elsewhere")
def test_the_light_install_is_small_and_tracks(red_model, red_dots, tmp_path):
    source, programs = tmp_path / "source", tmp_path / "light/bin"
    for name in ("utopia", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (
        *ROOT.glob("requirements*.txt"),
        *(ROOT / n for n in ("setup.py", "pyproject.toml", "README.md", "LICENSE")),
    ):
        shutil.copy(file, source)

    def run(program, *arguments):
        command = ["env", "-u", "PYTHONPATH", programs / program, *arguments]
        return subprocess.run(command, cwd=source if program == "pip" else tmp_path, capture_output=True, text=True)

    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    for line in re.search(r"## A light install.*?```bash\n(.*?)```", (ROOT / "docs/adapt.md").read_text(), re.S)[
        1
    ].splitlines():
        installed = run(*shlex.split(line))
        if "NewConnectionError" in installed.stderr:
            pytest.skip("needs a package index")
        assert installed.returncode == 0, installed.stderr
    assert sum(file.lstat().st_size for file in programs.parent.rglob("*")) < 600e6

    outputs = "--out", "tracks.txt", "--table", "tracks.csv", "--render", "tracks.mp4"
    tracked = run("utopia", "track", red_dots, "--model", red_model, *outputs)
    assert tracked.returncode == 0, tracked.stderr
    assert len(read_results(tmp_path / "tracks.txt")) == 12
    (line,) = run("utopia", "track", red_dots, "--out", "other.txt").stderr.splitlines()
    assert "light install" in line
