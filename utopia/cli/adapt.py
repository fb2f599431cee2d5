"""`utopia adapt`."""

import math
import time
from pathlib import Path
from typing import Annotated

from typer import Option

from utopia.cli.options import parse_frames, parse_names
from utopia.cli.track import Camera, Classes, Detections, Fps, Frames, Half, Sources, StartScore, tracker_settings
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
    labels: Annotated[Path | None, Option(metavar="FOLDER", help="Frames corrected in CVAT, to train on too.")] = None,
    frames: Frames = None,
    half: Half = None,
    fps: Fps = None,
    detections: Detections = None,
    camera: Camera = None,
    start_score: StartScore = None,
) -> None:
    """Train a small, fast tracker for your own scene, with no labels. With --detections, learn only the motion.

    Repeat the command to resume a run that was interrupted.
    """
    started = time.monotonic()
    from utopia.detection.open_model import ModelName
    from utopia.kernels.memory import reuse_freed_memory
    from utopia.pipeline.sources import open_sources

    if minutes is not None and not 0 < minutes < math.inf:
        raise UtopiaError(f"--minutes must be above 0, not {minutes:g}.")
    if detections is None and (camera or start_score is not None):
        raise UtopiaError("--camera and --start-score go with --detections. Without it, both follow from the video.")
    if detections and labels:
        raise UtopiaError("--labels trains a detector, and with --detections there is none. Leave out one of the two.")
    opened, names = open_sources(sources, detections, camera, parse_frames(frames), fps, half), parse_names(classes)
    settings = tracker_settings(start_score=start_score)
    if detections:
        from utopia.adapting.motion import adapt_motion

        reuse_freed_memory()
        adapt_motion(opened, out, model, names, minutes or MOTION_MINUTES, **settings)
        print(f"Wrote {out}. Give it to `utopia track` as --model.")
        return
    if names is None and not ModelName.of(model).is_ours:
        raise UtopiaError("Say what to track with --classes, such as --classes person or --classes car,truck.")

    from utopia.adapting.run import REPORT_FILE, adapt_to_video

    reuse_freed_memory()
    sequences = [source.sequence for source in opened]
    print(adapt_to_video(sequences, out, model, names, minutes or VIDEO_MINUTES, labels, started))
    print(f"Wrote {out}. Give it to `utopia track` as --model, and open {out / REPORT_FILE} to see what it learnt.")
