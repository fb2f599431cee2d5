"""The training set of Algorithm 1: a source pair and a target pair in each sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import DATASETS
from torch.utils.data import Dataset

from utopia.datasets.domain import Domain
from utopia.datasets.views import ViewSet
from utopia.errors import UtopiaError
from utopia.structures import Frame, Sample

TARGET_MODES = ("unused", "unlabelled", "labelled")


class Draw(NamedTuple):
    """Names one sample. Nothing else decides its content, so workers, ranks and resumed runs all agree."""

    seed: int
    position: int
    adapting: bool


@DATASETS.register_module()
class DomainPairs(Dataset[Sample]):
    """Samples from a labelled source and a target. Its length, one epoch, is the target's number of frames.

    Args:
        source, target: see ``Domain``. With no target, an epoch is the source's number of frames.
        target_mode: "unused", "unlabelled", or "labelled" for the supervised arms, which get boxes but no identities.
        views: the augmentation set, to which the identity is added; see ``ViewSet``.
        teacher_views: the set of the teacher's second view, by default ``views``. Its first is the identity.
        key_views: views of the source's key frame. The agreement loss needs 2.
        classes: the model's class names.
    """

    def __init__(
        self,
        source: dict[str, Any],
        classes: Sequence[str],
        target: dict[str, Any] | None = None,
        target_mode: str = "unused",
        views: Sequence[Sequence[dict[str, Any]]] = (),
        teacher_views: Sequence[Sequence[dict[str, Any]]] | None = None,
        key_views: int = 2,
    ) -> None:
        if target_mode not in TARGET_MODES:
            raise UtopiaError(f"target_mode is '{target_mode}'; choose one of {', '.join(TARGET_MODES)}.")
        self.source = Domain(**source, classes=classes, labelled=True)
        if target is None and target_mode != "unused":
            raise UtopiaError(f"target_mode is '{target_mode}', and there is no target. Give its videos.")
        labelled = target_mode == "labelled"
        self.target = Domain(**target, classes=classes, labelled=labelled, guided=False) if target else self.source
        self.target_mode, self.key_views = target_mode, key_views
        self.views = ViewSet([[], *views])
        self.teacher_views = ViewSet(teacher_views or views or [[]])
        self.metainfo = {"classes": tuple(classes)}

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, draw: Draw) -> Sample:
        # Separate streams give every arm the same source pictures.
        source_rng, target_rng = np.random.default_rng([draw.seed, draw.position]).spawn(2)
        (key, key_objects), (nearby, nearby_objects) = self.source.pair(draw.seed, draw.position, source_rng)
        source = (
            Frame(tuple(self.views.draw(key, source_rng) for _ in range(self.key_views)), key_objects),
            Frame((self.views.draw(nearby, source_rng),), nearby_objects),
        )
        if not draw.adapting or self.target_mode == "unused":
            return Sample(source, (), draw.adapting)
        target = []
        for window, objects in self.target.pair(draw.seed, draw.position, target_rng):
            student_views = (self.views.draw(window, target_rng),)
            # Drawn for labelled frames too, so that every arm gets the same target pictures.
            teacher_views = (window, self.teacher_views.draw(window, target_rng))
            target.append(Frame(student_views, objects, teacher_views if objects is None else ()))
        return Sample(source, tuple(target), draw.adapting)
