"""What `utopia track` does with files: check the outputs, then take each source through the pipeline to them."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any

import utopia.tracking
from utopia.detection.detector import Detector
from utopia.detection.open_model import digest_of, open_model
from utopia.errors import FramesLost, UtopiaError
from utopia.formats.atomic import atomic_path, is_stream, remove_partial_files
from utopia.formats.classes import numbered_classes
from utopia.formats.spool import SpooledDetections
from utopia.pipeline.resuming import ResumableRun
from utopia.pipeline.sinks import Overlay, Sink, Tally, pour
from utopia.pipeline.sources import Source
from utopia.pipeline.track_options import Options
from utopia.pipeline.track_outputs import Outputs
from utopia.pipeline.unfinished import attempt_in, remove_unfinished, unfinished_folder
from utopia.tracking.learned.model import MotionModel

logger = logging.getLogger(__name__)

WRITTEN_FILE = "written.json"


def track_sources(
    sources: list[Source], outputs: Outputs, options: Options, model: str | None = None, device: str | None = None
) -> Iterator[str]:
    """Track each source and write its outputs, then yield a line that sums it up.

    Args:
        model: A folder that `utopia adapt` wrote or, for sources without detections, any detector.
    """
    files = _checked_outputs(sources, outputs)
    with ExitStack() as stack:
        folders = [
            unfinished_folder(each.results) if _can_resume(source, each) else _temporary_folder(stack)
            for source, each in zip(sources, files, strict=True)
        ]
        if sources[0].detection_file is None:
            opened = open_model(model, options.class_names, device)
            detector, settings = opened.detector, opened.tracker_settings(**options.tracker)
            job = _Job(options, detector, settings, opened.fingerprint())
        else:
            job = _Job(options, None, options.tracker | {"model": MotionModel.resolve(model)}, "")
        for source, own_files, folder in zip(sources, files, folders, strict=True):
            yield job.track(source, own_files, folder)
        # Only now, so that a repeated command skips the sources that are finished.
        for folder in folders:
            remove_unfinished(folder)
    if job.losses:
        raise FramesLost(" ".join(map(str, job.losses)))


def _checked_outputs(sources: list[Source], outputs: Outputs) -> list[Outputs]:
    inputs = [path for source in sources for path in source.files()]
    files = [outputs.of(source.sequence.name, len(sources) > 1, inputs) for source in sources]
    if bare := [source.sequence.path for source in sources if not source.sequence.has_frames]:
        if sources[0].detection_file is None:
            raise UtopiaError(f"{bare[0]} has no frames to detect in. Add its images, or give --detections.")
        if outputs.video:
            raise UtopiaError(f"{bare[0]} has no frames to draw on. Add its images, or leave out --render.")
    return files


def _can_resume(source: Source, files: Outputs) -> bool:
    """A pipe cannot be read twice, and has no folder beside it."""
    return not any(path and is_stream(path) for path in (source.detection_file, source.camera_file, files.results))


def _temporary_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory()), "unfinished")


class _Job:
    """What all sources of one command share."""

    def __init__(self, options: Options, detector: Detector | None, settings: dict[str, Any], model: str) -> None:
        self.options, self.detector, self.settings = options, detector, settings
        self.losses: list[FramesLost] = []
        # A tracker's state means nothing to another release's code.
        code = [*Path(utopia.tracking.__file__).parent.rglob("*.py"), *Path(__file__).parent.glob("*.py")]
        self._inputs = options, model, _digest(settings["model"]), digest_of(sorted(code))

    def track(self, source: Source, files: Outputs, folder: Path) -> str:
        with ExitStack() as stack:
            found, names = self._detections(source, stack)
            attempt = stack.enter_context(attempt_in(folder, (self._inputs, source.fingerprint(), names)))
            for path in files.paths():
                remove_partial_files(path)
            run = ResumableRun(
                source, found, attempt, self.settings, self.options.keep if self.options.regions else None
            )
            if summary := _written(attempt, files, len(source.sequence.numbers)):
                return summary
            if run.journal.done:
                logger.warning(f"{source.sequence.name}: going on after the {run.journal.done:,} frames that are done.")
            summary = self._write(run, files, names)
            if run.lost:
                self.losses.append(run.lost)
            else:
                with atomic_path(attempt / WRITTEN_FILE) as partial:
                    partial.write_text(json.dumps([_stamps(files), run.journal.done, summary]), encoding="utf-8")
        return summary

    def _detections(self, source: Source, stack: ExitStack) -> tuple[SpooledDetections | Detector, list[str]]:
        if self.detector:
            return self.detector, list(self.detector.class_names)
        names = source.class_names(self.options.class_names)
        found = stack.enter_context(source.spooled_detections(names))
        return found, names or numbered_classes(found.class_count)

    def _write(self, run: ResumableRun, files: Outputs, names: list[str]) -> str:
        sequence, tally = run.source.sequence, Tally()

        def video_sink(path: Path, overlay: Overlay | None) -> Sink:
            from utopia.pipeline.rendering import resumable_video_sink

            return resumable_video_sink(path, sequence, names, overlay, run.folder, run.journal.done)

        frames = run.offline() if self.options.offline else run.online(len(names) > 1, files.video is not None)
        with closing(frames):
            sinks = files.sinks(names, video_sink, self.options.overlay())
            pour(map(self.options.within_arena, frames), [*sinks, nullcontext(tally)])
        identities = tally.identities
        summary = f"{sequence.name}: {identities:,} tracks in {run.journal.done:,} frames. Wrote {files.results}."
        return summary if identities else f"{summary} If objects were expected, check --classes or lower --start-score."


def _digest(model: MotionModel) -> str:
    weights = (array.tobytes() for layers in model.networks.values() for layer in layers for array in layer)
    return hashlib.sha256(b"".join([bytes(model.finds_floor), *weights])).hexdigest()


def _stamps(files: Outputs) -> list[Any]:
    return [[str(path), path.is_file() and path.stat().st_mtime_ns] for path in files.paths()]


def _written(attempt: Path, files: Outputs, frames: int) -> str | None:
    """The summary of an earlier run that wrote these files, if they are still as it left them."""
    if not (attempt / WRITTEN_FILE).exists():
        return None
    stamps, done, summary = json.loads((attempt / WRITTEN_FILE).read_bytes())
    return summary if (stamps, done) == (_stamps(files), frames) and all(stamp for _, stamp in stamps) else None
