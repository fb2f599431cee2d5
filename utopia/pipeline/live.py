"""What `utopia track` does with a stream. It cannot be read again, so its outputs grow in place as the frames come."""

import logging
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from utopia.detection.detector import Detector
from utopia.detection.open_model import open_model
from utopia.errors import FramesLost, UtopiaError
from utopia.formats.atomic import is_stream
from utopia.formats.classes import numbered_classes
from utopia.formats.frame import Frame
from utopia.formats.stream import Stream
from utopia.formats.tables import names_file, read_class_names, read_detections
from utopia.pipeline.loop import track_online, track_whole
from utopia.pipeline.observations import observe_frames
from utopia.pipeline.sinks import Overlay, Sink, Tally, pour, video_sink
from utopia.pipeline.track_options import Options
from utopia.pipeline.track_outputs import Outputs
from utopia.rows import Rows
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.tracker import Tracker

logger = logging.getLogger(__name__)


def track_stream(
    stream: Stream,
    outputs: Outputs,
    options: Options,
    model: str | None = None,
    device: str | None = None,
    detections: Path | None = None,
    cut: tuple[int | None, int | None] = (None, None),
) -> str:
    """Open the stream and track it until it ends or is stopped. Returns a line that sums it up.

    Args:
        detections: A file of them, by the stream's frame numbers, in place of a detector.
        cut: The first and last frame numbers to take.
    """
    if cut[1] is not None and cut[1] < max(1, cut[0] or 1):
        raise UtopiaError(f"--frames {cut[0] or ''}:{cut[1]} holds no frame. They count from 1.")
    shown, files = stream.address.shown, outputs.of(stream.address.name, False, [detections])
    losses: list[FramesLost] = []
    tally = Tally()

    def growing_video(path: Path, overlay: Overlay | None) -> Sink:
        return video_sink(path, stream.fps, names, overlay, growing=True)

    # The stream is opened first, so that a wrong address shows before the wait for a model.
    with stream:
        _refuse_what_needs_an_end(stream, files, options)
        found: Rows | Detector
        settings: dict[str, Any]
        if detections:
            found, names = _read(detections, options)
            settings = options.tracker | {"model": MotionModel.resolve(model)}
        else:
            opened = open_model(model, options.class_names, device)
            found, names = opened.detector, list(opened.class_names)
            settings = opened.tracker_settings(**options.tracker)
        if stream.is_stopped:
            return f"{shown}: stopped before the first frame. Wrote nothing."
        seen = observe_frames(_taken(stream, cut, losses), found, read_ahead=False, keep=options.keep)
        if options.offline:
            frames = track_whole(seen, stream.fps, **settings)
        else:
            frames = track_online(seen, Tracker(stream.fps, **settings))
        _set_aside(files.paths())
        if stream.is_live:
            logger.warning(f"Watching {shown}. Press Ctrl-C to end.")
        sinks = files.sinks(names, growing_video, options.overlay(), growing=True)
        pour(map(options.within_arena, frames), [*sinks, nullcontext(tally)])
    if losses:
        raise FramesLost(f"{losses[0]} {files.results} holds the tracks until then.")
    return f"{shown}: {tally.identities:,} tracks in {tally.frames:,} frames. Wrote {files.results}."


def _refuse_what_needs_an_end(stream: Stream, files: Outputs, options: Options) -> None:
    if stream.is_live and (options.offline or files.cvat):
        flag = "--offline" if options.offline else "--cvat"
        raise UtopiaError(f"{flag} needs a whole video, and {stream.address.shown} is live. Leave it out.")
    if options.offline and files.video:
        raise UtopiaError(f"--offline with --render reads the video twice. Save {stream.address.shown} to a file.")


def _read(detections: Path, options: Options) -> tuple[Rows, list[str]]:
    names = options.class_names or read_class_names(detections, None, options.columns)
    rows = read_detections(detections, None, None, options.columns, names)
    count = int(rows.classes.max(initial=0)) + 1
    if names and count > len(names):
        raise UtopiaError(f"{detections} reaches class {count}, but --classes names {len(names)}.")
    return rows, list(names or numbered_classes(count))


def _taken(stream: Stream, cut: tuple[int | None, int | None], losses: list[FramesLost]) -> Iterator[Frame]:
    """The cut's frames. Where the stream breaks off, they end and `losses` tells, so that all outputs are finished."""
    first, last = cut
    try:
        for frame in stream.frames():
            if (first or 1) <= frame.number <= (last or frame.number):
                yield frame
            if last and frame.number >= last:
                return
    except FramesLost as loss:
        losses.append(loss)


def _set_aside(paths: list[Path]) -> None:
    """What an earlier run saw cannot be tracked again, so its files stay, named for when they were last written."""
    earlier = [
        path.resolve() if path.is_symlink() else path for path in paths if path.is_file() and not is_stream(path)
    ]
    if not (earlier := [path for path in earlier if path.stat().st_size]):
        return
    seconds = max(path.stat().st_mtime for path in earlier)
    while True:
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        kept = [path.with_stem(f"{path.stem}.{stamp}") for path in earlier]
        if not any(path.exists() for path in kept):
            break
        seconds += 1
    for path, new_path in zip(earlier, kept, strict=True):
        path.rename(new_path)
        if names_file(path).is_file():
            names_file(path).rename(names_file(new_path))
    logger.warning(f"The files of an earlier run are kept as {', '.join(map(str, kept))}.")
