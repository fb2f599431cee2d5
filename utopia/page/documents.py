"""The things that the page reads and replaces whole: a frame's boxes, the regions, and the class names."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from utopia.errors import UtopiaError
from utopia.page.store import Drawing, Store

Name = int | str  # a frame's number, "regions" or "classes"


class Conflict(UtopiaError):
    """The document is no longer what the tab last saw."""


class _Write(NamedTuple):
    tab: str
    serial: int
    revision: str


class Documents:
    """Lets requests at the store one at a time, and keeps one tab from writing over what another has drawn."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._last: dict[Name, _Write] = {}

    @contextmanager
    def store(self) -> Iterator[Store]:
        with self._lock:
            self._store.refresh()
            yield self._store

    def read(self, name: Name) -> dict[str, Any]:
        """Its content and revision, and whether it is a frame that the user has not touched."""
        with self.store() as store:
            is_new = isinstance(name, int) and name not in store.frames
            return {"content": self._content(name), "revision": self._revision(name), "new": is_new}

    def write(self, name: Name, content: Any, revision: str, tab: str, serial: int) -> str:
        """Replace the document that `tab` saw at `revision`, and return the new revision.

        A tab sends each change without waiting for the last one's answer. `serial` puts them back in order.
        """
        with self.store() as store:
            current, last = self._revision(name), self._last.get(name)
            if last and (last.tab, last.revision) == (tab, current):
                if serial <= last.serial:
                    return current
            elif revision != current and content != self._content(name):
                raise Conflict("This was changed in another tab or program, so it is shown as it is now.")
            if isinstance(name, int):
                store.set_frame(name, content)
            else:
                (store.set_regions if name == "regions" else store.set_classes)(content)
            self._last[name] = _Write(tab, serial, self._revision(name))
            return self._last[name].revision

    def _content(self, name: Name) -> Any:
        if isinstance(name, int):
            return self._store.frames.get(name, Drawing(boxes=[], done=False))
        return self._store.regions() if name == "regions" else self._store.classes

    def _revision(self, name: Name) -> str:
        return hashlib.sha256(json.dumps(self._content(name)).encode()).hexdigest()[:16]
