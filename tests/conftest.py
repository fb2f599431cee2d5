import tarfile
from pathlib import Path

import pytest

from utopia.formats.atomic import atomic_path

SAMPLE_ARCHIVE = Path(__file__).resolve().parents[2] / "shared/data/annotations.tar.xz"


@pytest.fixture(scope="session")
def sample_data(pytestconfig: pytest.Config) -> Path:
    """Real labels, detections, camera motion and reference results, with no frames. Do not write into it."""
    if not SAMPLE_ARCHIVE.is_file():
        pytest.skip(f"needs real MOT labels, which are not redistributed: {SAMPLE_ARCHIVE} is absent")
    folder = pytestconfig.rootpath / ".pytest_cache" / f"sample-{SAMPLE_ARCHIVE.stat().st_size}"
    if not folder.exists():
        with atomic_path(folder) as partial, tarfile.open(SAMPLE_ARCHIVE) as archive:
            archive.extractall(partial, filter="data")
    return folder


@pytest.fixture(autouse=True)
def private_label_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Keep the labels that tests index out of the user's cache."""
    monkeypatch.setenv("UTOPIA_CACHE", str(tmp_path / ".utopia-cache"))
