"""The `utopia` command and its subcommands."""

import io
import signal
import sys
from collections.abc import Callable

import typer

from utopia.cli.adapt import adapt
from utopia.cli.count import count
from utopia.cli.demo import demo
from utopia.cli.draw import draw
from utopia.cli.errors import plain_errors
from utopia.cli.evaluate import evaluate
from utopia.cli.export import export, submit
from utopia.cli.label import label
from utopia.cli.process import allow_many_open_files
from utopia.cli.track import track

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def utopia() -> None:
    """Track objects in video, adapt a tracker to your own footage with no labels, and score the tracks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell must not end a run
    allow_many_open_files()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished files are removed, as on Ctrl-C


COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo,
    "track": track,
    "label": label,
    "count": count,
    "adapt": adapt,
    "eval": evaluate,
    "draw": draw,
    "export": export,
    "submit": submit,
}
for name, command in COMMANDS.items():
    app.command(name)(plain_errors()(command))
