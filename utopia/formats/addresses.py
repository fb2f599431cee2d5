"""Telling a stream's address from a file's path, and naming it without its password."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from utopia.errors import UtopiaError

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
_URL = re.compile(r"\s*([a-z][a-z0-9+]+)://(.*?)\s*", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")
# One slash is what is left of two once the address has been taken for a path.
_URL_IN_TEXT = re.compile(rf"\b({'|'.join(SCHEMES)}):/+((?:[^@]*@(?=\S))*\S*)", re.IGNORECASE)


class Medium(Enum):
    NETWORK = auto()
    CAMERA = auto()
    PIPE = auto()


@dataclass(frozen=True)
class Address:
    """Where a stream is.

    Attributes:
        shown: for messages. Of a network address it is the host alone, since cameras take passwords in the path and
            the query too.
        name: for naming files.
        target: for opening it, and for nothing else.
    """

    medium: Medium
    shown: str
    name: str
    target: str = field(repr=False)

    @classmethod
    def of(cls, source: str) -> Address | None:
        """None for a file or a folder."""
        if url := _URL.fullmatch(source):
            return cls._of_url(url[1].lower(), url[2])
        if source in ("-", "/dev/stdin"):
            return cls(Medium.PIPE, "standard input", "stdin", "-")
        path = Path(source)
        if path.is_fifo():
            return cls(Medium.PIPE, source, path.stem, source)
        if path.is_char_device() or source.startswith("/dev/video"):
            return cls(Medium.CAMERA, source, path.name, source)
        if source.startswith("camera:") and not path.exists():
            device = source.removeprefix("camera:")
            on_linux = sys.platform == "linux" and device.isdecimal()
            return cls(Medium.CAMERA, source, "camera", f"/dev/video{device}" if on_linux else device)
        return None

    @classmethod
    def _of_url(cls, scheme: str, rest: str) -> Address:
        if scheme not in SCHEMES:
            raise UtopiaError(f"{scheme}:// addresses cannot be opened. These can: {', '.join(SCHEMES)}.")
        if not _HOST.fullmatch(re.split(r"[/?#]", rest)[0].rpartition("@")[2]):
            raise UtopiaError(
                f"No host can be made out in the {scheme} address. Write USER:PASSWORD@HOST:PORT/PATH after the //, "
                "with / ? # in a password as %2F %3F %23."
            )
        host = _host_of(rest)
        name = re.sub(r"\W+", "-", host).strip("-") or "stream"
        return cls(Medium.NETWORK, f"{scheme}://{host}", name, f"{scheme}://{rest}")


def without_passwords(text: str) -> str:
    """A message, with each address in it that could hold a password cut down to its host."""
    return _URL_IN_TEXT.sub(lambda url: f"{url[1]}://{_host_of(url[2])}" if re.search("[@=]", url[2]) else url[0], text)


def _host_of(rest: str) -> str:
    """From what follows the scheme. An @ beyond a / ? or # may end a password or be in one, so nothing is shown."""
    credentials, _, place = rest.rpartition("@")
    host = _HOST.match(place)
    return host[0] if host and not re.search(r"[/?#]", credentials) else "..."
