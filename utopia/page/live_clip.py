"""A few seconds of a live source, since a user can draw only on frames that stay."""

from pathlib import Path

from utopia.errors import UtopiaError
from utopia.formats.addresses import Address
from utopia.formats.stream import Stream
from utopia.formats.video import VideoWriter
from utopia.page.store import RECORDING_FILE, refuse_other_files

RECORDED_SECONDS = 5


def record(address: Address, folder: Path) -> Path:
    """Write the recording into a new folder, and return its path."""
    path = folder / RECORDING_FILE
    if path.exists():
        raise UtopiaError(f"{folder} has a recording already. To go on with it, give {path} as the source.")
    refuse_other_files(folder)
    with Stream(address) as stream, VideoWriter(path, stream.fps) as video:
        for frame in stream.frames():
            if frame.time >= RECORDED_SECONDS:
                break
            video.write(frame.image, frame.time)
    return path
