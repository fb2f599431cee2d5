"""Which model a run ends on, and the sentences that say why."""

from dataclasses import dataclass
from enum import Enum, auto

from utopia.adapting.judging import Judgement

# A student whose agreement is within this of its teacher's tracks as well, since the labels lean to the teacher.
TOLERANCE = 0.04
# A teacher that is this far behind on the user's own frames would undo their corrections.
CORRECTED = 0.1
USELESS_AGREEMENT = 0.25


class Kept(Enum):
    STUDENT = auto()
    BOTH = auto()  # the teacher on key frames, and the student for any other classes
    START = auto()  # the model of this product that the run started from


@dataclass(frozen=True)
class Evidence:
    """The student on frames that were held out, with the teacher's labels, and on the user's, which it trained on."""

    held_out: Judgement | None
    users: Judgement | None

    @property
    def falls_short(self) -> bool:
        """With nothing to judge by, the student is taken to need its teacher."""
        if not (self.held_out or self.users):
            return True
        if self.users and self.users.teacher and self.users.shortfall < -CORRECTED:
            return False
        return any(each.shortfall > TOLERANCE for each in (self.held_out, self.users) if each)

    @property
    def agreement(self) -> float:
        """The student's, on the best evidence."""
        judgement = self.users or self.held_out
        return judgement.student.agreement() if judgement else 0


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _comparison(judgement: Judgement, classes: tuple[str, ...], frames: str) -> list[str]:
    lines = [f"On {_count(len(judgement.checks), 'frame', 'frames')} {frames}:"]
    for index, name in enumerate(classes):
        if not any(check.labels.known[index] for check in judgement.checks):
            continue
        line = f"  {name}, {_count(judgement.student.boxes[index], 'box', 'boxes')}"
        if judgement.student.boxes[index]:
            line += f": the student agrees on {judgement.student.agreement(index):.0%}"
            if judgement.teacher and judgement.taught[index]:
                line += f", and the teacher on {judgement.teacher.agreement(index):.0%}"
        lines.append(f"{line}." + " That is too little to judge by." * judgement.is_thin(index))
    return lines


def verdict_of(evidence: Evidence, classes: tuple[str, ...], kept: Kept, period: int, fastest: bool) -> str:
    lines = [] if evidence.held_out or evidence.users else ["No frame that was kept out of training shows an object."]
    if evidence.held_out:
        lines += _comparison(evidence.held_out, classes, "kept out of training, with model-labelled boxes")
    if evidence.users:
        lines += _comparison(evidence.users, classes, "of yours, which the student trained on and so finds easy")
    if kept is Kept.BOTH:
        frames = "every frame" if period == 1 else f"one frame in {period}"
        choice = (
            f"The student alone falls short, so the teacher stays in the model, on {frames}. --fastest leaves it out."
        )
    elif kept is Kept.START:
        choice = "Adapting did not help: the student did not match the starting model, so the folder holds that one."
    elif evidence.falls_short:
        reason = "as --fastest asks" if fastest else "as this teacher cannot be stored beside it"
        choice = f"The student is less accurate than the teacher. The model is the student alone, {reason}."
    elif evidence.held_out:
        choice = "The student is about as accurate as the teacher, or better, so the model is the student alone."
    else:
        choice = "The model is the student alone. The report shows what it finds in frames that you did not label."
    return "\n".join([*lines, choice])
