"""`utopia track`, and the options that it shares with `utopia adapt`."""

import math
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from utopia.cli.options import Columns, output_path, parse_frames, parse_names
from utopia.errors import UtopiaError

Sources = Annotated[
    list[Path], Argument(metavar="SOURCE...", help="Videos, folders of frames, sequence folders, or folders of those.")
]
Detections = Annotated[
    Path | None,
    Option(metavar="FILE", help="MOTChallenge detections, in place of a detector; or a folder of <sequence>.txt."),
]
Camera = Annotated[
    Path | None, Option(metavar="FILE", help="Recorded camera motion. Without it, it is estimated from any frames.")
]
Classes = Annotated[
    str | None, Option(metavar="NAME,...", help="The classes to detect. With --detections, the names of the file's.")
]
Frames = Annotated[str | None, Option(metavar="FIRST:LAST", help="From 1, with both ends included.")]
Half = Annotated[str | None, Option(metavar="first|second", help="Take this half of each sequence.")]
Fps = Annotated[float | None, Option(metavar="N", help="Frames a second, in place of what the source states.")]
StartScore = Annotated[
    float | None,
    Option(metavar="SCORE", min=0, help="The score from which tracks start. By default it suits the detector."),
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="Where the detector runs, such as cpu or cuda:1. [default: a GPU if any]")
]


def tracker_settings(**given: float | None) -> dict[str, float]:
    """The `Tracker` arguments that the user gave. From here on, the tracker's warnings print as one plain line."""
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    settings = {name: value for name, value in given.items() if value is not None}
    if unsound := [name for name, value in settings.items() if not math.isfinite(value)]:
        raise UtopiaError(f"--{unsound[0].replace('_', '-')} must be a finite number.")
    return settings


def _output(metavar: str, purpose: str) -> Any:
    return Option(metavar=metavar, help=purpose, parser=output_path)


def track(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Videos, folders of frames, sequence folders, or folders of those. Or one stream: an rtsp:// or "
            "http:// address, a camera such as /dev/video0 or camera:0, a named pipe, or - for standard input.",
        ),
    ],
    out: Annotated[Path, _output("FILE", "The result file. For several sources, a folder.")],
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="A model from `utopia adapt`, a checkpoint of tools/train.py, or a Hugging Face detector. "
            "[default: facebook/detr-resnet-50]",
        ),
    ] = None,
    detections: Detections = None,
    columns: Columns = None,
    camera: Camera = None,
    classes: Classes = None,
    frames: Frames = None,
    half: Half = None,
    fps: Fps = None,
    start_score: StartScore = None,
    objects: Annotated[
        int | None, Option(metavar="N", min=1, help="How many individuals there are. Each then keeps one identity.")
    ] = None,
    lost_seconds: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="How long a track waits for its object. [default: 5]")
    ] = None,
    device: Device = None,
    offline: Annotated[bool, Option("--offline", help="Use the future too: fewer switches, and gaps filled.")] = False,
    regions: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="The arena to keep to, and the lines and zones that --render draws."),
    ] = None,
    table: Annotated[Path | None, _output("FILE.csv", "Also write a table, with seconds and classes' names.")] = None,
    summary: Annotated[Path | None, _output("FILE.csv", "Also write each identity's times, path and speed.")] = None,
    render: Annotated[Path | None, _output("VIDEO", "Also draw the tracks on the frames.")] = None,
    cvat: Annotated[Path | None, _output("ZIP", "Also write the tracks as an upload for CVAT.")] = None,
    save_detections: Annotated[Path | None, _output("FILE", "Also write the detections.")] = None,
) -> None:
    """Track the objects in video, with a detector or from a file of detections.

    Repeat the command to resume a run that was interrupted. A live stream is tracked until Ctrl-C.
    """
    from utopia.formats.addresses import Address
    from utopia.formats.atomic import is_stream
    from utopia.kernels.memory import reuse_freed_memory
    from utopia.pipeline.track_options import Options
    from utopia.pipeline.track_outputs import Outputs

    if detections is None:
        reuse_freed_memory()
    outputs, cut = Outputs(out, render, cvat, save_detections, table, summary), parse_frames(frames)
    settings = tracker_settings(start_score=start_score, objects=objects, lost_seconds=lost_seconds)
    drawn = None
    if regions:
        from utopia.counting.regions import read_regions

        drawn = read_regions(regions)
    options = Options(parse_names(classes), offline, drawn, columns, settings)
    messages = sys.stderr if any(map(is_stream, outputs.paths())) else sys.stdout
    if address := next(filter(None, map(Address.of, sources)), None):
        from utopia.cli.stopping import stopping_by
        from utopia.formats.stream import Stream
        from utopia.pipeline.live import track_stream

        if len(sources) > 1:
            raise UtopiaError(f"{address.shown} is a stream, which needs a command of its own.")
        if camera or half:
            raise UtopiaError(f"--camera and --half are for files, and {address.shown} is a stream.")
        stream = Stream(address, fps)
        with stopping_by(stream.stop):
            print(track_stream(stream, outputs, options, model, device, detections, cut), file=messages)
    else:
        from utopia.pipeline.sources import open_sources
        from utopia.pipeline.track_sources import track_sources

        opened = open_sources(map(Path, sources), detections, camera, cut, fps, half, columns)
        for line in track_sources(opened, outputs, options, model, device):
            print(line, file=messages)
