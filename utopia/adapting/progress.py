"""One bar for the whole budget, and a line for each stage."""

from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from utopia.adapting.workspace import Workspace


class RunProgress:
    """Shows a run on stderr."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        columns = BarColumn(), TextColumn("{task.completed:.0f} of {task.total:.0f} s")
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("", total=workspace.seconds)

    def __enter__(self) -> "RunProgress":
        self._bar.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._bar.stop()

    def say(self, line: str) -> None:
        self._bar.console.print(line)

    def tick(self) -> None:
        self._bar.update(self._task, completed=self.workspace.spent)
