"""`utopia demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the video, the models and the data.")] = Path(
        "work_dirs/demo"
    ),
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The seed of the training.")] = 0,
    steps: Annotated[int | None, typer.Option(min=2, help="Training steps of each model, for a shorter run.")] = None,
) -> None:
    """Train on generated video, adapt to a new look with no labels, and show the tracks before and after."""
    typer.echo("Loading PyTorch and mmdetection...")
    from tabulate import tabulate

    from utopia.cli.process import prepare_for_networks
    from utopia.study.demo import run_demo

    prepare_for_networks()
    scores = run_demo(out, seed, steps)
    names = ("HOTA", "MOTA", "IDF1", "IDSW", "AP50")
    rows = [[when, *(each["combined"][name] for name in names)] for when, each in scores.items()]
    typer.echo(f"\nOn night videos that neither model saw:\n{tabulate(rows, ['', *names], floatfmt='.1f')}")
    typer.echo(f"\nSide by side: {out / 'demo.mp4'}")
