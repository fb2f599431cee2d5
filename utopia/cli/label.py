"""`utopia label`."""

import os
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from utopia.cli.options import parse_frames, parse_names
from utopia.cli.track import Device, Frames


def label(
    source: Annotated[str, Argument(metavar="SOURCE", help="A video, a folder of frames, or a live source.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where the drawings are kept. Give it again to go on.")],
    classes: Annotated[
        str | None, Option(metavar="NAME,...", help="The kinds of object. More can be added on the page.")
    ] = None,
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="Draw this model's boxes, and suggest the frames it is least sure of."),
    ] = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="The port on this machine.")] = None,
    frames: Frames = None,
    device: Device = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Draw boxes to train on, and lines, zones and an arena, on a page in your browser."""
    from utopia.formats.addresses import Address
    from utopia.page.commands import next_steps
    from utopia.page.live_clip import RECORDED_SECONDS, record
    from utopia.page.run import open_page

    names, part, video = parse_names(classes), parse_frames(frames), Path(source)
    if address := Address.of(source):
        print(f"Recording {RECORDED_SECONDS} seconds of {address.shown} to draw on.", file=sys.stderr)
        video = record(address, out)
    with open_page(video, out, names, model, port, part, device) as page:
        with suppress(KeyboardInterrupt):
            print(f"Draw at {page.address}\nEach change is saved in {out}. Press Ctrl-C here to stop.", flush=True)
            if not no_browser and _has_screen():
                threading.Thread(target=webbrowser.open, args=[page.address], daemon=True).start()
            page.server.serve_forever()
        with page.documents.store() as store:
            done, steps = len(store.done), next_steps(store, video, model)
    print(f"\n{done} {'frame is' if done == 1 else 'frames are'} done in {out}.{' Next:' if steps else ''}")
    for step in steps:
        print(f"  {step['command']}")


def _has_screen() -> bool:
    """Without one, Python would start a text browser in the terminal."""
    is_graphical = sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    return is_graphical and sys.stdout.isatty()
