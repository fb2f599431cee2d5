"""`utopia adapt`."""

import math
import time
from pathlib import Path
from typing import Annotated

from typer import Option

from utopia.cli.options import Columns, parse_frames, parse_names
from utopia.cli.track import (
    Camera,
    Classes,
    Detections,
    Device,
    Fps,
    Frames,
    Half,
    Sources,
    StartScore,
    tracker_settings,
)
from utopia.errors import UtopiaError

VIDEO_MINUTES, MOTION_MINUTES = 10, 3


def adapt(
    sources: Sources,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to write the model to.")],
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="A Hugging Face detector to learn from, or a model of this product to go on from. "
            "[default: facebook/detr-resnet-50]",
        ),
    ] = None,
    classes: Classes = None,
    minutes: Annotated[
        float | None,
        Option(
            metavar="N", help=f"The most time to take. [default: {VIDEO_MINUTES}; {MOTION_MINUTES} with --detections]"
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Frames that you drew in `utopia label` or corrected in CVAT, of any classes."),
    ] = None,
    fastest: Annotated[
        bool, Option("--fastest", help="Write the small model alone, even if it is less accurate than its teacher.")
    ] = False,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="The report, which shows frames of the video. [default: MODEL-report.html]"),
    ] = None,
    device: Device = None,
    frames: Frames = None,
    half: Half = None,
    fps: Fps = None,
    detections: Detections = None,
    columns: Columns = None,
    camera: Camera = None,
    start_score: StartScore = None,
) -> None:
    """Train a small, fast tracker for your own scene, from a few labelled frames or none.

    With --detections, learn only the motion. Repeat the command to resume a run that was interrupted.
    """
    started = time.monotonic()
    from utopia.detection.open_model import ModelName
    from utopia.kernels.memory import reuse_freed_memory
    from utopia.pipeline.sources import open_sources

    if minutes is not None and not 0 < minutes < math.inf:
        raise UtopiaError(f"--minutes must be above 0, not {minutes:g}.")
    if detections is None and (camera or start_score is not None):
        raise UtopiaError("--camera and --start-score go with --detections. Without it, both follow from the video.")
    if detections and (labels or fastest or report):
        raise UtopiaError("--labels, --fastest and --report are for a detector, and with --detections there is none.")
    opened = open_sources(sources, detections, camera, parse_frames(frames), fps, half, columns)
    names = parse_names(classes)
    settings = tracker_settings(start_score=start_score)
    if detections:
        from utopia.adapting.motion import adapt_motion

        reuse_freed_memory()
        adapt_motion(opened, out, model, names, minutes or MOTION_MINUTES, **settings)
        print(f"Wrote {out}. Give it to `utopia track` as --model.")
        return
    if names is None and labels is None and not ModelName.of(model).is_ours:
        raise UtopiaError("Say what to track with --classes, such as --classes person, or give --labels.")

    from utopia.adapting.run import Request, adapt_to_video

    reuse_freed_memory()
    request = Request(out, model, names, minutes or VIDEO_MINUTES, labels, fastest, device, report)
    print(adapt_to_video([source.sequence for source in opened], request, started))
    print(f"Wrote {out}. Give it to `utopia track` as --model, and open {request.report_file} to see what it learnt.")
