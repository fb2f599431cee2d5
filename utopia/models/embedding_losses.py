"""Optimal Proposal Assignment: the losses that train the embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from utopia.models.transport import Transport, cosine_distance

# Finite, so that a row with nothing in it has a gradient of zero and not NaN.
LEFT_OUT = -1e9


def multi_positive_loss(similarity: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Eq. 5 and 17, ``log(1 + sum exp(negative - positive))``, averaged over the rows that have a positive.

    ``similarity`` (N, M) holds dot products; ``positive`` and ``negative`` (N, M) mark the pairs of each kind.
    """
    similarity = similarity.float()
    pull = (-similarity).masked_fill(~positive, LEFT_OUT).logsumexp(dim=1)
    push = similarity.masked_fill(~negative, LEFT_OUT).logsumexp(dim=1)
    return functional.softplus(pull + push).sum() / positive.any(dim=1).sum().clamp_min(1)


def plan_loss(
    transport: Transport, identities: Sequence[Tensor], samples: Sequence[Tensor], belongs: Sequence[Tensor]
) -> Tensor:
    """Eq. 16 and 18: the 1:M plan's squared error for each positive sample, averaged over the frame pairs.

    Each pair has one embedding for each identity (N, D), the samples of the other frame (M, D), and ``belongs``
    (N, M), true where a sample is a positive of an identity. Negatives carry no mass.
    """
    width = max(len(embeddings) for embeddings in samples)
    truth = pad_sequence([functional.pad(b.float(), (0, width - b.shape[1])) for b in belongs], batch_first=True)
    cost = cosine_distance(pad_sequence([*identities], batch_first=True), pad_sequence([*samples], batch_first=True))
    plan = transport(cost, truth.sum(dim=2), truth.sum(dim=1))
    return ((plan - truth).square().sum(dim=(1, 2)) / truth.sum(dim=(1, 2)).clamp_min(1)).mean()


def one_to_one_loss(similarity: Tensor, plan: Tensor, paired: Tensor, negatives: str) -> Tensor:
    """Eq. 5 on the pairs that a 1:1 plan found, in both directions. All three tensors are (N, M).

    ``negatives`` is "others" for every other object of the frame, or "least" for the paper's ``argmin`` of the plan.
    """
    losses = []
    for scores, mass, positive in ((similarity, plan, paired), (similarity.T, plan.T, paired.T)):
        negative = ~positive
        if negatives == "least" and mass.numel():
            negative &= mass == mass.amin(dim=1, keepdim=True)
        losses.append(multi_positive_loss(scores, positive, negative))
    return torch.stack(losses).mean()
