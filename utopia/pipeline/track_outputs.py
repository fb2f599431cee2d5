"""The files that `utopia track` writes, and the sink for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from utopia.counting import summary
from utopia.errors import UtopiaError
from utopia.formats import track_table
from utopia.formats.outputs import CVAT_UPLOAD, DETECTIONS, RESULTS, VIDEO, check_output, csv_kind
from utopia.pipeline.sinks import Overlay, Sink, cvat_sink, detections_sink, results_sink, summary_sink, table_sink

_TABLE, _SUMMARY = (csv_kind(",".join(columns)) for columns in (track_table.COLUMNS, summary.COLUMNS))


@dataclass(frozen=True)
class Outputs:
    """Where to write. For several sources, each is a folder that gets one file a sequence."""

    results: Path = field(metadata={"suffix": ".txt", "kind": RESULTS})
    video: Path | None = field(default=None, metadata={"suffix": ".mp4", "kind": VIDEO})
    cvat: Path | None = field(default=None, metadata={"suffix": ".zip", "kind": CVAT_UPLOAD})
    detections: Path | None = field(default=None, metadata={"suffix": ".txt", "kind": DETECTIONS})
    table: Path | None = field(default=None, metadata={"suffix": ".csv", "kind": _TABLE})
    summary: Path | None = field(default=None, metadata={"suffix": ".summary.csv", "kind": _SUMMARY})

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
            check_output(path, each.metadata["kind"], *inputs)
            if path.resolve() in [other.resolve() for other in files.values()]:
                raise UtopiaError(f"{path} is named for two outputs. Give each its own path.")
            files[each.name] = path
        return type(self)(**files)

    def paths(self) -> list[Path]:
        return [path for each in fields(self) if (path := getattr(self, each.name))]

    def sinks(
        self,
        class_names: Sequence[str],
        video_sink: Callable[[Path, Overlay | None], Sink],
        overlay: Overlay | None = None,
        growing: bool = False,
    ) -> Iterator[Sink]:
        """One source's sinks. The result file comes first, so it appears last, unless the files are `growing`."""
        yield results_sink(self.results, class_names, growing)
        if self.table:
            yield table_sink(self.table, class_names, growing)
        if self.summary:
            yield summary_sink(self.summary, class_names)
        if self.detections:
            yield detections_sink(self.detections, class_names, growing)
        if self.cvat:
            yield cvat_sink(self.cvat, class_names)
        if self.video:
            yield video_sink(self.video, overlay)
