"""Finding classes by name."""

import difflib
from collections.abc import Iterable, Sequence

from utopia.errors import UtopiaError

_SYNONYMS = {"person": "pedestrian", "pedestrian": "person"}


def find_class(name: str, known: Sequence[str]) -> int | None:
    """A name's place in `known`. Case is ignored, and a person is a pedestrian."""
    lowered = [each.lower() for each in known]
    return next((lowered.index(each) for each in (name.lower(), _SYNONYMS.get(name.lower())) if each in lowered), None)


def class_indices(names: Iterable[str], known: Sequence[str], owner: str) -> list[int]:
    """Each name's place in `known`, the classes of `owner`."""
    indices = []
    for name in names:
        if (index := find_class(name, known)) is None:
            close = difflib.get_close_matches(name.lower(), [each.lower() for each in known], 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UtopiaError(f"There is no class {name!r} in {owner}.{hint} Choose from: {', '.join(known)}.")
        indices.append(index)
    return indices


def numbered_classes(count: int) -> list[str]:
    """Stand-ins, for classes that nobody has named."""
    return ["object"] if count == 1 else [f"class{number + 1}" for number in range(count)]
