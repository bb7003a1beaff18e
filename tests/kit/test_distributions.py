import math

import pytest
import torch

from rlplug import kit
from tests.support.toys import assert_close


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_masked_samples_follow_the_remaining_probabilities():
    logits = torch.tensor([1.0, 50, 3]).log().expand(4000, 3)
    distribution = kit.Categorical(logits, torch.tensor([True, False, True]))
    action, log_prob = distribution.sample()
    assert set(action.tolist()) == {0, 2}
    assert (action == 2).float().mean() == pytest.approx(0.75, abs=0.03)
    assert_close(log_prob.exp(), torch.where(action == 2, 0.75, 0.25))
    assert_close(distribution.entropy()[0], 0.25 * math.log(4) + 0.75 * math.log(4 / 3))
    assert distribution.mode().unique().tolist() == [2]


def test_a_lone_legal_action_is_certain_and_has_no_gradient():
    logits = torch.randn(1, 1000, requires_grad=True)
    distribution = kit.Categorical(logits, torch.arange(1000)[None] == 7)
    action, log_prob = distribution.sample()
    (log_prob + distribution.entropy()).sum().backward()
    assert (action.item(), log_prob.item(), distribution.entropy().item()) == (7, 0, 0)
    assert not logits.grad.any()


def test_independent_choices_multiply_their_probabilities():
    logits = torch.tensor([[1.0, 3, 1, 1, 2]]).log()
    distribution = kit.MultiCategorical(logits, (2, 3))
    assert distribution.mode().tolist() == [[1, 2]]
    assert_close(distribution.log_prob(torch.tensor([[0, 2]])).exp(), [0.25 * 0.5])
    parts = [torch.distributions.Categorical(logits=part) for part in logits.split([2, 3], 1)]
    assert_close(distribution.entropy(), sum(part.entropy() for part in parts))


def test_a_gaussian_and_its_squashing_agree_with_torch():
    parameters = torch.randn(5, 6).double() / 2
    ours = kit.Gaussian(parameters)
    theirs = torch.distributions.Normal(parameters[:, :3], parameters[:, 3:].exp())
    sample = ours.sample()
    assert_close(sample.log_prob, theirs.log_prob(sample.action).sum(1))
    assert_close(ours.log_prob(sample.action), sample.log_prob)
    assert_close(ours.entropy(), theirs.entropy().sum(1))
    squashed = torch.distributions.TransformedDistribution(
        theirs, torch.distributions.TanhTransform()
    )
    action, log_prob = kit.squash(sample)
    assert_close(log_prob, squashed.log_prob(action).sum(1))


def test_the_tanh_correction_does_not_saturate():
    sample = torch.tensor([[20.0]], requires_grad=True)
    log_prob = kit.Gaussian(torch.tensor([[20.0, 0]])).log_prob(sample)
    squashed = kit.squash(kit.Choice(sample, log_prob)).log_prob
    squashed.backward()
    assert squashed.item() == pytest.approx(37.69, abs=0.005)
    assert_close(sample.grad, [[2]])


def test_log_deviations_are_bounded():
    assert kit.Gaussian(torch.tensor([[0.0, 0, -99, 99]])).log_std.tolist() == [[-20, 2]]
