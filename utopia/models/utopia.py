"""Algorithm 1: one step's losses on the source and the target."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.model import BaseDataPreprocessor, BaseModel
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from utopia.errors import UtopiaError
from utopia.models.agreement import agreement_loss
from utopia.models.detectors.base import DetectorStep, Features, sample_proposals
from utopia.models.embedding_losses import multi_positive_loss, one_to_one_loss, plan_loss
from utopia.models.network import build_network
from utopia.models.pasting import paste_same_copies
from utopia.structures import Frame, Objects, Sample, View

NEGATIVES = ("others", "least")


@dataclass(frozen=True)
class LossWeights:
    """One switch for each loss; 0 leaves it out. The source's detection loss has weight 1."""

    multi_positive: float = 0.25
    agreement: float = 0.0
    plan: float = 0.0
    target_detection: float = 0.0
    target_association: float = 0.0
    target_entropy: float = 0.0

    @property
    def use_target(self) -> bool:
        return any((self.target_detection, self.target_association, self.target_entropy))


class _SamplesToDevice(BaseDataPreprocessor):
    def forward(self, data: Sequence[Sample], training: bool = False) -> dict[str, list[Sample]]:
        def move(frames: tuple[Frame, ...]) -> Any:
            return tuple(frame.to(self.device) for frame in frames)

        return {"samples": [replace(each, source=move(each.source), target=move(each.target)) for each in data]}


def _images(views: Sequence[View]) -> Tensor:
    return torch.stack([view.image for view in views])


def _with_copies(frames: Sequence[Frame], labels: Sequence[Objects], attempts: int) -> tuple[Any, Any, Any]:
    """The student's views of all frames, with copies pasted in; each one's objects; and each one's copies' donors."""
    pasted = []
    for frame, objects in zip(frames, labels, strict=True):
        placed = [view.place(objects) for view in frame.views]
        if attempts:
            pasted += paste_same_copies(frame.views, placed, attempts)
        else:
            pasted += [(view, each, each.ids[:0]) for view, each in zip(frame.views, placed, strict=True)]
    return [each[0] for each in pasted], [each[1] for each in pasted], [each[2] for each in pasted]


@MODELS.register_module()
class UTOPIA(BaseModel):
    """A student that learns, and a teacher that averages it. The teacher labels the target and does the tracking.

    Args:
        network: the config of a ``TrackingNetwork``.
        classes: the class names, which set the size of the detector's head.
        short_side: frames are resized to this many pixels on their shorter side for tracking.
        labeller: the config of what makes pseudo-labels from two views.
        transport: the config of the Sinkhorn solver.
        loss_weights: see ``LossWeights``.
        negatives: of the 1:1 loss; see ``one_to_one_loss``.
        source_pastes, target_pastes: attempts to paste a copy of an object into each of the student's pictures.
        paste_in_burn_in: if not, the source's pastes start when the target's do.
    """

    def __init__(
        self,
        network: dict[str, Any],
        classes: Sequence[str],
        short_side: int,
        labeller: dict[str, Any],
        transport: dict[str, Any],
        loss_weights: dict[str, float],
        negatives: str = "others",
        source_pastes: int = 0,
        target_pastes: int = 0,
        paste_in_burn_in: bool = True,
    ) -> None:
        super().__init__(data_preprocessor=_SamplesToDevice())
        if negatives not in NEGATIVES:
            raise UtopiaError(f"model.negatives is '{negatives}'; choose one of {', '.join(NEGATIVES)}.")
        self.student = build_network(network, len(classes))
        self.teacher = copy.deepcopy(self.student).requires_grad_(False).eval()
        self.transport = MODELS.build(transport)
        self.labeller = TASK_UTILS.build(labeller)
        self.weights = LossWeights(**loss_weights)
        self.classes, self.short_side, self.negatives = tuple(classes), short_side, negatives
        self.source_pastes, self.target_pastes, self.paste_in_burn_in = source_pastes, target_pastes, paste_in_burn_in

    def init_weights(self) -> None:
        self.student.init_weights()
        self.teacher.load_state_dict(self.student.state_dict())

    def train(self, mode: bool = True) -> "UTOPIA":
        self.training = mode
        self.student.train(mode)
        return self

    def forward(self, samples: Sequence[Sample], mode: str = "loss") -> dict[str, Tensor]:
        """The weighted losses of one step. Their names depend on the config and the step, never on the pictures."""
        losses = self._source_losses([sample.source for sample in samples], samples[0].adapting)
        if samples[0].target:
            losses |= self._target_losses([frame for sample in samples for frame in sample.target])
        return losses

    def _source_losses(self, pairs: Sequence[tuple[Frame, Frame]], adapting: bool) -> dict[str, Tensor]:
        """Each pair fills ``places`` in the batch: the views of the key frame, then one of the nearby frame."""
        frames = [frame for pair in pairs for frame in pair]
        pastes = self.source_pastes if adapting or self.paste_in_burn_in else 0
        views, objects, _ = _with_copies(frames, self.label(frames), pastes)
        places = len(views) // len(pairs)
        features = self.student(_images(views))
        step = self.student.detector_step(features, objects)
        losses = {f"loss_{name}": value for name, value in step.losses.items()}
        if adapting and self.weights.agreement:
            terms = [
                agreement_loss((step.detected(key), step.detected(key + 1)), (views[key], views[key + 1]))
                for key in range(0, len(views), places)
            ]
            losses["loss_agreement"] = self.weights.agreement * torch.stack(terms).mean()
        return losses | self._one_to_many_losses(features, step, objects, places, adapting)

    def _one_to_many_losses(
        self, features: Features, step: DetectorStep, objects: Sequence[Objects], places: int, adapting: bool
    ) -> dict[str, Tensor]:
        boxes, ids = [], []
        for image, (proposals, labels) in enumerate(zip(step.proposals(), objects, strict=True)):
            sampled = sample_proposals(self.student.track_head, proposals, labels)
            # Key views give positives; the nearby frame gives background too.
            boxes.append(sampled.priors if (image + 1) % places == 0 else sampled.pos_priors)
            known = labels.ids[sampled.pos_assigned_gt_inds]
            ids.append(functional.pad(known, (0, len(boxes[-1]) - len(known)), value=-1))
        embeddings = self.student.embed(features, boxes)
        terms, identities, belongs = [], [], []
        for nearby in range(places - 1, len(boxes), places):
            keys = slice(nearby + 1 - places, nearby)
            key_embeddings, key_ids = torch.cat(embeddings[keys]), torch.cat(ids[keys])
            same = (key_ids[:, None] == ids[nearby]) & (key_ids[:, None] >= 0)
            terms.append(multi_positive_loss(key_embeddings @ embeddings[nearby].T, same, ~same))
            present = key_ids[key_ids >= 0].unique()[:, None]
            identities.append((present == key_ids).float() @ key_embeddings)
            belongs.append(present == ids[nearby])
        losses = {"loss_multi_positive": self.weights.multi_positive * torch.stack(terms).mean()}
        if adapting and self.weights.plan:
            losses["loss_plan"] = self.weights.plan * plan_loss(
                self.transport, identities, embeddings[places - 1 :: places], belongs
            )
        return losses

    @torch.no_grad()
    def label(self, frames: Sequence[Frame]) -> list[Objects]:
        """Each frame's objects, in its own pixels: its labels if it has them, else the teacher's."""
        if frames[0].objects is not None:
            return [frame.objects for frame in frames if frame.objects]
        views = [view for frame in frames for view in frame.teacher_views]
        found = self.teacher.detect(self.teacher(_images(views)))
        return [self.labeller(found[first : first + 2], views[first : first + 2]) for first in range(0, len(views), 2)]

    def _target_losses(self, frames: Sequence[Frame]) -> dict[str, Tensor]:
        """``frames`` alternates a frame and its successor."""
        views = [frame.views[0] for frame in frames]
        losses = {}
        if self.weights.target_detection or self.weights.target_association:
            views, objects, donors = _with_copies(frames, self.label(frames), self.target_pastes)
            labels = sum(len(each.boxes) - len(copies) for each, copies in zip(objects, donors, strict=True))
            losses["target_objects"] = torch.tensor(labels / len(objects))
        features = self.student(_images(views))
        if self.weights.target_entropy:
            losses["loss_target_entropy"] = self.weights.target_entropy * self.student.heads.score_entropy(features)
        if self.weights.target_detection:
            for name, value in self.student.detector_step(features, objects).losses.items():
                losses[f"loss_target_{name}"] = self.weights.target_detection * value
        if self.weights.target_association:
            association = self._one_to_one_loss(features, views, objects, donors)
            losses["loss_target_association"] = self.weights.target_association * association
        return losses

    def _one_to_one_loss(
        self, features: Features, views: Sequence[View], objects: Sequence[Objects], donors: Sequence[Tensor]
    ) -> Tensor:
        embeddings, boxes, classes, terms, copy_terms = [], [], [], [], []
        embedded = self.student.embed(features, [each.boxes for each in objects])
        for view, each, copied, vectors in zip(views, objects, donors, embedded, strict=True):
            count = len(vectors) - len(copied)
            embeddings.append(vectors[:count])
            boxes.append(view.to_frame(each.boxes[:count]))
            classes.append(each.classes[:count])
            # A copy is its donor on another background.
            same = copied[:, None] == torch.arange(count, device=copied.device)
            copy_terms.append(multi_positive_loss(vectors[count:] @ vectors[:count].T, same, ~same))
        for first in range(0, len(views), 2):
            before, after = embeddings[first : first + 2]
            plan, paired = self.transport.one_to_one(before, after)
            # Between neighbouring frames, one object overlaps itself and keeps its class.
            paired &= box_iou(*boxes[first : first + 2]) > 0
            paired &= classes[first][:, None] == classes[first + 1]
            terms.append(one_to_one_loss(before @ after.T, plan, paired, self.negatives))
        return torch.stack(terms).mean() + torch.stack(copy_terms).mean()
