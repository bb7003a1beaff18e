"""The settings that all algorithms share. An algorithm's own class derives from one of these."""

import math
from typing import Any, ClassVar, Literal, Self

import attrs

from rlplug_core.errors import UsageError
from rlplug_core.settings import build, setting, with_default

Activation = Literal["relu", "tanh", "elu", "gelu", "silu", "leaky_relu", "sigmoid", "linear"]
Activations = Activation | tuple[Activation, ...]
ImageLayout = Literal["auto", "channels_first", "channels_last", "flat"]


@attrs.frozen(kw_only=True)
class NetworkSettings:
    """What each network may set for itself, as in `--set networks.critic.lr=1e-3`."""

    hidden: tuple[int, ...] = setting(
        (256, 256), "Widths of the hidden layers.", within=(1, 16_384)
    )
    activation: Activations = setting("relu", "Of the hidden layers, or a list with one for each.")
    layer_norm: bool = setting(False, "Normalise each hidden layer before its activation.")
    batch_norm: bool = setting(False, "Normalise each layer's input over the batch.")
    dropout: float = setting(0.0, "Share of hidden units dropped in updates.", within=(0, 0.99))
    noisy: bool = setting(False, "Give every linear layer learned noise, off in evaluation.")
    cnn: tuple[tuple[int, ...], ...] | None = setting(
        None,
        "Stages for images, each [channels, kernel, stride], then optionally the max-pool size "
        "and the kernel's width. None: chosen from the image size.",
    )
    init: Literal["uniform", "normal", "orthogonal"] = setting(
        "uniform", "First weights. uniform: torch's own. The others start biases at 0."
    )
    init_min_std: float = setting(0.0, "Floor on the deviation of normal first weights.", least=0)
    last_layer_init: float | None = setting(
        None, "Start the last layer uniform within this bound.", above=0
    )
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop", "adagrad"] = setting(
        "adam", "The optimiser."
    )
    lr: float = setting(3e-4, "Learning rate.", above=0)
    optimizer_eps: float = setting(1e-8, "Added to the optimiser's denominator.", above=0)
    weight_decay: float = setting(0.0, "L2 penalty (decoupled under adamw).", least=0)
    max_grad_norm: float | None = setting(None, "Clip each gradient to this L2 norm.", above=0)

    @cnn.validator
    def _check_stages(self, _: object, stages: tuple[tuple[int, ...], ...] | None) -> None:
        if any(len(stage) not in (3, 4, 5) or min(stage) < 1 for stage in stages or ()):
            raise UsageError("Each stage of cnn must be 3 to 5 positive numbers, as in [32,8,4].")


@attrs.frozen(kw_only=True)
class Settings(NetworkSettings):
    """Every `*_every` and `*_steps` counts transitions, summed over the environments."""

    default_steps: ClassVar[int] = 100_000

    networks: dict[str, dict[str, Any]] = setting(
        {}, "The settings above, for one network alone: networks.critic.lr=1e-3."
    )
    gamma: float = setting(0.99, "Discount for each step.", within=(0, 1))
    batch_size: int = setting(256, "Rows in each update.", within=(1, 2**20))
    accumulate: int = setting(1, "Batches whose gradients make one step.", within=(1, 4096))
    lr_final: float = setting(1.0, "Share of lr left at the end; it falls linearly.", within=(0, 1))
    schedule_steps: int | None = setting(None, "Where schedules end. None: the budget.", least=1)
    schedule_episodes: int | None = setting(None, "The same, for a budget in episodes.", least=1)
    num_envs: int = setting(1, "Environments stepped together.", within=(1, 65_536))
    workers: int = setting(0, "Processes that step the environments. 0: this one.", within=(0, 512))
    normalize_obs: bool = setting(True, "Standardise inputs by their running mean and deviation.")
    obs_clip: float = setting(10.0, "Bound on standardised inputs.", above=0)
    obs_log_scale: float | None = setting(
        None, "Feed sign(x) log(1 + |x| / this) for heavy-tailed inputs.", above=0
    )
    features: Literal["auto", "fit", "off"] | tuple[dict[str, Any], ...] = setting(
        "auto",
        "Scale each input by its type, fitted to --data or --demos. auto: if their format does.",
    )
    image_layout: ImageLayout = setting("auto", "Where images hold channels. flat: not images.")
    normalize_reward: bool = setting(False, "Divide rewards by the deviation of the return.")
    reward_scale: float = setting(1.0, "Factor on rewards, for learning only.", above=0)
    reward_clip: float | None = setting(None, "Bound on scaled rewards, for learning.", above=0)
    warm_start_optimizers: bool = setting(True, "Let --warm-start load the optimisers too.")
    eval_every: int | None = setting(
        None, "Evaluation interval. 0: never. None: 10 a run.", least=0
    )
    eval_after: int = setting(0, "Steps that pass before any evaluation.", least=0)
    eval_episodes: int = setting(20, "Episodes in each evaluation.", within=(1, 1_000_000))
    eval_max_steps: int | None = setting(
        None, "Cap on an evaluation episode. None: its time limit, or else 10,000.", least=1
    )
    render_from: int = setting(0, "Training episodes before --render shows any.", least=0)
    record_from: int = setting(0, "Training episodes before --record keeps any.", least=0)
    record_from_score: float | None = setting(None, "An evaluation score that it waits for too.")
    log_every: int | None = setting(None, "Interval between log rows. None: 100 a run.", least=1)
    checkpoint_every: int | None = setting(
        None, "Checkpoint interval. 0: only at the end. None: every 20 seconds.", least=0
    )
    threads: int | None = setting(None, "Torch threads. None: by network size.", within=(1, 1024))
    compile: Literal["auto", "on", "off"] = setting(
        "auto", "Run as native code. auto: if the budget is long enough to repay compiling."
    )

    def __attrs_post_init__(self) -> None:
        roles = [self.of(role) for role in self.networks]
        if self.rows_per_update == 1 and any(role.batch_norm for role in [self, *roles]):
            raise UsageError("batch_norm needs at least 2 rows in each update.")

    @property
    def rows_per_update(self) -> int:
        return self.batch_size

    def of(self, role: str) -> Self:
        """These settings as the network `role` sees them."""
        if not (own := self.networks.get(role)):
            return self
        checked = build(NetworkSettings, own, "network setting")
        return attrs.evolve(self, networks={}, **{name: getattr(checked, name) for name in own})

    def round_budget(self, steps: int) -> int:
        """The steps that a budget of `steps` really takes."""
        return steps + -steps % self.num_envs

    def updates_in(self, steps: int) -> float:
        """About how many updates `steps` transitions bring."""
        return steps


@attrs.frozen(kw_only=True)
class ReplaySettings(Settings):
    """For algorithms on `kit.ReplayLoop`."""

    buffer_size: int = setting(1_000_000, "Transitions kept for replay.", within=(1, 2**32))
    warmup_steps: int = setting(1_000, "Random steps before learning starts.", least=0)
    train_every: int = setting(1, "Interval between rounds of updates.", least=1)
    updates_per_train: int = setting(1, "Updates in each round.", within=(1, 1_000_000))
    tau: float = setting(0.005, "Share by which targets move at a time.", within=(0, 1), above=0)
    target_every: int = setting(0, "Interval between target moves. 0: each update.", least=0)
    n_step: int = setting(1, "Rewards summed before bootstrapping.", within=(1, 1_000))
    irregular_time: bool = setting(False, 'Discount each step by gamma ** info["time_diff"].')
    reward_burnin: int = setting(0, "First updates that fit the reward alone.", least=0)
    prioritized: bool = setting(False, "Sample rows in proportion to their last error.")
    priority_alpha: float = setting(0.6, "Exponent on priorities.", within=(0, 1))
    priority_beta: float = setting(0.4, "Bias correction at first; it rises to 1.", within=(0, 1))
    reservoir: bool = setting(False, "A full buffer keeps a uniform sample, not the newest rows.")
    ope: bool = setting(False, "With --data: log off-policy estimates at each evaluation.")
    ope_temperature: float | None = setting(
        None, "They score the softmax of Q over this. None: the greedy policy.", above=0
    )
    ope_metrics: tuple[str, ...] = setting((), "Logged metrics that they score beside the reward.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.reservoir and self.n_step > 1:
            raise UsageError("A reservoir keeps single steps, so it needs n_step=1.")

    def updates_in(self, steps: int) -> float:
        rounds = max(steps - self.warmup_steps, 0) / self.train_every
        return rounds * self.updates_per_train * self.accumulate


@attrs.frozen(kw_only=True)
class RolloutSettings(Settings):
    """For algorithms on `kit.RolloutLoop`."""

    default_steps: ClassVar[int] = 500_000

    hidden: tuple[int, ...] = with_default(Settings, "hidden", (64, 64))
    activation: Activations = with_default(Settings, "activation", "tanh")
    init: Literal["uniform", "normal", "orthogonal"] = with_default(Settings, "init", "orthogonal")
    optimizer_eps: float = with_default(Settings, "optimizer_eps", 1e-5)
    max_grad_norm: float | None = with_default(Settings, "max_grad_norm", 0.5)
    num_envs: int = with_default(Settings, "num_envs", 8)
    normalize_reward: bool = with_default(Settings, "normalize_reward", True)
    rollout_steps: int = setting(128, "Steps of each environment in a rollout.", within=(1, 2**20))
    epochs: int = setting(10, "Passes over each rollout.", within=(1, 1_000))
    loss: Literal["mse", "huber"] = setting("mse", "The critic's loss.")
    entropy_weight: float = setting(0.0, "Weight of the entropy bonus.", least=0)
    log_std: float = setting(0.0, "First log deviation of continuous actions.", within=(-20, 2))
    squash_mean: bool = setting(False, "Keep the mean of bounded actions within bounds, by tanh.")
    gae_lambda: float = setting(0.95, "Trace decay of the advantage estimate.", within=(0, 1))
    normalize_advantage: Literal["off", "standard", "robust"] = setting(
        "standard", "Scale each rollout's advantages. robust: by median deviation, then clipped."
    )
    robust_clip: float = setting(5.0, "That clip, in deviations.", above=0)

    @property
    def rows_per_update(self) -> int:
        """Minibatches must all have one shape, so a rollout is cut into equal ones."""
        size = self.num_envs * self.rollout_steps
        return math.ceil(size / math.ceil(size / self.batch_size))

    def round_budget(self, steps: int) -> int:
        return steps + -steps % (self.num_envs * self.rollout_steps)

    def updates_in(self, steps: int) -> float:
        return steps * self.epochs / self.rows_per_update
