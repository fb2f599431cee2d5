"""Finding classes by name."""

import difflib
from collections.abc import Iterable, Sequence

from utopia.errors import UtopiaError

_SYNONYMS = {"person": "pedestrian", "pedestrian": "person"}


def class_indices(names: Iterable[str], known: Sequence[str], owner: str) -> list[int]:
    """Each name's place in `known`, the classes of `owner`. Case is ignored, and a person is a pedestrian."""
    index_of = {name.lower(): index for index, name in enumerate(known)}
    with_synonyms = {_SYNONYMS[name]: index for name, index in index_of.items() if name in _SYNONYMS} | index_of
    indices = []
    for name in names:
        if name.lower() not in with_synonyms:
            close = difflib.get_close_matches(name.lower(), index_of, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UtopiaError(f"There is no class {name!r} in {owner}.{hint} Choose from: {', '.join(known)}.")
        indices.append(with_synonyms[name.lower()])
    return indices
