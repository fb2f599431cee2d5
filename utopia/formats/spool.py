"""A file of detections, checked whole and then served frame by frame, in memory that does not grow with it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import IO

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.limits import MAX_BOXES_PER_FRAME
from utopia.rows import Rows

FRAMES_IN_A_PAGE = 256


class SpooledDetections:
    """Rows may come in any order, so they are sorted into pages of frames in an empty ``file``.

    ``origin`` names the rows' own file in errors.

    Attributes:
        class_count: one more than the highest class.
    """

    def __init__(self, file: IO[bytes], blocks: Iterable[Rows], origin: object) -> None:
        self._file, self._places = file, defaultdict[int, list[int]](list)
        self.class_count, self._page, self._rows = 1, -1, Rows.empty()
        for rows in blocks:
            self.class_count = max(self.class_count, int(rows.classes.max(initial=0)) + 1)
            for page in np.unique(rows.frames // FRAMES_IN_A_PAGE).tolist():
                part = rows.between(page * FRAMES_IN_A_PAGE, (page + 1) * FRAMES_IN_A_PAGE - 1)
                self._places[page].append(file.tell())
                np.save(file, np.c_[part.frames, part.detections()])
        for page in self._places:
            frames, counts = np.unique(self._read(page).frames, return_counts=True)
            if counts.max() > MAX_BOXES_PER_FRAME:
                raise UtopiaError(
                    f"{origin}: frame {frames[counts.argmax()]} has more boxes than the limit of "
                    f"{MAX_BOXES_PER_FRAME:,}."
                )

    def at(self, frame: int) -> Rows:
        """One frame's rows. It is quickest to ask for frames in order."""
        if (page := frame // FRAMES_IN_A_PAGE) != self._page:
            self._page, self._rows = page, self._read(page)
        return self._rows.at(frame)

    def _read(self, page: int) -> Rows:
        parts = [np.zeros((0, 7))]
        for place in self._places.get(page, ()):
            self._file.seek(place)
            parts.append(np.load(self._file))
        table = np.concatenate(parts)
        frames, classes = table[:, [0, 6]].astype(np.int64).T
        return Rows(frames, np.full_like(frames, -1), table[:, 1:5], table[:, 5], classes).by_frame()
