"""`utopia adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from utopia.cli.options import parse_frames, parse_names
from utopia.cli.track import Camera, Classes, Detections, Fps, Frames, Half, Sources, StartScore, tracker_settings
from utopia.errors import UtopiaError


def adapt(
    sources: Sources,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to write the model to.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="A motion model to go on from.")] = None,
    detections: Detections = None,
    camera: Camera = None,
    classes: Classes = None,
    frames: Frames = None,
    half: Half = None,
    fps: Fps = None,
    start_score: StartScore = None,
    minutes: Annotated[float, Option(metavar="N", help="The most time to take. More lets it read more video.")] = 3,
) -> None:
    """Learn how the objects of your own scene move, from their detections and with no labels."""
    from utopia.engine.motion_adapting import adapt_motion
    from utopia.engine.motion_sources import open_sources

    if detections is None:
        raise UtopiaError("Give --detections. `utopia track SOURCE --out FILE --save-detections FILE` writes them.")
    opened = open_sources(sources, detections, camera, parse_frames(frames), fps, half)
    adapt_motion(opened, out, model, parse_names(classes), minutes, **tracker_settings(start_score))
    print(f"Wrote {out}. Give it to `utopia track` as --model.")
