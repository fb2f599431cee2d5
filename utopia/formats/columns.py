"""What the columns of a file of boxes are: as its header says, or else in MOTChallenge's order."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.text import Table, is_number

# The order to which every file is brought. The last two are world coordinates in some files.
FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, SCORE, CLASS, VISIBILITY, TENTH = range(10)
_USUAL = ("frame", "id", "left", "top", "width", "height", "score", "class", "visibility")
_SPELLINGS = {
    "frame": "frame frames frameid frameindex frameidx framenumber framenum frameno framenr",
    "id": "id trackid trackerid targetid objectid objid instanceid identity track",
    "left": "left x1 x0 xmin minx xtl tlx xleft leftx topleftx xtopleft xstart startx",
    "top": "top y1 y0 ymin miny ytl tly ytop topy toplefty ytopleft ystart starty",
    "right": "right x2 xmax maxx xbr brx xright rightx bottomrightx xbottomright xend endx",
    "bottom": "bottom y2 ymax maxy ybr bry ybottom bottomy bottomrighty ybottomright yend endy",
    "cx": "cx xc xcentre centrex xmid midx centroidx xcentroid",
    "cy": "cy yc ycentre centrey ymid midy centroidy ycentroid",
    "width": "width w",
    "height": "height h",
    "score": "score scores conf confidence confidencescore prob probability likelihood flag notignored",
    "percent": "percent percentage pct scorepercent confpercent confidencepercent scorepct confpct confidencepct",
    "logit": "logit logits",
    "class": "class classid classindex classidx cls category categoryid label labelid type kind classlabel objectclass",
    "name": "name classname categoryname labelname",
    "visibility": "visibility visibilityratio vis",
    "x": "x",
    "y": "y",
    "other": "z time seconds timestamp",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_STANDS_FOR = {"x": "left", "y": "top", "cx": "left", "cy": "top", "right": "width", "bottom": "height"}
_STANDS_FOR |= {"percent": "score", "logit": "score"}
HIGHEST_SCORE = 1.5  # a little room above 1, which some detectors' products of scores reach
LARGEST_FRACTION = 2.0


@dataclass(frozen=True)
class Columns:
    """Where each column of the usual order is in a file, and what it holds there.

    Attributes:
        roles: for LEFT to SCORE, such as "cx" or "right" or "logit".
        is_stated: a header or the user named the box's columns.
    """

    places: tuple[int | None, ...]
    roles: tuple[str, ...] = _USUAL[LEFT:CLASS]
    is_stated: bool = False

    @classmethod
    def of(cls, path: Path, headers: list[list[str]], first_row: list[str], given: str | None) -> "Columns":
        """From the names `given` with commas between them, or else the last of the `headers` that names any."""
        candidates = [_roles(header) for header in ([given.split(",")] if given else headers)]
        roles = next((each for each in reversed(candidates) if sum(map(bool, each)) >= 2), [])
        source = "--columns" if given else f"The header of {path}"
        if given and not roles:
            raise _unclear(source, "the box")
        found = {role: roles.index(role) for role in roles if role}
        is_usual = all(_USUAL[place] == _STANDS_FOR.get(role, role) for role, place in found.items() if place < CLASS)

        def choose(column: int, *wanted: str, or_by_place: bool = is_usual) -> tuple[int | None, str]:
            if role := next((role for role in wanted if role in found), None):
                return found[role], role
            is_unnamed = column >= len(roles) or not roles[column]
            return column if or_by_place and is_unnamed else None, wanted[0]

        has_seventh = is_usual and not 0 < len(roles) == len(first_row) <= SCORE
        chosen = [
            choose(FRAME, "frame", or_by_place=True),
            choose(ID, "id"),
            choose(LEFT, "left", "cx", "x"),
            choose(TOP, "top", "cy", "y"),
            choose(WIDTH, "width", "right"),
            choose(HEIGHT, "height", "bottom"),
            choose(SCORE, "score", "percent", "logit", or_by_place=has_seventh or len(first_row) > SCORE),
            choose(CLASS, "name", "class", or_by_place=is_usual and len(roles) <= CLASS),
        ]
        for column in (FRAME, LEFT, TOP, WIDTH, HEIGHT):
            if chosen[column][0] is None:
                raise _unclear(source, "the frame" if column == FRAME else "the box")
        if chosen[SCORE][0] is None and "" in roles[1:] and not given:
            raise _unclear(source, "the score")
        # Other programs put all sorts of things after column 8, so those are read only where they are numbers.
        rest = [choose(VISIBILITY, "visibility")[0], TENTH if is_usual else None]
        rest = [None if at is None or not all(map(is_number, first_row[at : at + 1])) else at for at in rest]
        if first_row[CLASS:] == ["-1"] * 3:  # fillers, which take time to read
            rest = [None, None]
        is_stated = all(role in found for _, role in chosen[LEFT:SCORE])
        return cls((*(place for place, _ in chosen), *rest), tuple(role for _, role in chosen[LEFT:CLASS]), is_stated)

    @property
    def required(self) -> int:
        """How many columns each row must have."""
        return 1 + max(place for place in self.places[:CLASS] if place is not None)

    def convert(self, values: np.ndarray) -> None:
        """Turn (N, 10) values in the usual order into left, top, width, height and a score from 0 to 1, in place."""
        with np.errstate(invalid="ignore", over="ignore"):
            for near, far in ((LEFT, WIDTH), (TOP, HEIGHT)):
                is_centre = self.roles[near - LEFT] in ("cx", "cy")
                if self.roles[far - LEFT] in ("right", "bottom"):
                    values[:, far] = (values[:, far] - values[:, near]) * (1 + is_centre)
                if is_centre:
                    values[:, near] -= values[:, far] / 2
            if self.places[SCORE] is None:
                values[:, SCORE] = 1
            elif self.roles[-1] == "percent":
                values[:, SCORE] /= 100
            elif self.roles[-1] == "logit":
                values[:, SCORE] = 1 / (1 + np.exp(-values[:, SCORE]))

    def pixels_per_unit(self, table: Table, size: tuple[int, int] | None) -> np.ndarray:
        """(4,) the factors for a converted table's boxes. Refuses boxes that are plainly of another form."""
        boxes = table.values[:, LEFT:SCORE]
        boxes = boxes[np.isfinite(boxes).all(axis=1)]
        if len(boxes) and np.abs(boxes).max() < LARGEST_FRACTION and (boxes % 1).any():
            if not self.is_stated:
                raise _misread(
                    table, "fractions of the frame", "cx,cy,width,height", "left,top for cx,cy if they are corners"
                )
            if size is None:
                raise UtopiaError(
                    f"{table.path}: the boxes are fractions of the frame, whose size is unknown. Give pixels."
                )
            return np.array(size * 2)
        if not self.is_stated and _look_like_corners(boxes, size):
            raise _misread(table, "two corners", "x1,y1,x2,y2", "width,height for x2,y2 if they are sizes")
        return np.ones(4)

    def refuse_other_scale(self, table: Table) -> None:
        """Stop unless a converted table's scores run from 0 to 1."""
        scores = table.values[:, SCORE]
        outside = np.isfinite(scores) & ((scores < 0) | (scores > HIGHEST_SCORE))
        is_logit = scores[outside].min(initial=0) < 0 or scores[outside].max(initial=0) < 20
        names = ",".join(["frame", "id", *self.roles[:-1], "logit" if is_logit else "percent"])
        table.refuse(
            outside,
            SCORE,
            "the score {} is not from 0 to 1. Name its column `percent` or `logit`, in a header or as in "
            f"--columns {names}.",
        )


def _roles(header: list[str]) -> list[str]:
    """Each name's role, or "" for one that is not known."""
    names = []
    for name in header:
        name = re.sub(r"\(%\)|\[%\]|%", "percent", name.lower()).replace("center", "centre")
        name = re.sub(r"\(.*\)|\[.*\]|[^a-z0-9]", "", name)
        names.append(re.sub(r"^(boundingbox|bbox|bb|box|detection|det)|(px|pixels|norm|normali[sz]ed)$", "", name))
    if "x0" in names and "x2" not in names:
        names = [{"x1": "x2", "y1": "y2"}.get(name, name) for name in names]
    return [_ROLES.get(name, "") for name in names]


def _look_like_corners(boxes: np.ndarray, size: tuple[int, int] | None) -> bool:
    """Whether (N, 4) boxes' "sizes" go wherever their corners go, or only fit the frame if they are corners."""
    near, far = boxes[:, :2], boxes[:, 2:]
    if not len(boxes) or (far > near).all(axis=1).mean() < 0.95:
        return False
    travels = np.ptp(near, axis=0) > np.median(far - near, axis=0) / 2
    follows = ((near - near.mean(axis=0)) * far).mean(axis=0) > near.var(axis=0) / 2  # a slope nearer to 1 than to 0
    if len(boxes) >= 10 and (travels & follows).any():
        return True
    return bool(size and (far <= 1.05 * np.array(size)).all() and ((near + 0.75 * far > size).any(axis=1)).mean() > 0.5)


def _unclear(source: str, what: str) -> UtopiaError:
    return UtopiaError(
        f"{source} does not say which columns hold {what}. Use names such as frame,id,left,top,width,height,score "
        "or x1,y1,x2,y2 or cx,cy, in a header or with --columns."
    )


def _misread(table: Table, cause: str, names: str, other: str) -> UtopiaError:
    return UtopiaError(
        f"{table.path}, from line {table.line_numbers[0]}: the boxes look like {cause}. "
        f"Name the columns in a header, or (with {other}) as in --columns frame,id,{names},score."
    )
