"""The `utopia` command and its subcommands."""

import typer

from utopia.cli.errors import plain_errors
from utopia.cli.evaluate import evaluate

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def utopia() -> None:
    """Track objects in video, adapt a tracker to your own footage with no labels, and score the tracks."""


COMMANDS = {
    "eval": evaluate,
}
for name, command in COMMANDS.items():
    app.command(name)(plain_errors()(command))
