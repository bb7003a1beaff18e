import copy

import numpy as np
import pytest
import torch

import rlplug
from tests.support.toys import addon, assert_close, box, build, counter

KINDS = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": torch.optim.SGD,
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}


@pytest.mark.parametrize("kind", KINDS)
def test_steps_are_those_of_torchs_plain_optimiser_also_for_convolutions(kind):
    images, gradients = box(5, 5, 3, low=0, high=255, dtype=np.uint8), []
    images.seed(0)

    def keep(name, weights):
        gradients.append([weight.grad.clone() for weight in weights])

    env = counter("dqn", observation_space=images, observe=lambda step: images.sample())
    settings = {"optimizer": kind, "lr": 0.01, "weight_decay": 0.1, "optimizer_eps": 1e-3}
    spy = build("dqn", env, addon(gradient_handler=lambda: keep), **settings)
    weights = copy.deepcopy([*spy.agent.policy.parameters()])
    eps = {} if kind == "sgd" else {"eps": 1e-3}
    reference = KINDS[kind](weights, lr=0.01, weight_decay=0.1, **eps)
    spy.advance(11)
    for step in gradients:
        for weight, gradient in zip(weights, step, strict=True):
            weight.grad = gradient
        reference.step()
    assert len(gradients) == 3
    assert_close(spy.weights(), torch.cat([weight.flatten() for weight in weights]))


def test_each_network_may_have_its_own_settings():
    own = {"critic": {"lr": 0.5, "optimizer": "sgd", "hidden": [3]}}
    learner = build("ppo", networks=own, lr=0.25).run.learner
    found = {n: (type(o), o.param_groups[0]["lr"].item()) for n, o in learner.optimizers.items()}
    assert found == {"actor": (torch.optim.Adam, 0.25), "critic": (torch.optim.SGD, 0.5)}
    assert next(learner.networks["critic"].parameters()).shape == (3, 1)


@pytest.mark.parametrize(
    ("owners", "message"),
    [({"a": "actor"}, "critic.* has none"), ({"a": "actor", "b": "actor"}, "actor.* has a and b")],
)
def test_each_weight_needs_exactly_one_optimiser(owners, message):
    def build_optimizers(networks):
        return {name: torch.optim.SGD(networks[role].parameters()) for name, role in owners.items()}

    with pytest.raises(rlplug.UsageError, match=message):
        build("ppo", None, addon(build_optimizers=build_optimizers))
