"""Entropic optimal transport (Eq. 12 to 14), and the 1:1 plan between two frames."""

import math

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

# Stands for a mass of zero, whose logarithm would make every gradient NaN.
NO_MASS = 1e-30


def cosine_distance(rows: Tensor, columns: Tensor) -> Tensor:
    """Eq. 6: embeddings (..., N, D) and (..., M, D) to float32 costs (..., N, M) between 0 and 2."""
    with torch.autocast(rows.device.type, enabled=False):
        return 1 - functional.normalize(rows.float(), dim=-1) @ functional.normalize(columns.float(), dim=-1).mT


def sinkhorn(cost: Tensor, supply: Tensor, demand: Tensor, regulariser: Tensor | float, iterations: int) -> Tensor:
    """The plan (..., N, M) that moves ``supply`` (..., N) to ``demand`` (..., M), which have the same sum.

    Runs in the log domain and in float32. Rows and columns without mass get none, so a batch may be padded.
    """
    log_kernel = -cost.float() / regulariser
    if log_kernel.numel() == 0:
        return log_kernel
    log_supply = supply.float().clamp_min(NO_MASS).log().unsqueeze(-1)
    log_demand = demand.float().clamp_min(NO_MASS).log().unsqueeze(-2)
    row_scale, column_scale = log_supply, log_demand
    for _ in range(iterations):
        row_scale = log_supply - (log_kernel + column_scale).logsumexp(dim=-1, keepdim=True)
        column_scale = log_demand - (log_kernel + row_scale).logsumexp(dim=-2, keepdim=True)
    return (log_kernel + row_scale + column_scale).exp()


def mutual_best(affinity: Tensor) -> Tensor:
    """Mark in (N, M) the entries that are the largest of both their row and their column."""
    if affinity.numel() == 0:
        return affinity.bool()
    best_of_row = functional.one_hot(affinity.argmax(dim=1), affinity.shape[1])
    best_of_column = functional.one_hot(affinity.argmax(dim=0), affinity.shape[0]).T
    return (best_of_row & best_of_column).bool()


@MODELS.register_module()
class Transport(nn.Module):
    """Sinkhorn with a learnable regulariser.

    Args:
        regulariser: its first value. It is stored as a logarithm, so it stays positive.
        iterations: Sinkhorn iterations.
        max_distance: the cosine distance above which a 1:1 pair costs more than leaving both unmatched.
    """

    def __init__(self, regulariser: float = 0.5, iterations: int = 100, max_distance: float = 0.5) -> None:
        super().__init__()
        self.log_regulariser = nn.Parameter(torch.tensor(math.log(regulariser)))
        self.iterations = iterations
        self.max_distance = max_distance

    def forward(self, cost: Tensor, supply: Tensor, demand: Tensor) -> Tensor:
        return sinkhorn(cost, supply, demand, self.log_regulariser.exp(), self.iterations)

    @torch.no_grad()
    def one_to_one(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Pair the embeddings (N, D) and (M, D) of two frames. Returns the plan and the accepted pairs, both (N, M).

        A slack row and column take up objects that enter or leave. They hold most of the mass of a flat plan, so
        pairs are chosen among the real entries alone and then checked against the slack's price.
        """
        cost = cosine_distance(before, after)
        rows, columns = cost.shape
        with_slack = functional.pad(cost, (0, 1, 0, 1), value=self.max_distance)
        supply = functional.pad(cost.new_ones(rows), (0, 1), value=columns)
        demand = functional.pad(cost.new_ones(columns), (0, 1), value=rows)
        plan = self(with_slack, supply, demand)[:rows, :columns]
        return plan, mutual_best(plan) & (cost < self.max_distance)
