"""Draw what a config feeds the model."""

from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

from utopia.datasets.pairs import Draw
from utopia.engine.runner import bare_model, build_runner
from utopia.formats.atomic import atomic_path
from utopia.formats.images import write_jpeg
from utopia.formats.panels import panel
from utopia.rows import Rows
from utopia.structures import Objects, View


def _panel(view: View, objects: Objects | None, caption: str, classes: tuple[str, ...]) -> np.ndarray:
    image = view.image.cpu().numpy()
    if objects is None:
        return panel(image, Rows.empty(), caption)
    placed = view.place(objects).to(torch.device("cpu"))
    ones = np.ones(len(placed.ids), int)
    rows = Rows(ones, placed.ids.numpy(), placed.boxes.numpy(), ones, placed.classes.numpy())
    return panel(image, rows, caption, classes, torch.cat([placed.doubtful, placed.regions]).numpy())


def _stack(rows: list[list[np.ndarray]]) -> np.ndarray:
    strips = [np.hstack(row) for row in rows if row]
    width = max(strip.shape[1] for strip in strips)
    return np.vstack([np.pad(strip, ((0, 0), (0, width - strip.shape[1]), (0, 0))) for strip in strips])


def browse(config: Config, count: int) -> Path:
    """Write ``count`` samples to ``samples/`` in the work folder. Pseudo-labels need weights in ``load_from``.

    The first row of a picture is the source, the second the target. Grey boxes stay out of the loss.
    """
    runner = build_runner(config)
    runner.load_or_resume()
    model, folder = bare_model(runner), Path(runner.work_dir, "samples")
    for position in range(count):
        sample = runner.train_dataloader.dataset[Draw(runner.seed, position, adapting=True)]
        (sample,) = model.data_preprocessor([sample])["samples"]
        source = [
            _panel(view, frame.objects, f"source, {which} frame: labels", model.classes)
            for frame, which in zip(sample.source, ("key", "nearby"), strict=True)
            for view in frame.views
        ]
        target = []
        for frame in sample.target[:1]:
            objects = model.label([frame])[0] if frame.objects or config.get("load_from") else None
            kind = "labels" if frame.objects else "model-labelled" if objects else "no checkpoint given"
            for role, views in (("student", frame.views), ("teacher", frame.teacher_views)):
                target += [_panel(view, objects, f"target, {role}: {kind}", model.classes) for view in views]
        with atomic_path(folder / f"{position:03d}.jpg") as partial:
            write_jpeg(partial, _stack([source, target]))
    return folder
