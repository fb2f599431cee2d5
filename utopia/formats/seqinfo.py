"""MOTChallenge's `seqinfo.ini`."""

import configparser
from dataclasses import dataclass
from pathlib import Path

from utopia.errors import UtopiaError
from utopia.formats.limits import MAX_FPS, MAX_FRAME_NUMBER, MAX_IMAGE_SIDE
from utopia.formats.text import read_text

SEQINFO = "seqinfo.ini"


@dataclass(frozen=True)
class SequenceInfo:
    """What the file states: the length in frames, frames a second and (width, height) in pixels."""

    length: int | None = None
    fps: float | None = None
    size: tuple[int, int] | None = None
    image_folder: str = "img1"


def read_seqinfo(folder: Path) -> SequenceInfo:
    """Read the folder's `seqinfo.ini`. A folder without one states nothing."""
    path = folder / SEQINFO
    if not path.is_file():
        return SequenceInfo()
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string("\n".join(line.strip() for line in read_text(path).split("\n")), path.name)
        section = next(parser[name] for name in parser.sections() if name.lower() == "sequence")
    except configparser.Error as error:
        raise UtopiaError(f"{path} cannot be read: {' '.join(error.message.split())}") from None
    except StopIteration:
        raise UtopiaError(f"{path} has no [Sequence] section.") from None

    def number(key: str, highest: int, whole: bool = True) -> float | None:
        if not (text := section.get(key, "").strip("\"'")):
            return None
        try:
            if 0 < (value := float(text)) <= highest and (value.is_integer() or not whole):
                return value
        except ValueError:
            pass
        kind = "whole number" if whole else "number"
        raise UtopiaError(f"{path}: {key} is {text!r}, but must be a {kind} above 0 and up to {highest:,}.")

    length = number("seqLength", MAX_FRAME_NUMBER)
    width, height = number("imWidth", MAX_IMAGE_SIDE), number("imHeight", MAX_IMAGE_SIDE)
    return SequenceInfo(
        length=int(length) if length else None,
        fps=number("frameRate", MAX_FPS, whole=False),
        size=(int(width), int(height)) if width and height else None,
        image_folder=section.get("imDir", "").strip("\"'") or SequenceInfo.image_folder,
    )


def format_seqinfo(name: str, length: int, fps: float, size: tuple[int, int]) -> str:
    return (
        f"[Sequence]\nname={name}\nimDir={SequenceInfo.image_folder}\nframeRate={fps:.10g}\nseqLength={length}\n"
        f"imWidth={size[0]}\nimHeight={size[1]}\nimExt=.jpg\n"
    )
