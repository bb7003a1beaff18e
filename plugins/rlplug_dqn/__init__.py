"""Deep Q-learning and its descendants. They are one algorithm, so all their options compose."""

from typing import ClassVar, Literal

import attrs

from rlplug import Algorithm, ReplaySettings, UsageError, presets_beside, setting, with_default

Values = Literal["scalar", "categorical", "quantile"]


@attrs.frozen(kw_only=True)
class Settings(ReplaySettings):
    default_steps: ClassVar[int] = 200_000

    hidden: tuple[int, ...] = with_default(ReplaySettings, "hidden", (128, 128))
    lr: float = with_default(ReplaySettings, "lr", 1e-3)
    max_grad_norm: float | None = with_default(ReplaySettings, "max_grad_norm", 10.0)
    batch_size: int = with_default(ReplaySettings, "batch_size", 128)
    train_every: int = with_default(ReplaySettings, "train_every", 4)
    tau: float = with_default(ReplaySettings, "tau", 0.02)
    n_step: int = with_default(ReplaySettings, "n_step", 3)
    double: bool = setting(True, "The online network picks the next action; the target prices it.")
    sarsa: bool = setting(False, "Bootstrap from the action really played next, not the best.")
    dueling: bool = setting(False, "Separate heads for the state's value and each advantage.")
    loss: Literal["mse", "huber"] = setting("mse", "The loss on scalar values.")
    values: Values = setting("scalar", "Learn each action's mean return, or its distribution.")
    atoms: int = setting(51, "Atoms or quantiles of a distribution.", within=(2, 1_000))
    v_min: float = setting(-10.0, "The lowest categorical atom, in scaled reward.")
    v_max: float = setting(10.0, "The highest categorical atom, in scaled reward.")
    exploration: Literal["epsilon", "softmax"] = setting("epsilon", "How actions are chosen.")
    temperature: float = setting(0.35, "Softmax acting samples from Q over this.", above=0)
    epsilon_start: float = setting(1.0, "The first share of random actions.", within=(0, 1))
    epsilon_final: float = setting(0.05, "The last share of random actions.", within=(0, 1))
    epsilon_fraction: float = setting(0.2, "Share of the run over which it falls.", within=(0, 1))
    epsilon_decay: float | None = setting(
        None, "A factor after each episode, in place of the linear fall.", within=(0, 1)
    )
    epsilon_solved: float | None = setting(
        None, "An evaluation score from which epsilon stays at epsilon_final."
    )
    reward_boost: dict[str, float] = setting(
        {}, "A bonus for learning, by action: reward_boost.1=0.5."
    )
    bcq_threshold: float | None = setting(
        None,
        "Allow only actions that an imitator finds at least this share as likely as its favourite.",
        within=(0, 1),
    )
    report_actions: bool = setting(False, "Log each action's share of the sampled rows.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.sarsa and self.reservoir:
            raise UsageError("sarsa needs each row's next step, which a reservoir does not keep.")
        if self.v_min >= self.v_max:
            raise UsageError(f"v_min ({self.v_min:g}) must be below v_max ({self.v_max:g}).")


@attrs.frozen(kw_only=True)
class C51Settings(Settings):
    values: Values = with_default(Settings, "values", "categorical")
    # So that the atoms cover the returns of an environment that we know nothing about.
    normalize_reward: bool = with_default(Settings, "normalize_reward", True)


@attrs.frozen(kw_only=True)
class QrDqnSettings(Settings):
    values: Values = with_default(Settings, "values", "quantile")
    atoms: int = with_default(Settings, "atoms", 32)


@attrs.frozen(kw_only=True)
class RainbowSettings(C51Settings):
    dueling: bool = with_default(Settings, "dueling", True)
    noisy: bool = with_default(Settings, "noisy", True)
    prioritized: bool = with_default(Settings, "prioritized", True)
    epsilon_start: float = with_default(Settings, "epsilon_start", 0.0)
    epsilon_final: float = with_default(Settings, "epsilon_final", 0.0)


@attrs.frozen(kw_only=True)
class BcqSettings(Settings):
    bcq_threshold: float | None = with_default(Settings, "bcq_threshold", 0.1)


@attrs.frozen(kw_only=True)
class ParametricSettings(Settings):
    hidden: tuple[int, ...] = with_default(Settings, "hidden", (64, 64))
    factorized: bool = setting(False, "Q is the dot product of a state and an action embedding.")
    embedding: int = setting(32, "The width of those embeddings.", within=(1, 16_384))
    action_hidden: tuple[int, ...] = setting(
        (64,), "Hidden widths of the action's embedding network.", within=(1, 16_384)
    )
    reward_network: bool = setting(False, "Also learn to predict the reward.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.dueling and self.factorized:
            raise UsageError("A parametric network is either dueling or factorized, not both.")


_PRESETS = presets_beside(__file__)


def _card(summary: str, settings: type[Settings], hooks: str = "agent") -> Algorithm:
    return Algorithm(
        summary=summary,
        hooks=f"rlplug_dqn.{hooks}",
        settings=settings,
        actions=("discrete",),
        candidates=settings is ParametricSettings,
        needs_data=settings is BcqSettings,
        presets=_PRESETS,
    )


dqn = _card("Deep Q-learning, by default double and 3-step.", Settings)
c51 = _card("Deep Q-learning of a categorical return distribution.", C51Settings)
qrdqn = _card("Deep Q-learning of the return's quantiles.", QrDqnSettings)
rainbow = _card("C51 with dueling heads, noisy layers and prioritised replay.", RainbowSettings)
bcq = _card(
    "Deep Q-learning for logged data: it picks only actions that the logs favour.", BcqSettings
)
parametric_dqn = _card(
    "Deep Q-learning over a varying list of actions, each a feature vector.",
    ParametricSettings,
    "parametric",
)
