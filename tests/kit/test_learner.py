import attrs
import pytest
import torch
from torch import nn

from rlplug import Settings, UsageError, kit
from rlplug.kit.metrics import Metrics
from tests.support.toys import (
    ALGORITHMS,
    OFF_POLICY,
    Formula,
    addon,
    assert_close,
    batch_of,
    build,
    counter,
)


def learner_of(network, **settings):
    optimizers = {"net": torch.optim.SGD(network.parameters(), 1.0)}
    return kit.Learner({"net": network}, optimizers, Settings(**settings), Metrics("cpu"))


def step_down(slopes, *, handlers=(), weight=1, **settings):
    """The step that SGD takes on a loss with these gradients, one a row."""
    network = Formula(lambda weight: torch.tensor(slopes) @ weight, [0, 0])
    learner = learner_of(network, **settings)
    learner.handlers = handlers
    learner.descend("net", network(), batch_of([0] * len(slopes), weight=weight))
    return -network.weight


def test_rows_are_weighted_then_averaged():
    assert_close(step_down([[4.0, 0], [0, 4]], weight=[1, 0.5]), [2, 1])


@pytest.mark.parametrize(("bound", "step"), [(1.0, [0.6, 0.8]), (6.0, [3, 4])])
def test_gradients_are_clipped_by_their_joint_norm(bound, step):
    assert_close(step_down([[3.0, 4]], max_grad_norm=bound), step)


def test_handlers_come_before_clipping():
    def drop_first(name, weights):
        weights[0].grad[0] = 0

    assert_close(step_down([[3.0, 4]], handlers=[drop_first], max_grad_norm=1.0), [0, 1])


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_network_steps_through_handlers_and_clipping(algo):
    handled = set()

    def handle(name, weights):
        handled.add(name)
        for weight in weights:
            weight.grad.fill_(100)

    handler = addon(gradient_handler=lambda: handle)
    spy = build(algo, None, handler, optimizer="sgd", lr=1.0, max_grad_norm=0.25)
    before, networks = spy.weights(), spy.run.learner.networks
    while not spy.run.metrics.means().keys() & {"q", "entropy"}:
        spy.advance(1)
    sizes = [sum(map(torch.numel, network.parameters())) for network in networks.values()]
    norms = [step.norm().item() for step in (before - spy.weights()).split(sizes)]
    steps = [spy.run.clock.updates if role == "critic" else 1 for role in networks]
    assert norms == pytest.approx([0.25 * count for count in steps], rel=1e-4)
    assert handled == {"critic" if role == "q" else role for role in networks}


def test_a_loss_that_would_broadcast_is_refused():
    network = Formula(lambda weight: weight[:, None], [1, 2])
    with pytest.raises(UsageError, match=r"shape \[2\], but a part of it has shape \[2, 1\]"):
        learner_of(network).descend("net", network(), batch_of([0, 0]))


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_accumulated_halves_make_the_same_step_as_one_batch(algo):
    # Without noise in the update. An actor would see its critic step between the halves.
    quiet = {"td3": {"target_noise": 0.0}, "sac": {"value_network": True}}.get(algo, {})
    settings = {"optimizer": "sgd", "lr": 0.1, "max_grad_norm": 0.5, "noisy": False, **quiet}
    batch = build(algo, counter(algo, pay=float), **settings).advance(9).batches[0]

    def half(rows):
        fields = attrs.asdict(batch, recurse=False, filter=lambda _, v: torch.is_tensor(v))
        extra = {name: column[rows] for name, column in batch.extra.items()}
        return kit.Batch(**{name: column[rows] for name, column in fields.items()}, extra=extra)

    def after(*batches):
        spy = build(algo, accumulate=len(batches), **settings)
        before = spy.weights()
        for part in batches:
            assert torch.equal(spy.weights(), before)
            with spy.run.learner.learning(stepping=part is batches[-1]):
                getattr(spy.agent, "update_critic", spy.agent.update)(part)
        assert not torch.equal(spy.weights(), before)
        return spy.weights()

    assert_close(after(half(slice(4)), half(slice(4, 8))), after(batch))


@pytest.mark.parametrize("algo", ["dqn", "sac"])
def test_accumulating_takes_several_batches_for_each_step_and_target_move(algo):
    spy = build(algo, accumulate=3, tau=0.25, **({"actor_every": 1} if algo == "sac" else {}))
    (target, *_), network = spy.agent.target.parameters(), spy.run.learner.networks
    online = next((network.get("q") or network["critic"]).parameters())
    before = target.clone()
    spy.advance(9)
    assert (len(spy.batches), spy.run.clock.updates) == (3, 1)
    assert_close(target - before, 0.25 * (online - before), 1e-7)


def test_targets_follow_by_their_share_once():
    network = nn.Linear(1, 1, bias=False)
    network.weight.data.fill_(2)
    learner = learner_of(network)
    target = learner.target_of(network)
    network.weight.data.fill_(10)
    learner.target_share.fill_(0.25)
    learner.update_targets()
    learner.update_targets()
    assert (target.weight.item(), target.weight.requires_grad) == (4, False)


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_a_hard_update_copies_running_statistics(algo):
    agent = build(algo, batch_norm=True, dropout=0.2, tau=1.0).advance(10).agent
    if algo in ("ddpg", "td3"):
        pairs = [(agent.target_policy, agent.policy), (agent.target_critic, agent.critic)]
    else:
        pairs = [(agent.target, agent.critic if algo == "sac" else agent.policy)]
    for target, online in pairs:
        state = target.state_dict()
        assert all(state[name].any() for name in state if "running_mean" in name)
        torch.testing.assert_close(state, online.state_dict(), rtol=0, atol=0)
