"""Small add-ons, each written once, that work with every algorithm that they suit."""

import numpy as np
import pytest
import torch
from torch import nn

import rlplug
from rlplug import hookimpl, kit
from tests.support.toys import (
    ALGORITHMS,
    FROZEN,
    OFF_POLICY,
    VALUE_BASED,
    Formula,
    Spy,
    Swap,
    addon,
    assert_close,
    build,
    counter,
    train,
)


class Relabelled(kit.ReplayWrapper):
    def read(self, slots, rng):
        rows = self.inner.read(slots, rng)
        return rows | {"reward": 4 * rows["reward"], "is_demo": slots < 2}


class Relabel:
    @hookimpl(wrapper=True)
    def make_replay(self):
        return Relabelled((yield))


class RMSprop:
    @hookimpl
    def build_optimizers(self, networks):
        return {name: torch.optim.RMSprop(net.parameters(), 1e-3) for name, net in networks.items()}


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_wrapped_replay_relabels_rows_before_they_are_summed(algo):
    env = counter(algo, length=2)
    spy = build(algo, env, Relabel(), n_step=2, gamma=0.5, warmup_steps=9, batch_size=32)
    assert spy.advance(10).distinct("obs", "reward") == {(0, 6), (1, 4)}
    assert torch.equal(spy.column("is_demo"), spy.column("index") < 2)
    assert spy.loop.replay.column("reward", np.arange(2)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("algo", "loss"),
    [(algo, "critic") for algo in ALGORITHMS]
    + [(algo, "actor") for algo in ALGORITHMS if algo not in VALUE_BASED],
)
def test_a_loss_term_adds_its_gradient_to_the_named_loss(algo, loss):
    def step_with(slope):
        def loss_terms(run):
            weight = next(run.role("q" if algo in VALUE_BASED else loss).parameters())
            return {loss: lambda batch: slope * weight.flatten()[0].expand_as(batch.weight)}

        spy = build(algo, None, addon(loss_terms=loss_terms), optimizer="sgd", lr=0.01)
        while f"{loss}_loss" not in spy.run.metrics.means():
            spy.advance(1)
        return next(spy.run.role("q" if algo in VALUE_BASED else loss).parameters()).flatten()[0]

    assert_close(step_with(0) - step_with(3), 0.03)


def test_a_loss_term_of_the_wrong_shape_is_refused():
    term = addon(loss_terms=lambda: {"critic": lambda batch: batch.reward[:, None]})
    with pytest.raises(rlplug.UsageError, match="The critic loss needs one entry for each row"):
        build("dqn", None, term).advance(9)


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_an_addon_can_call_the_critics_loss_and_q_on_rows_of_its_own(algo):
    spy = build(algo, **FROZEN).advance(9)
    (batch,) = spy.batches
    torch.manual_seed(0)
    loss = spy.agent.critic_loss(batch)
    torch.manual_seed(0)
    assert spy.learn(batch)[1]["critic_loss"] == pytest.approx((loss * batch.weight).mean().item())
    assert spy.agent.q(batch.seen, spy.agent.policy(batch.seen)).shape == loss.shape == (8,)


@pytest.mark.parametrize(
    ("algo", "role", "outputs"),
    [("dqn", "q", 2), ("td3", "actor", 1), ("sac", "actor", 2), ("ppo", "actor", 2)],
)
def test_a_swapped_network_is_trained_saved_and_loaded(algo, role, outputs, tmp_path):
    def swap():
        return Swap(**{role: Formula(lambda weight, obs: (obs + 1) * weight, [0.1] * outputs)})

    trained = swap()
    result = train(algo, counter(algo), tmp_path / "run", trained)
    weight = trained.networks[role].weight
    assert (weight != 0.1).all()
    loaded = rlplug.load(result, addons=[swap()])
    assert_close(*loaded.module.parameters(), weight)


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize(
    ("inputs", "message"), [(1, r"must give shape \[3, .*, not \[3, 9\]"), (4, "rejects its input")]
)
def test_a_network_that_does_not_fit_is_refused_by_name(algo, inputs, message):
    role = "q" if algo in VALUE_BASED else "actor"
    misfit = Formula(lambda weight, obs, *_: obs @ weight, torch.zeros(inputs, 9))
    with pytest.raises(rlplug.UsageError, match=f"The network '{role}' {message}"):
        build(algo, None, Swap(**{role: misfit}))


def test_a_missing_network_is_refused_by_name():
    only_actor = addon(build_networks=lambda: {"actor": nn.Linear(1, 2)})
    with pytest.raises(rlplug.UsageError, match="needs a network 'critic'"):
        build("ppo", None, only_actor)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_swapped_optimisers_train_every_network(algo, tmp_path):
    spy = Spy()
    train(algo, counter(algo), tmp_path / "run", RMSprop(), spy, steps=16, lr=0.5)
    learner = spy.run.learner
    assert learner.optimizers.keys() == learner.networks.keys()
    for optimizer in learner.optimizers.values():
        assert type(optimizer) is torch.optim.RMSprop
        assert optimizer.param_groups[0]["lr"].item() == pytest.approx(1e-3)
        assert any(state["square_avg"].any() for state in optimizer.state.values())


def test_one_optimiser_for_all_networks_steps_each_for_its_own_loss_only():
    def build_optimizers(networks):
        return {"all": torch.optim.Adam(nn.ModuleDict(networks).parameters(), 1e-3, eps=1e-8)}

    separate = build("sac", optimizer_eps=1e-8).advance(12).weights()
    joint = build("sac", None, addon(build_optimizers=build_optimizers)).advance(12).weights()
    assert_close(joint, separate)


def test_a_term_for_a_loss_that_the_algorithm_lacks_is_refused():
    cloning = addon(loss_terms=lambda: {"actor": lambda batch: batch.reward})
    with pytest.raises(rlplug.UsageError, match=r"Unknown loss 'actor'.*critic"):
        build("dqn", None, cloning).advance(10)
    assert build("td3", None, cloning, actor_every=2).advance(12).run.clock.updates == 4
