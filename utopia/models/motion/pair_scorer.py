"""Training form of the default tracker's networks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from utopia.tracking.learned.future import FUTURE_CUES
from utopia.tracking.learned.matching import LearnedAssociation
from utopia.tracking.learned.model import NETWORKS, OUTPUTS, Layers, MotionModel, box_corrections, perceptron


class Perceptron(nn.Module):
    """The layers of `perceptron`, over cues that are standardised for training."""

    mean: Tensor
    scale: Tensor
    begun: Tensor

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.linears: Any = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
        self.register_buffer("mean", torch.zeros(widths[0]))
        self.register_buffer("scale", torch.ones(widths[0]))
        self.register_buffer("begun", torch.tensor(False))

    def layers(self) -> Layers:
        """Weights and biases that take raw cues."""
        layers = [(linear.weight, linear.bias[:, None]) for linear in self.linears]
        weight = layers[0][0] / self.scale
        return [(weight, layers[0][1] - weight @ self.mean[:, None]), *layers[1:]]

    def forward(self, cues: Tensor) -> Tensor:
        """(P, inputs) to (P, outputs)."""
        return perceptron(self.layers(), cues.T, torch.clip).T

    def export(self) -> Layers:
        """The layers as NumPy arrays."""
        return [tuple(part.detach().cpu().numpy().copy() for part in layer) for layer in self.layers()]

    @torch.no_grad()
    def begin(self, cues: Tensor, layers: Layers) -> None:
        """Take the scale of the inputs from (P, inputs) cues, and start from `layers` if they have these widths."""
        self.mean.copy_(cues.mean(dim=0))
        self.scale.copy_(cues.std(dim=0, correction=0) + 0.05)
        self.begun.fill_(True)
        if [weight.shape for weight, _ in layers] != [weight.shape for weight, _ in self.layers()]:
            return
        for linear, (weight, bias) in zip(self.linears, layers, strict=True):
            linear.weight.copy_(torch.tensor(weight))
            linear.bias.copy_(torch.tensor(bias[:, 0]))
        first = self.linears[0]
        first.bias += first.weight @ self.mean
        first.weight *= self.scale


def matching_log_odds(log_odds: Tensor, tracks: Tensor, detections: Tensor, rounds: int = 3) -> Tensor:
    """Each pair's log odds of being in the matching, once its rivals have had their say.

    Belief propagation for one-to-one matching (Williams and Lau, 2014). Training through it teaches the
    network scores that suit the assignment that follows, with no need to see the rivals itself.

    Args:
        log_odds: (P,) of each pair alone.
        tracks, detections: (P,) indices from 0.
    """
    if not len(log_odds):
        return log_odds
    odds, places = log_odds.clamp(max=25).exp(), torch.arange(len(log_odds), device=log_odds.device)

    def resistance(claims: Tensor, owners: Tensor) -> Tensor:
        """1 plus the owner's other claims. Its strongest is summed apart, or float32 would lose the weak ones."""
        empty = claims.new_zeros(int(owners.max()) + 1)
        tied = claims == empty.scatter_reduce(0, owners, claims.detach(), "amax")[owners]
        strongest = places == empty.scatter_reduce(0, owners, (places * tied).to(empty.dtype), "amax")[owners]
        top, rest = (empty.index_add(0, owners, claims * part)[owners] for part in (strongest, ~strongest))
        return 1 + torch.where(strongest, rest, rest - claims + top)

    from_detections = torch.ones_like(odds)
    for _ in range(rounds):
        from_tracks = resistance(odds / from_detections, tracks)
        from_detections = resistance(odds / from_tracks, detections)
    return log_odds - (from_tracks * from_detections).log()


class MotionNetworks(BaseModel):
    """The `NETWORKS` of a `MotionModel`, to be trained.

    Args:
        widths: Of the hidden layers.
        start: The folder of a model to go on from, which then decides the widths.
    """

    def __init__(self, widths: Sequence[int] = (96, 48), start: str | None = None) -> None:
        super().__init__()
        self.start = None if start is None else MotionModel.resolve(start)
        self.networks: Any = nn.ModuleDict()
        for name, inputs in NETWORKS.items():
            hidden = widths if self.start is None else [len(bias) for _, bias in self.start.networks[name][:-1]]
            self.networks[name] = Perceptron([len(inputs), *hidden, len(OUTPUTS)])

    def export(self) -> MotionModel:
        """The weights as the tracker takes them. A network whose training has not begun gets the best stand-in."""
        trained = {name: network.export() for name, network in self.networks.items() if network.begun}
        networks = (self.start or MotionModel.overlap_only()).networks | trained
        if self.start is None and "offline" not in trained:
            (weight, bias), *later = networks["online"]
            networks["offline"] = [(np.pad(weight, ((0, 0), (0, len(FUTURE_CUES)))), bias), *later]
        return MotionModel(networks, self.start is None or self.start.finds_floor)

    def association(self) -> LearnedAssociation:
        """A way to track with the present weights."""
        return LearnedAssociation(self.export())

    def begin(self, network: str, cues: Tensor) -> None:
        """Get a network ready to learn from (P, inputs) cues like these, unless it already is."""
        if not self.networks[network].begun:
            self.networks[network].begin(cues.float(), self.export().networks[network])

    def forward(self, network: str, mode: str = "loss", **samples: Tensor) -> dict[str, Tensor]:  # type: ignore[override]
        """One network's losses on the fields of `PairSamples`."""
        outputs, same = self.networks[network](samples["cues"].float()), samples["same"].float()
        log_odds = matching_log_odds(outputs[:, 0], samples["tracks"], samples["detections"])
        pair_loss = F.binary_cross_entropy_with_logits(log_odds, same, reduction="sum") / same.sum().clamp(min=1)
        corrections = box_corrections(outputs[samples["matched"]].T, samples["residuals"].permute(1, 2, 0), torch.clip)
        errors = (corrections.T - samples["corrections"]).abs()
        return {"loss_pairs": pair_loss, "loss_boxes": errors.sum() / max(errors.numel(), 1)}
