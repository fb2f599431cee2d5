import math
from dataclasses import replace

import numpy as np
import ot
import pytest
import torch
from mmengine.structures import InstanceData
from scipy.spatial.distance import cdist

from utopia.datasets.views import plain_view, warp
from utopia.models.agreement import AgreementLabeller, agreement_loss
from utopia.models.assigner import DoubtAssigner
from utopia.models.embedding_losses import multi_positive_loss, one_to_one_loss, plan_loss
from utopia.models.transport import Transport

PLAIN = plain_view(np.zeros((100, 100, 3), np.uint8))
MIRRORED = warp(PLAIN, np.array([[-1.0, 0, 100], [0, 1, 0]]), (100, 100))


def tensor(rows):
    return torch.tensor(rows, dtype=torch.float32)


def test_multi_positive_loss_by_hand():
    similarity = tensor([[2, 1, 0, -1], [0, 3, 1, 1], [5, 5, 5, 5]])
    positive = torch.tensor([[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]).bool()
    first = math.log(1 + sum(math.exp(n - p) for p in (2, 1) for n in (0, -1)))
    second = math.log(1 + sum(math.exp(n - 3) for n in (0, 1, 1)))
    assert multi_positive_loss(similarity, positive, ~positive).item() == pytest.approx((first + second) / 2)


def test_multi_positive_loss_does_not_overflow():
    positive = torch.tensor([[True, False]])
    assert multi_positive_loss(tensor([[-500, 500]]), positive, ~positive).item() == pytest.approx(1000)


def test_plan_loss_matches_pot_and_gives_negatives_no_mass():
    rng = np.random.default_rng(0)
    owners = [np.array([0, 0, 1, -1, 2, -1]), np.array([1, 0, -1])]
    identities = [rng.normal(size=(each.max() + 1, 6)) for each in owners]
    samples = [rng.normal(size=(len(each), 6)) for each in owners]
    belongs = [np.arange(each.max() + 1)[:, None] == each for each in owners]
    expected = []
    for rows, columns, truth, owner in zip(identities, samples, belongs, owners, strict=True):
        truth = truth[:, owner >= 0].astype(float)
        plan = ot.sinkhorn(truth.sum(1), truth.sum(0), cdist(rows, columns[owner >= 0], "cosine"), 0.5)
        expected.append(((plan - truth) ** 2).sum() / truth.sum())
    loss = plan_loss(Transport(), *([*map(torch.tensor, each)] for each in (identities, samples, belongs)))
    assert loss.item() == pytest.approx(np.mean(expected), abs=1e-5)


@pytest.mark.parametrize(("negatives", "row_terms"), [("others", (1, 0)), ("least", (0,))])
def test_one_to_one_loss_by_hand(negatives, row_terms):
    similarity, plan = tensor([[3, 1, 0], [2, 0, 0]]), tensor([[0.6, 0.3, 0.1], [0.2, 0.4, 0.4]])
    paired = torch.tensor([[1, 0, 0], [0, 0, 0]]).bool()
    forwards, backwards = math.log(1 + sum(math.exp(n - 3) for n in row_terms)), math.log(1 + math.exp(2 - 3))
    assert one_to_one_loss(similarity, plan, paired, negatives).item() == pytest.approx((forwards + backwards) / 2)


def test_agreement_loss_by_hand_across_a_mirror():
    first, second = tensor([[10, 10, 30, 30]]).requires_grad_(), tensor([[60, 20, 80, 40]]).requires_grad_()
    loss = agreement_loss((first, second), (PLAIN, MIRRORED))
    # In the frame the second box is 20 20 40 40: they share 100 of a union of 700, in a hull of 900.
    assert loss.item() == pytest.approx(1 - (100 / 700 - 200 / 900))
    loss.backward()
    assert first.grad.abs().sum() > 0 and second.grad.abs().sum() > 0


def test_agreement_loss_leaves_out_what_the_other_view_does_not_show():
    shared, extra = [10, 10, 30, 30], [70, 70, 90, 90]
    pasted = replace(PLAIN, hidden=tensor([[65, 65, 100, 100]]))
    cropped = warp(PLAIN, np.eye(2, 3), (60, 60))
    boxes = tensor([shared, extra]), tensor([shared])
    assert agreement_loss(boxes, (PLAIN, PLAIN)) > 0.4
    assert agreement_loss(boxes, (PLAIN, pasted)) == agreement_loss(boxes, (PLAIN, cropped)) == 0


@pytest.mark.parametrize(("rows", "columns"), [(0, 0), (0, 2), (2, 0)])
def test_losses_are_zero_with_finite_gradients_when_a_side_is_empty(rows, columns):
    first, second = (tensor([[0, 0, 9, 9]]).repeat(count, 1).requires_grad_() for count in (rows, columns))
    nothing = torch.zeros(rows, columns, dtype=torch.bool)
    total = (
        agreement_loss((first, second), (PLAIN, PLAIN))
        + multi_positive_loss(first @ second.T, nothing, ~nothing)
        + one_to_one_loss(first @ second.T, nothing.float(), nothing, "least")
        + plan_loss(Transport(), [first], [second], [nothing])
    )
    total.backward()
    assert total == 0
    assert first.grad.isfinite().all() and second.grad.isfinite().all()


def test_labeller_confirms_only_confident_agreement_of_one_class():
    first = [[10, 10, 20, 30, 0.9, 0], [40, 10, 50, 30, 0.9, 0], [70, 10, 80, 30, 0.3, 0], [10, 60, 20, 80, 0.9, 1]]
    second = [[78, 10, 88, 30, 0.7, 0], [20, 10, 30, 30, 0.3, 0], [80, 60, 90, 80, 0.9, 0], [5, 85, 9, 95, 0.05, 0]]
    labels = AgreementLabeller(score_threshold=0.5)((tensor(first), tensor(second)), (PLAIN, MIRRORED))
    assert labels.boxes.tolist() == [[11, 10, 21, 30]]
    assert {tuple(box) for box in labels.doubtful.tolist()} == {(40, 10, 50, 30), (70, 10, 80, 30), (10, 60, 20, 80)}


def test_doubtful_boxes_excuse_background_but_never_cost_a_positive():
    priors = tensor([[0, 0, 10, 10], [4, 0, 14, 10], [6, 2, 8, 4], [52, 52, 55, 55], [90, 90, 99, 99]])
    labels = InstanceData(bboxes=tensor([[0, 0, 10, 10]]), labels=torch.tensor([0]))
    ignored = InstanceData(bboxes=tensor([[3, 0, 13, 10], [50, 50, 80, 80]]), is_region=torch.tensor([False, True]))
    result = DoubtAssigner(0.5, 0.5, match_low_quality=False).assign(InstanceData(priors=priors), labels, ignored)
    assert result.gt_inds.tolist() == [1, -1, 0, -1, 0]
