import numpy as np
import ot
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from utopia.models.transport import Transport, cosine_distance, sinkhorn


def problem(seed, rows, columns):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 2, (rows, columns)), rng.dirichlet(np.ones(rows)) * 5, rng.dirichlet(np.ones(columns)) * 5


@pytest.mark.parametrize("regulariser", [0.5, 0.05])
def test_sinkhorn_matches_pot(regulariser):
    cost, supply, demand = problem(0, 7, 11)
    expected = ot.sinkhorn(supply, demand, cost, regulariser, method="sinkhorn_log", numItermax=5000, stopThr=1e-12)
    plan = sinkhorn(*map(torch.tensor, (cost, supply, demand)), regulariser, 500)
    np.testing.assert_allclose(plan, expected, atol=1e-4)


def test_a_padded_batch_gives_each_problem_its_own_plan():
    small, large = problem(1, 3, 4), problem(2, 6, 9)
    padded = np.pad(small[0], ((0, 3), (0, 5))), np.pad(small[1], (0, 3)), np.pad(small[2], (0, 5))
    plans = sinkhorn(*(torch.tensor(np.stack(parts)) for parts in zip(padded, large, strict=True)), 0.3, 200)
    np.testing.assert_allclose(plans[0], np.pad(ot.sinkhorn(*small[1:], small[0], 0.3), ((0, 3), (0, 5))), atol=1e-5)
    np.testing.assert_allclose(plans[1], ot.sinkhorn(*large[1:], large[0], 0.3), atol=1e-5)


def test_the_plan_tends_to_the_hungarian_solution():
    cost = problem(3, 8, 8)[0]
    hungarian = np.zeros((8, 8))
    hungarian[linear_sum_assignment(cost)] = 1
    errors = [
        np.abs(sinkhorn(torch.tensor(cost), torch.ones(8), torch.ones(8), regulariser, 2000).numpy() - hungarian).max()
        for regulariser in (0.5, 0.05, 0.003)
    ]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.01


def test_the_plan_stays_float32_under_autocast():
    rows, columns = torch.randn(2, 5, 16, generator=torch.Generator().manual_seed(0))
    expected = Transport()(cosine_distance(rows, columns), torch.ones(5), torch.ones(5))
    with torch.autocast("cpu", torch.bfloat16):
        plan = Transport()(cosine_distance(rows, columns), torch.ones(5), torch.ones(5))
    assert torch.equal(plan, expected)


@pytest.mark.parametrize("seed", range(3))
def test_one_to_one_finds_the_true_pairs_among_40_and_leaves_newcomers_out(seed):
    torch.manual_seed(seed)
    people = torch.randn(45, 512)
    before, after = torch.randperm(40), 3 + torch.randperm(42)  # three leave and five enter
    _, paired = Transport().one_to_one(*(people[who] + 0.5 * torch.randn(len(who), 512) for who in (before, after)))
    assert torch.equal(paired, before[:, None] == after)


@pytest.mark.parametrize(("before", "after"), [(0, 3), (3, 0), (0, 0)])
def test_one_to_one_with_an_empty_frame(before, after):
    plan, paired = Transport().one_to_one(torch.ones(before, 8), torch.ones(after, 8))
    assert plan.shape == paired.shape == (before, after)
