"""Every key of Horizon's files, with its default of April 2020."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import attrs

from rlplug import UsageError, setting
from rlplug_horizon.parse import Section

Activation = Literal["relu", "tanh", "elu", "gelu", "silu", "leaky_relu", "sigmoid", "linear"]
OptimizerName = Literal["ADAM", "SGD", "ADAGRAD"]
ModelType = Literal[
    "pytorch_discrete_dqn",
    "discrete",
    "pytorch_parametric_dqn",
    "parametric",
    "continuous",
    "soft_actor_critic",
    "td3",
]

# The upper bounds are those of the settings that these keys become.
WIDTHS = (1, 16_384)
BATCH_SIZES = (1, 2**20)
ACCUMULATED_BATCHES = (1, 4096)


def _bounded(default: Any = attrs.NOTHING, **bounds: Any) -> Any:
    return setting(default, "", **bounds)


def _require_length(key: str, items: tuple[Any, ...], length: int) -> None:
    if len(items) != length:
        raise UsageError(f"{key} needs one entry for each layer: {length}, not {len(items)}.")


def _require_width(key: str, width: int) -> None:
    if not WIDTHS[0] <= width <= WIDTHS[1]:
        raise UsageError(f"{key} must be from {WIDTHS[0]} to {WIDTHS[1]:,}, not {width}.")


@attrs.frozen(kw_only=True)
class Rl(Section):
    old_names: ClassVar[Mapping[str, str]] = {"reward_discount_factor": "gamma"}

    gamma: float = _bounded(0.9, within=(0, 1))
    target_update_rate: float = _bounded(0.001, within=(0, 1), above=0)
    # Horizon's defaults for these two exclude each other, so each follows from the other.
    epsilon: float | None = _bounded(None, within=(0, 1))
    softmax_policy: bool | None = None
    temperature: float = _bounded(0.01, above=0)
    maxq_learning: bool = True
    reward_burnin: int = _bounded(1, least=0)
    reward_boost: dict[str, float] | None = None
    q_network_loss: Literal["mse", "huber"] = "mse"
    multi_steps: int | None = _bounded(None, within=(1, 1_000))
    # No effect on a Gym run:
    use_seq_num_diff_as_time_diff: bool = False
    time_diff_unit_length: float = 1.0
    set_missing_value_to_zero: bool = False
    tensorboard_logging_freq: int = 0
    predictor_atol_check: float = 0.0
    predictor_rtol_check: float = 5e-5
    ratio_different_predictions_tolerance: float = 0.0

    def __attrs_post_init__(self) -> None:
        if self.multi_steps and self.use_seq_num_diff_as_time_diff:
            raise UsageError("multi_steps and use_seq_num_diff_as_time_diff exclude each other.")


@attrs.frozen(kw_only=True, slots=False)
class Optimizer(Section):
    optimizer: OptimizerName = "ADAM"
    learning_rate: float = _bounded(0.001, above=0)
    l2_decay: float = _bounded(0.01, least=0)


@attrs.frozen(kw_only=True)
class AlphaOptimizer(Optimizer):
    l2_decay: float = _bounded(0.0, least=0)


@attrs.frozen(kw_only=True)
class HiddenLayers(Section):
    """A network of TD3 or SAC."""

    layers: tuple[int, ...] = _bounded((256, 128), within=WIDTHS)
    activations: tuple[Activation, ...] = ("relu", "relu")
    use_layer_norm: bool = False

    def __attrs_post_init__(self) -> None:
        _require_length("activations", self.activations, len(self.layers))

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.layers


@attrs.frozen(kw_only=True, slots=False)
class AllLayers(Section):
    """A network whose first and last widths stand for its input and its output."""

    last_activation: ClassVar[Activation | None] = "linear"
    fewest_layers: ClassVar[int] = 2

    layers: tuple[int, ...] = (-1, 256, 128, -1)
    activations: tuple[Activation, ...] = ("relu", "relu", "linear")

    def __attrs_post_init__(self) -> None:
        if len(self.layers) < self.fewest_layers:
            raise UsageError(f"layers needs at least {self.fewest_layers} entries.")
        for index in range(1, len(self.layers) - 1):
            _require_width(f"layers[{index}]", self.layers[index])
        _require_length("activations", self.activations, len(self.layers) - 1)
        if self.last_activation not in (None, last := self.activations[-1]):
            raise UsageError(f"activations must end in {self.last_activation}, not {last}.")

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.layers[1:-1]


@attrs.frozen(kw_only=True)
class Cnn(Section):
    conv_dims: tuple[int, ...]
    conv_height_kernels: tuple[int, ...] = _bounded(least=1)
    conv_width_kernels: tuple[int, ...] = _bounded(least=1)
    pool_kernels_strides: tuple[int, ...] = _bounded(least=1)
    pool_types: tuple[Literal["max"], ...]
    # The environment decides these, and conv_dims[0]:
    num_input_channels: int | None = None
    input_height: int | None = None
    input_width: int | None = None

    def __attrs_post_init__(self) -> None:
        if (stages := len(self.conv_dims) - 1) < 1:
            raise UsageError("conv_dims needs at least 2 entries.")
        for index in range(1, stages + 1):
            _require_width(f"conv_dims[{index}]", self.conv_dims[index])
        _require_length("conv_height_kernels", self.conv_height_kernels, stages)
        _require_length("conv_width_kernels", self.conv_width_kernels, stages)
        _require_length("pool_kernels_strides", self.pool_kernels_strides, stages)
        _require_length("pool_types", self.pool_types, stages)


@attrs.frozen(kw_only=True)
class Factorization(Section):
    state: AllLayers
    action: AllLayers

    def __attrs_post_init__(self) -> None:
        _require_width("state.layers[-1]", width := self.state.layers[-1])
        if self.action.layers[-1] != width:
            raise UsageError(f"action.layers must end in {width}, as state.layers does.")
        if len({*self.state.activations[:-1], *self.action.activations[:-1]}) > 1:
            raise UsageError("action.activations and state.activations must share one activation.")


@attrs.frozen(kw_only=True)
class Training(AllLayers, Optimizer):
    old_names: ClassVar[Mapping[str, str]] = {
        "learning_rate_decay": "lr_decay",
        "gamma": "lr_decay",  # not the discount
    }

    minibatch_size: int = _bounded(4096, within=BATCH_SIZES)
    minibatches_per_step: int = _bounded(1, within=ACCUMULATED_BATCHES)
    dropout_ratio: float = _bounded(0.0, within=(0, 0.99))
    use_batch_norm: bool = False
    use_noisy_linear_layers: bool = False
    weight_init_min_std: float = _bounded(0.0, least=0)
    clip_grad_norm: float | None = _bounded(None, above=0)
    warm_start_model_path: str | None = None
    do_not_warm_start_optimizer: bool = False
    cnn_parameters: Cnn | None = None
    factorization_parameters: Factorization | None = None
    # Only Caffe2's SGD read these:
    lr_policy: str = "fixed"
    lr_decay: float = 0.999


@attrs.frozen(kw_only=True)
class Rainbow(Section):
    double_q_learning: bool = True
    dueling_architecture: bool = True
    bcq: bool = False
    bcq_drop_threshold: float = _bounded(0.1, within=(0, 1))
    categorical: bool = False
    quantile: bool = False
    num_atoms: int = _bounded(51, within=(2, 1_000))
    qmin: float = -100.0
    qmax: float = 200.0
    c51_l2_decay: float = _bounded(0.0, least=0)

    def __attrs_post_init__(self) -> None:
        if self.qmin >= self.qmax:
            raise UsageError(f"qmin ({self.qmin:g}) must be below qmax ({self.qmax:g}).")


@attrs.frozen(kw_only=True)
class Evaluation(Section):
    calc_cpe_in_training: bool = True


@attrs.frozen(kw_only=True)
class SharedTraining(Section):
    minibatch_size: int = _bounded(2048, within=(2, BATCH_SIZES[1]))  # batch norm needs two rows
    minibatches_per_step: int = _bounded(1, within=ACCUMULATED_BATCHES)
    final_layer_init: float = _bounded(0.003, above=0)
    optimizer: OptimizerName = "ADAM"
    warm_start_model_path: str | None = None


@attrs.frozen(kw_only=True)
class DdpgNetwork(AllLayers):
    learning_rate: float = _bounded(0.001, above=0)
    l2_decay: float = _bounded(0.01, least=0)


@attrs.frozen(kw_only=True)
class DdpgActor(DdpgNetwork):
    last_activation: ClassVar[Activation | None] = "tanh"

    activations: tuple[Activation, ...] = ("relu", "relu", "tanh")


@attrs.frozen(kw_only=True)
class DdpgCritic(DdpgNetwork):
    last_activation: ClassVar[Activation | None] = None  # its output is linear, whatever is named
    fewest_layers: ClassVar[int] = 3  # the action joins after the first hidden layer


@attrs.frozen(kw_only=True)
class Td3Training(Section):
    minibatch_size: int = _bounded(64, within=BATCH_SIZES)
    minibatches_per_step: int = _bounded(1, within=ACCUMULATED_BATCHES)
    q_network_optimizer: Optimizer = Optimizer()
    actor_network_optimizer: Optimizer = Optimizer()
    use_2_q_functions: bool = True
    exploration_noise: float = _bounded(0.2, least=0)
    initial_exploration_ts: int = _bounded(1000, least=0)
    target_policy_smoothing: float = _bounded(0.2, least=0)
    noise_clip: float = _bounded(0.5, least=0)
    delayed_policy_update: int = _bounded(2, within=(1, 100))
    warm_start_model_path: str | None = None


def _by_shape(*, of_2020: Any, earlier: Any) -> Any:
    """A default that changed in 2020, when `sac_training` gained its own copy of `rl`."""
    return attrs.Factory(lambda self: of_2020 if self.rl else earlier, takes_self=True)


@attrs.frozen(kw_only=True)
class SacTraining(Section):
    rl: Rl | None = None
    minibatch_size: int = _bounded(1024, within=BATCH_SIZES)
    q_network_optimizer: Optimizer = Optimizer()
    value_network_optimizer: Optimizer = Optimizer()
    actor_network_optimizer: Optimizer = Optimizer()
    alpha_optimizer: AlphaOptimizer | None = _by_shape(of_2020=AlphaOptimizer(), earlier=None)
    use_2_q_functions: bool = _by_shape(of_2020=False, earlier=True)
    # None: if the file describes one.
    use_value_network: bool | None = _by_shape(of_2020=None, earlier=True)
    entropy_temperature: float = _bounded(0.1, above=0)
    target_entropy: float | None = _by_shape(of_2020=-1.0, earlier=None)
    logged_action_uniform_prior: bool = True
    warm_start_model_path: str | None = None


@attrs.frozen(kw_only=True)
class Imitator(Section):
    gbdt_trees: int = 100
    max_depth: int = 8


@attrs.frozen(kw_only=True)
class RunDetails(Section):
    old_names: ClassVar[Mapping[str, str]] = {
        name: f"{name}_ts" for name in ("train_every", "train_after", "test_every", "test_after")
    }

    num_episodes: int = _bounded(301, within=(1, 10**15))
    max_steps: int | None = _bounded(None, least=1)
    train_every_ts: int = _bounded(100, least=1)
    train_after_ts: int = _bounded(10, least=0)
    num_train_batches: int = _bounded(1, within=(1, 1_000_000))
    test_every_ts: int = _bounded(100, least=1)
    test_after_ts: int = _bounded(10, least=0)
    avg_over_num_episodes: int = _bounded(100, within=(1, 1_000_000))
    epsilon_decay: float | None = _bounded(None, within=(0, 1))
    minimum_epsilon: float | None = _bounded(None, within=(0, 1))
    solved_reward_threshold: float | None = None
    max_episodes_to_run_after_solved: int | None = _bounded(None, least=0)
    stop_training_after_solved: bool = False
    offline_train_epochs: int | None = _bounded(None, least=0)
    offline_num_batches_per_epoch: int | None = _bounded(None, least=1)
    render: bool = False
    # No effect:
    bcq_imitator_hyperparams: Imitator | None = None
    render_every: int = 10
    offline_score_bar: float | None = None


@attrs.frozen(kw_only=True)
class File(Section):
    """All but the actor and the critic, whose sections have two forms."""

    env: str
    model_type: ModelType
    max_replay_memory_size: int = _bounded(within=(1, 2**32))
    use_gpu: bool = False
    rl: Rl = Rl()
    run_details: RunDetails = RunDetails()
    training: Training = Training()
    rainbow: Rainbow = Rainbow(double_q_learning=False, dueling_architecture=False)
    evaluation: Evaluation | None = None
    shared_training: SharedTraining = SharedTraining()
    td3_training: Td3Training = Td3Training()
    sac_training: SacTraining = SacTraining()
    sac_value_training: HiddenLayers | None = None

    def __attrs_post_init__(self) -> None:
        if ":" in self.env:  # Gymnasium would import what stands before it
            raise UsageError(
                f"env must be a plain Gym id, not {self.env!r}. For others, use --env."
            )
        for name, value in attrs.asdict(self.sac_training.rl or self.rl).items():
            if value != getattr(self.rl, name):
                raise UsageError(f"sac_training.rl.{name} must agree with rl.{name}.")


@attrs.frozen(kw_only=True)
class DdpgFile(File):
    actor_training: DdpgActor = DdpgActor()
    critic_training: DdpgCritic = DdpgCritic()


@attrs.frozen(kw_only=True)
class HiddenLayersFile(File):
    old_names: ClassVar[Mapping[str, str]] = {
        "td3_q_training": "critic_training",
        "sac_q_training": "critic_training",
        "td3_actor_training": "actor_training",
        "sac_actor_training": "actor_training",
    }

    actor_training: HiddenLayers = HiddenLayers()
    critic_training: HiddenLayers = HiddenLayers()
