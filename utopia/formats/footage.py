"""Telling what a user's folder holds: one sequence's frames, or several videos."""

import logging
import mimetypes
import os
from pathlib import Path

from utopia.errors import UtopiaError
from utopia.formats.images import IMAGE_SUFFIXES, STACK_SUFFIXES, ImageStack, image_names
from utopia.formats.video import VideoFile, is_our_video
from utopia.formats.video_index import reading

logger = logging.getLogger(__name__)

# A file with one of these must open, or it is an error. Files with others count if FFmpeg finds a video in them.
VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".mkv", ".avi", ".m4v", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv"),
    *(".3gp", ".3g2", ".asf", ".ogv", ".vob", ".mxf", ".dv", ".h264", ".264", ".h265", ".265", ".hevc", ".y4m"),
)
# FFmpeg opens these too, but they are cameras' previews, photographs, lists of other files, or text.
_NOT_FOOTAGE = (".lrv", ".lrf", ".thm", ".heic", ".heif", ".avif", ".ico", ".m3u8", ".txt", ".csv", ".json", ".ini")


def footage_in(folder: Path, files: list[str], folders: list[Path], sequences: dict[str, Path]) -> dict[str, Path]:
    """Sequence names and their paths, from a folder's contents. Of its `folders`, `sequences` have a known layout."""
    videos = _videos(folder, files)
    if sequences:
        _warn_of_skipped(folder, [video for video in videos if video.stem not in sequences], "its sequence folders")
        return sequences
    found = {each.name: each for each in folders if image_names(each)}
    images = sorted(set(image_names(folder)) - {video.name for video in videos})
    # A thumbnail among the videos does not change what the folder is, nor does a video of the frames among them.
    if len(images) > len(videos) + len(found):
        if other := next((video for video in videos if not _may_show(video, len(images))), None):
            raise UtopiaError(
                f"{folder} holds both images, such as {images[0]}, and videos, such as {other.name}. "
                "Name the videos themselves, or move them out to take the images as frames."
            )
        _warn_of_skipped(folder, videos, "its images")
        return {folder.name: folder}
    for video in videos:
        if found.setdefault(video.stem, video) != video:
            raise UtopiaError(f"{video} and {found[video.stem]} have the same name, so their results would clash.")
    if found:
        deeper = [each for each in folders if each.name not in found and _holds_video(each)]
        _warn_of_skipped(folder, deeper, "what lies directly in it")
    return found


def _videos(folder: Path, files: list[str]) -> list[Path]:
    """One file speaks for all of its suffix, since there can be a million."""
    is_video: dict[str, bool] = dict.fromkeys(VIDEO_SUFFIXES, True)
    videos = []
    for name in files:
        if (suffix := os.path.splitext(name)[1].lower()) not in is_video:
            is_video[suffix] = (folder / name).is_file() and _opens_as_video(folder / name)
        if is_video[suffix]:
            videos.append(folder / name)
    return videos


def _opens_as_video(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in _NOT_FOOTAGE or (mimetypes.guess_type(file.name)[0] or "").startswith(("audio/", "text/")):
        return False
    try:
        if suffix in IMAGE_SUFFIXES:
            return suffix in STACK_SUFFIXES and ImageStack.open(file) is not None
        with reading(file) as (container, stream):
            packets = (packet for packet in container.demux(stream) if packet.size)
            return next(packets, None) is not None and next(packets, None) is not None
    except UtopiaError:
        return False


def _holds_video(folder: Path) -> bool:
    return any(file.suffix.lower() in VIDEO_SUFFIXES for file in folder.glob("*"))


def _may_show(video: Path, frame_count: int) -> bool:
    """Whether a video beside some images may be made of them, or they of it."""
    try:
        return is_our_video(video) or VideoFile.open(video).length == frame_count
    except UtopiaError:
        return True  # there is nothing in it to track


def _warn_of_skipped(folder: Path, skipped: list[Path], used: str) -> None:
    if skipped := [each for each in skipped if each.is_dir() or not is_our_video(each)]:
        more = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        logger.warning(f"{folder}: took {used}, and skipped {skipped[0].name}{more}. Name them to use them.")
