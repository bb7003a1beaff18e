"""Soft actor-critic (Haarnoja et al., 2018; Christodoulou, 2019 for discrete actions)."""

from typing import ClassVar, Literal

import attrs

from rlplug import Algorithm, ReplaySettings, presets_beside, setting


@attrs.frozen(kw_only=True)
class Settings(ReplaySettings):
    default_steps: ClassVar[int] = 100_000

    critics: int = setting(2, "Q networks.", within=(1, 2))
    critic_reduction: Literal["min", "mean"] = setting("min", "How two critics' values are joined.")
    loss: Literal["mse", "huber"] = setting("mse", "The critics' loss.")
    value_network: bool = setting(False, "Bootstrap from a state-value network's target.")
    value_entropy: bool = setting(True, "Count the entropy bonus into bootstrapped values.")
    log_prob_clip: float | None = setting(None, "Bound on log pi in that bonus.", above=0)
    alpha: float = setting(1.0, "The temperature, or where a learned one starts.", above=0)
    learn_alpha: bool = setting(True, "Tune the temperature towards target_entropy.")
    target_entropy: float | None = setting(
        None, "None: minus the action size, or for discrete actions 0.3 ln(legal actions)."
    )
    actor_every: int = setting(1, "Critic updates for each of actor and targets.", within=(1, 100))
    discrete_actor: Literal["cross_entropy", "kl"] = setting(
        "cross_entropy", "Fit softmax(Q / alpha) by cross-entropy, or by the textbook reverse KL."
    )
    mean_penalty: float = setting(0.0, "Weight on the squared mean before tanh.", least=0)
    std_penalty: float = setting(0.0, "Weight on the squared deviation.", least=0)
    sample_penalty: float = setting(0.0, "Weight on the squared sample before tanh.", least=0)


card = Algorithm(
    summary="Soft actor-critic: off-policy, with an entropy bonus.",
    hooks="rlplug_sac.agent",
    settings=Settings,
    actions=("discrete", "continuous"),
    presets=presets_beside(__file__),
)
