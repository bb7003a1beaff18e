import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rlplug import Settings, UsageError, kit
from rlplug.kit.networks import cnn
from tests.support.toys import assert_close, box


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def test_layers_stand_in_the_documented_order():
    settings = Settings(
        hidden=(4,), activation="tanh", batch_norm=True, layer_norm=True, dropout=0.1, noisy=True
    )
    hidden = [nn.BatchNorm1d, kit.NoisyLinear, nn.LayerNorm, nn.Tanh, nn.Dropout]
    assert [*map(type, kit.mlp(3, 2, settings))] == [*hidden, nn.BatchNorm1d, kit.NoisyLinear]


@pytest.mark.parametrize(
    ("activation", "floor", "deviation"),
    [("relu", 0.0, math.sqrt(2) / 10), ("tanh", 0.0, 0.1), ("relu", 0.5, 0.5)],
)
def test_normal_weights_scale_with_the_inputs(activation, floor, deviation):
    settings = Settings(
        hidden=(100,),
        activation=activation,
        init="normal",
        init_min_std=floor,
        last_layer_init=0.003,
    )
    first, *_, last = kit.mlp(100, 4, settings)
    assert first.weight.std().item() == pytest.approx(deviation, rel=0.05)
    assert not first.bias.any()
    assert 0.0025 < torch.cat([last.weight.flatten(), last.bias]).abs().max() <= 0.003


def test_noise_is_factorised_fresh_and_off_in_evaluation(monkeypatch):
    layer = kit.NoisyLinear(4, 1)
    layer.weight.data.fill_(1)
    layer.bias.data.fill_(0.5)
    inputs = torch.tensor([[1.0, 2, 0, 0]])
    assert layer(inputs) != layer(inputs)
    monkeypatch.setattr(torch, "randn", lambda *_, **__: torch.tensor([4.0, -9, 1, 1, 16]))
    # Sigma is 0.4 / sqrt(4); the signed roots are 2 and -3 across, and 4 down.
    assert_close(layer(inputs), [[3.5 + 0.2 * 4 * (2 * 1 - 3 * 2 + 1)]])
    assert_close(layer.eval()(inputs), [[3.5]])


@pytest.mark.parametrize("stages", [None, ((4, 3, 1, 2),), ((4, 2, 1, 1, 3), (5, 2, 2))])
@pytest.mark.parametrize("shape", [(4, 84, 84), (3, 36, 50), (1, 8, 35), (20, 7, 7)])
def test_convolutions_give_as_many_features_as_they_say(shape, stages):
    network, size = cnn(shape, Settings(cnn=stages))
    assert network(torch.zeros(2, *shape)).shape == (2, size)


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (box(3), {"cnn": ((4, 3, 1),)}, "there is no image"),
        (box(4, 4, 3, low=0, high=255, dtype=np.uint8), {"cnn": ((4, 5, 1),)}, "leave nothing"),
        (box(3), {"hidden": (4, 4), "activation": ("relu",)}, "activation has 1 entries"),
    ],
)
def test_settings_that_do_not_fit_are_refused(space, settings, message):
    with pytest.raises(UsageError, match=message):
        kit.Network(kit.Spec(space, spaces.Discrete(2)), Settings(**settings))
