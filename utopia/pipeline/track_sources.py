"""What `utopia track` does: from sources to result files, videos and CVAT uploads."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from utopia.detection.detector import Detector
from utopia.detection.open_model import motion_folder, open_detector
from utopia.errors import UtopiaError
from utopia.formats.atomic import refuse_overwriting
from utopia.formats.labelled_video import Sequence
from utopia.formats.spool import SpooledDetections
from utopia.formats.tables import write_results
from utopia.formats.video import VideoWriter
from utopia.pipeline.observations import Observation, gathered, observe
from utopia.pipeline.sources import Source
from utopia.rows import Rows
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.tracker import Tracker


@dataclass(frozen=True)
class Outputs:
    """Where to write. For several sources, each is a folder that gets one file a sequence."""

    results: Path = field(metadata={"suffix": ".txt"})
    video: Path | None = field(default=None, metadata={"suffix": ".mp4"})
    cvat: Path | None = field(default=None, metadata={"suffix": ".zip"})
    detections: Path | None = field(default=None, metadata={"suffix": ".txt"})

    def of(self, source: Source, several: bool) -> "Outputs":
        """One source's files, checked to clash with neither its inputs nor each other."""
        files: dict[str, Any] = {}
        for each in fields(self):
            if (path := getattr(self, each.name)) is None:
                continue
            if several and path.is_file():
                raise UtopiaError(f"{path} is a file. For several sources, give a folder.")
            if several or path.is_dir():
                path = path / f"{source.sequence.name}{each.metadata['suffix']}"
            sequence = source.sequence
            refuse_overwriting(path, sequence.path, sequence.label_file, source.detection_file, source.camera_file)
            if path.resolve() in [other.resolve() for other in files.values()]:
                raise UtopiaError(f"{path} is named for two outputs. Give each its own path.")
            files[each.name] = path
        return Outputs(**files)


def track_sources(
    sources: list[Source],
    outputs: Outputs,
    model: str | None = None,
    class_names: list[str] | None = None,
    offline: bool = False,
    **settings: Any,
) -> Iterator[str]:
    """Track each source and write its outputs, then yield a line that sums it up.

    Args:
        model: A folder that `utopia adapt` wrote or, for sources without detections, any detector.
        settings: As for `Tracker`.
    """
    from_files = sources[0].detection_file is not None
    files = [outputs.of(source, len(sources) > 1) for source in sources]
    if bare := [source.sequence.path for source in sources if not source.sequence.has_frames]:
        if not from_files:
            raise UtopiaError(f"{bare[0]} has no frames to detect in. Add its images, or give --detections.")
        if outputs.video:
            raise UtopiaError(f"{bare[0]} has no frames to draw on. Add its images, or leave out --render.")
    settings |= {"model": MotionModel.resolve(model if from_files else motion_folder(model))}
    detector = None if from_files else open_detector(model, class_names)
    for source, own_files in zip(sources, files, strict=True):
        if detector:
            yield _track_source(source, detector, list(detector.class_names), own_files, offline, settings)
            continue
        with source.spooled_detections(class_names) as found:
            names = class_names or _numbered_classes(found.class_count)
            yield _track_source(source, found, names, own_files, offline, settings)


def _numbered_classes(count: int) -> list[str]:
    return ["object"] if count == 1 else [f"class{number + 1}" for number in range(count)]


def _track_source(
    source: Source,
    found: SpooledDetections | Detector,
    names: list[str],
    files: Outputs,
    offline: bool,
    settings: dict[str, Any],
) -> str:
    sequence, draw = source.sequence, files.video is not None
    observations = observe(sequence, found, source.camera_file, need_images=draw and not offline)
    observations = iter(with_progress(observations, sequence))
    # These two are kept only for the outputs that need all rows at once.
    detections: list[Rows] = []
    tracks: list[Rows] = []
    if files.detections:
        observations = _keeping_detections(observations, detections)
    frames = (_offline if offline else _online)(sequence, observations, draw, settings)
    identities = 0

    def results() -> Generator[Rows, None, None]:
        nonlocal identities
        # The video is closed first, so a failure there leaves no result file either.
        with ExitStack() as stack:
            video = stack.enter_context(VideoWriter(files.video, sequence.fps)) if files.video else None
            for rows, image in frames:
                identities = max(identities, int(rows.ids.max(initial=0)))
                if files.cvat:
                    tracks.append(rows)
                if video and image is not None:
                    from utopia.formats.drawing import draw_tracks

                    video.write(draw_tracks(image, rows, names))
                yield rows

    with closing(results()) as rows:
        write_results(files.results, rows, several_classes=len(names) > 1)
    if files.detections:
        write_results(files.detections, detections, several_classes=len(names) > 1)
    if files.cvat:
        from utopia.formats.export import write_cvat

        joined = Rows.concatenate(tracks)
        if numbers := sequence.image_numbers():
            joined = replace(joined, frames=np.array(numbers)[joined.frames - 1])
        write_cvat(files.cvat, joined, names)
    summary = f"{sequence.name}: {identities:,} tracks in {len(sequence.numbers):,} frames. Wrote {files.results}."
    return summary if identities else f"{summary} If objects were expected, check --classes or lower --start-score."


def with_progress(observations: Iterable[Observation], sequence: Sequence) -> Iterable[Observation]:
    """Show a bar on a terminal's stderr."""
    console = Console(stderr=True)
    if not console.is_terminal:
        return observations
    return track(observations, escape(sequence.name), len(sequence.numbers), console=console, transient=True)


def _keeping_detections(observations: Iterable[Observation], kept: list[Rows]) -> Iterator[Observation]:
    for each in observations:
        kept.append(Rows.from_detections(each.number, each.detections))
        yield each


def _online(
    sequence: Sequence, observations: Iterable[Observation], draw: bool, settings: dict[str, Any]
) -> Iterator[tuple[Rows, np.ndarray | None]]:
    tracker = Tracker(sequence.fps, **settings)
    for each in observations:
        tracks = tracker.update(each.detections, camera=each.camera, embeddings=each.embeddings)
        yield Rows.from_tracks(each.number, tracks), each.image


def _offline(
    sequence: Sequence, observations: Iterable[Observation], draw: bool, settings: dict[str, Any]
) -> Iterator[tuple[Rows, np.ndarray | None]]:
    from utopia.tracking.offline.whole_video import track_offline

    clip = gathered(observations, sequence.fps)
    frames = track_offline(clip.detections, clip.fps, cameras=clip.cameras, embeddings=clip.embeddings, **settings)
    images = (image for _, image in sequence.frames()) if draw else itertools.repeat(None)
    return zip(map(Rows.from_tracks, sequence.numbers, frames), images, strict=False)
