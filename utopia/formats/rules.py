"""What each data set's labels mean."""

from dataclasses import dataclass, field, replace

from utopia.errors import UtopiaError


@dataclass(frozen=True)
class Rules:
    """How to read column 8 of a label file. Categories are its values; category n is class n - 1.

    Attributes:
        class_names: None where the labels list them, as in `labels.txt`.
        categories: the valid values; None where the column is not a class, or `labels.txt` sets them.
        scored: the categories that count; None for all.
        distractors: a result that matches one of these is dropped.
        regions: a label or result that these cover by half or more is dropped.
        crowds: not scored, but no background to train on either.
        unflagged_are_regions: a result that matches no label is dropped if half of it lies in a box with the flag 0.
        is_assumed: nothing but the layout says that the labels follow these rules.
    """

    name: str
    class_names: tuple[str, ...] | None = ("pedestrian",)
    categories: range | None = range(1, 14)
    scored: tuple[int, ...] | None = (1,)
    distractors: tuple[int, ...] = (2, 7, 8, 12)
    regions: tuple[int, ...] = ()
    crowds: tuple[int, ...] = (13,)
    unflagged_are_regions: bool = False
    is_assumed: bool = field(default=False, compare=False)

    @property
    def has_categories(self) -> bool:
        return self.categories is not None or self.class_names is None


MOT15 = Rules("MOT15", categories=None, distractors=(), crowds=())
MOT17 = Rules("MOT17")
MOT20 = Rules("MOT20", distractors=(2, 6, 7, 8, 12))
DANCETRACK = Rules("DanceTrack")
MOTSYNTH = Rules("MOTSynth")
MOTSYNTH_FRAME_OFFSET = 3  # frame number minus image number, as MOTSynth's own extraction script leaves it
VISDRONE = Rules(
    "VisDrone",
    # All ten are listed so that column 8 of a result is VisDrone's own category number.
    ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"),
    categories=range(12),
    scored=(1, 4, 5, 6, 9),
    distractors=(),
    regions=(0, 11),
    crowds=(),
)
CVAT = Rules(
    "CVAT", class_names=None, categories=None, scored=None, distractors=(), crowds=(), unflagged_are_regions=True
)
COCO_VIDEO = replace(CVAT, name="COCO-video")
TAO = replace(CVAT, name="TAO")
YOLO = replace(CVAT, name="YOLO")
ALL_RULES = (MOT15, MOT17, MOT20, DANCETRACK, MOTSYNTH, VISDRONE, CVAT, COCO_VIDEO, TAO)


def rules_named(name: str) -> Rules:
    for rules in ALL_RULES:
        if rules.name.lower() == name.lower():
            return rules
    raise UtopiaError(f"There are no rules called {name!r}. Choose from {', '.join(r.name for r in ALL_RULES)}.")
