import numpy as np
import pytest
import torch

from rlplug.kit.returns import gae, multi_step, normalize_advantage
from tests.support.toys import assert_close


def test_a_window_is_discounted_by_the_steps_that_it_really_has():
    reward = torch.tensor([[1.0, 2, 4], [2, 4, 4], [2, 4, 4], [4, 4, 4]])
    terminated = torch.tensor([[0, 0, 0], [0, 0, 0], [0, 1, 1], [0, 0, 0]]).bool()
    present = torch.tensor([[1, 1, 1], [1, 1, 0], [1, 1, 0], [1, 0, 0]]).bool()
    total, discount = multi_step(reward, terminated, present, torch.full((4, 3), 0.5))
    assert_close(total, [3, 4, 4, 4])
    assert_close(discount, [0.125, 0.25, 0, 0.5])


@pytest.mark.parametrize(
    ("decay", "expected"), [(0.0, [1, 2, 4]), (0.5, [1.75, 3, 4]), (1.0, [3, 4, 4])]
)
def test_advantages_are_decayed_sums_of_one_step_errors(decay, expected):
    def column(*values):
        return np.float32(values)[:, None]

    reward, value, ahead = column(1, 2, 4), column(1, 2, 4), column(2, 4, 8)
    advantage = gae(reward, column(0.5, 0.5, 0.5), np.zeros((3, 1), bool), value, ahead, decay)
    assert_close(advantage[:, 0], expected)


def test_advantages_are_scaled_by_their_deviation_or_robustly():
    assert_close(normalize_advantage(np.array([1.0, 5]), "standard"), [-1, 1])
    robust = normalize_advantage(np.array([1.0, 2, 3, 4, 1000]), "robust")
    assert_close(robust, [-2 / 1.4826, -1 / 1.4826, 0, 1 / 1.4826, 5])


@pytest.mark.parametrize("method", ["standard", "robust"])
def test_equal_advantages_become_zero(method):
    assert_close(normalize_advantage(np.full(3, 7.0), method), [0, 0, 0])
