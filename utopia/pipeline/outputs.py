"""The files that `utopia track` writes, and the sink for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from utopia.errors import UtopiaError
from utopia.formats.atomic import refuse_overwriting
from utopia.pipeline.sinks import Overlay, Sink, cvat_sink, detections_sink, results_sink


@dataclass(frozen=True)
class Outputs:
    """Where to write. For several sources, each is a folder that gets one file a sequence."""

    results: Path = field(metadata={"suffix": ".txt"})
    video: Path | None = field(default=None, metadata={"suffix": ".mp4"})
    cvat: Path | None = field(default=None, metadata={"suffix": ".zip"})
    detections: Path | None = field(default=None, metadata={"suffix": ".txt"})

    def of(self, name: str, several: bool, inputs: Sequence[Path | None]) -> Self:
        """The files of the source called `name`, checked to clash with neither the `inputs` nor each other."""
        files: dict[str, Any] = {}
        for each in fields(self):
            if (path := getattr(self, each.name)) is None:
                continue
            if several and path.is_file():
                raise UtopiaError(f"{path} is a file. For several sources, give a folder.")
            if several or path.is_dir():
                path = path / f"{name}{each.metadata['suffix']}"
            refuse_overwriting(path, *inputs)
            if path.resolve() in [other.resolve() for other in files.values()]:
                raise UtopiaError(f"{path} is named for two outputs. Give each its own path.")
            files[each.name] = path
        return type(self)(**files)

    def paths(self) -> list[Path]:
        return [path for each in fields(self) if (path := getattr(self, each.name))]

    def sinks(self, class_names: Sequence[str], video_sink: Callable[[Path, Overlay | None], Sink]) -> Iterator[Sink]:
        """One source's sinks. The result file comes first, so it appears last."""
        yield results_sink(self.results, class_names)
        if self.detections:
            yield detections_sink(self.detections, class_names)
        if self.cvat:
            yield cvat_sink(self.cvat, class_names)
        if self.video:
            yield video_sink(self.video, None)
