"""Each model type's algorithm and settings, all stated so that no default shows through."""

import statistics
from collections.abc import Mapping
from typing import Any

import attrs

from rlplug import UsageError
from rlplug_horizon.environments import boosts_by_index
from rlplug_horizon.schema import (
    AllLayers,
    Cnn,
    DdpgFile,
    DdpgNetwork,
    File,
    HiddenLayers,
    HiddenLayersFile,
    Optimizer,
)

Table = dict[str, Any]

_PLAIN_DETERMINISTIC: Table = {
    "actor_follows": "first",
    "action_penalty": 0.0,
    "saturation_penalty": 0.0,
    "noise_final": None,
}


@attrs.frozen(kw_only=True)
class Model:
    algo: str
    settings: Table
    warm_start: str | None
    sections: tuple[str, ...]  # those that it reads, beside the ones that every model does
    unapplied: dict[str, object]  # what it passes over, each with whether the file asks for it
    random_steps: int = 0
    offline: Table = attrs.field(factory=dict)  # settings for a run on logged data
    needs_data: dict[str, object] = attrs.field(factory=dict)  # the keys behind those


def model_of(file: DdpgFile | HiddenLayersFile) -> Model:
    if isinstance(file, DdpgFile):
        return _ddpg(file)
    if file.model_type == "td3":
        return _td3(file)
    if file.model_type == "soft_actor_critic":
        return _sac(file)
    return _parametric_dqn(file) if "parametric" in file.model_type else _discrete_dqn(file)


def _discrete_dqn(file: File) -> Model:
    model, boosts = _q_learning(file), file.rl.reward_boost
    own = {"reward_boost": boosts_by_index(file.env, boosts) if boosts else {}}
    unapplied = {"training.factorization_parameters": file.training.factorization_parameters}
    return attrs.evolve(model, settings=model.settings | own, unapplied=model.unapplied | unapplied)


def _parametric_dqn(file: File) -> Model:
    model, parts = _q_learning(file), file.training.factorization_parameters
    dueling = model.settings["dueling"]
    own: Table = {"reward_network": True, "factorized": bool(parts) and not dueling}
    if parts and not dueling:
        activations = (*parts.state.activations[:-1], *parts.action.activations[:-1], "relu")
        # The action's network takes its activation from the state's.
        state = {"hidden": parts.state.hidden, "activation": activations[0]}
        own |= _shared({"q": state, "reward": _layers(file.training)})
        own |= {"embedding": parts.state.layers[-1], "action_hidden": parts.action.hidden}
    unapplied = {
        "training.factorization_parameters (dueling wins)": parts and dueling,
        "rl.reward_boost": file.rl.reward_boost,
    }
    return attrs.evolve(
        model,
        algo="parametric-dqn",
        settings=model.settings | own,
        unapplied=model.unapplied | unapplied,
    )


def _q_learning(file: File) -> Model:
    training, rainbow = file.training, file.rainbow
    values = "quantile" if rainbow.quantile else "categorical" if rainbow.categorical else "scalar"
    scalar = values == "scalar"
    settings = {
        **_layers(training),
        **_optimizer(training),
        **_exploration(file),
        "weight_decay": training.l2_decay if scalar else rainbow.c51_l2_decay,
        "batch_size": training.minibatch_size,
        "accumulate": training.minibatches_per_step,
        "dropout": training.dropout_ratio,
        "batch_norm": training.use_batch_norm,
        "noisy": training.use_noisy_linear_layers,
        "init_min_std": training.weight_init_min_std,
        "max_grad_norm": training.clip_grad_norm,
        "warm_start_optimizers": not training.do_not_warm_start_optimizer,
        "cnn": training.cnn_parameters and _stages(training.cnn_parameters),
        "sarsa": not file.rl.maxq_learning,
        "double": rainbow.double_q_learning,
        "dueling": rainbow.dueling_architecture and scalar,
        "values": values,
        "atoms": rainbow.num_atoms,
        "v_min": rainbow.qmin,
        "v_max": rainbow.qmax,
    }
    wants_cpe = file.evaluation and file.evaluation.calc_cpe_in_training
    offline = {
        "bcq_threshold": rainbow.bcq_drop_threshold if rainbow.bcq else None,
        "ope": wants_cpe is not False,
        "ope_temperature": file.rl.temperature,
    }
    return Model(
        algo={"scalar": "dqn", "categorical": "c51", "quantile": "qrdqn"}[values],
        settings=settings,
        warm_start=training.warm_start_model_path,
        sections=("training", "rainbow", "evaluation"),
        unapplied={
            f"rainbow.dueling_architecture ({values} wins; --set dueling=true adds it)": (
                rainbow.dueling_architecture and not scalar
            ),
        },
        offline=offline,
        needs_data={"rainbow.bcq": rainbow.bcq, "evaluation.calc_cpe_in_training": wants_cpe},
    )


def _exploration(file: File) -> Table:
    rl, details = file.rl, file.run_details
    if rl.softmax_policy and rl.epsilon:
        raise UsageError("rl.softmax_policy excludes an rl.epsilon above 0. Set one of them to 0.")
    softmax = rl.epsilon == 0 if rl.softmax_policy is None else rl.softmax_policy
    return {
        "exploration": "softmax" if softmax else "epsilon",
        "temperature": rl.temperature,
        "epsilon_start": 0.1 if rl.epsilon is None else rl.epsilon,
        "epsilon_decay": 1.0 if details.epsilon_decay is None else details.epsilon_decay,
        "epsilon_final": details.minimum_epsilon or 0.0,
        "epsilon_solved": details.solved_reward_threshold,
    }


def _ddpg(file: DdpgFile) -> Model:
    def network(section: DdpgNetwork) -> Table:
        return _layers(section) | {"lr": section.learning_rate, "weight_decay": section.l2_decay}

    training, critic = file.shared_training, file.critic_training
    settings = {
        **_PLAIN_DETERMINISTIC,
        **_shared({"critic": network(critic), "actor": network(file.actor_training)}),
        "optimizer": training.optimizer.lower(),
        "batch_size": training.minibatch_size,
        "accumulate": training.minibatches_per_step,
        "init": "uniform",
        "last_layer_init": training.final_layer_init,
        "batch_norm": True,
        "action_layer": 1,
        "critics": 1,
        "actor_every": 1,
        "target_noise": 0.0,
        "noise": "ou",
        "noise_std": 0.2,
        "ou_theta": 0.15,
        "ou_dt": 1.0,
    }
    squashed = critic.activations[-1] != "linear"
    return Model(
        algo="ddpg",
        settings=settings,
        warm_start=training.warm_start_model_path,
        sections=("shared_training", "actor_training", "critic_training"),
        unapplied={
            **_only_for_q_learning(file),
            "the last of critic_training.activations (the output is linear)": squashed,
        },
    )


def _td3(file: HiddenLayersFile) -> Model:
    training = file.td3_training
    networks = {
        "critic": _network(file.critic_training, training.q_network_optimizer),
        "actor": _network(file.actor_training, training.actor_network_optimizer),
    }
    settings = {
        **_PLAIN_DETERMINISTIC,
        **_shared(networks),
        "batch_size": training.minibatch_size,
        "accumulate": training.minibatches_per_step,
        "action_layer": 0,
        "critics": 2 if training.use_2_q_functions else 1,
        "actor_every": training.delayed_policy_update,
        "target_noise": training.target_policy_smoothing,
        "target_noise_clip": training.noise_clip,
        "noise": "normal",
        "noise_std": training.exploration_noise,
    }
    return Model(
        algo="td3",
        settings=settings,
        warm_start=training.warm_start_model_path,
        sections=("td3_training", "actor_training", "critic_training"),
        unapplied=_only_for_q_learning(file),
        random_steps=training.initial_exploration_ts,
    )


def _sac(file: HiddenLayersFile) -> Model:
    training, value = file.sac_training, file.sac_value_training
    networks = {
        "critic": _network(file.critic_training, training.q_network_optimizer),
        "actor": _network(file.actor_training, training.actor_network_optimizer),
    }
    has_value = bool(value) if training.use_value_network is None else training.use_value_network
    if has_value:
        networks["value"] = _network(value or HiddenLayers(), training.value_network_optimizer)
    if alpha := training.alpha_optimizer:
        networks["temperature"] = {"optimizer": alpha.optimizer.lower(), "lr": alpha.learning_rate}
    settings = {
        **_shared(networks),
        "batch_size": training.minibatch_size,
        "critics": 2 if training.use_2_q_functions else 1,
        "critic_reduction": "min",
        "value_network": has_value,
        "value_entropy": not (has_value and training.logged_action_uniform_prior),
        "log_prob_clip": 20.0,
        "alpha": training.entropy_temperature,
        "learn_alpha": alpha is not None,
        "target_entropy": training.target_entropy,
        "actor_every": 1,
        "mean_penalty": 0.0,
        "std_penalty": 0.0,
        "sample_penalty": 0.0,
    }
    return Model(
        algo="sac",
        settings=settings,
        warm_start=training.warm_start_model_path,
        sections=("sac_training", "actor_training", "critic_training", "sac_value_training"),
        unapplied={
            **_only_for_q_learning(file),
            "sac_training.alpha_optimizer.l2_decay": alpha and alpha.l2_decay,
        },
    )


def _only_for_q_learning(file: File) -> dict[str, object]:
    return {"rl.reward_boost": file.rl.reward_boost, "rl.maxq_learning": not file.rl.maxq_learning}


def _shared(networks: Mapping[str, Table]) -> Table:
    """The commonest value of each setting (on a tie, the first), and by network only the others.

    So `--set lr=...` reaches every network that the file does not set apart.
    """
    shared = {
        name: statistics.mode(own[name] for own in networks.values() if name in own)
        for name in next(iter(networks.values()))
    }
    apart = {
        role: {name: value for name, value in own.items() if value != shared[name]}
        for role, own in networks.items()
    }
    return shared | {"networks": {role: own for role, own in apart.items() if own}}


def _network(section: HiddenLayers, optimizer: Optimizer) -> Table:
    return _layers(section) | _optimizer(optimizer) | {"layer_norm": section.use_layer_norm}


def _layers(section: AllLayers | HiddenLayers) -> Table:
    """One name stands for equal activations, so that `--set hidden=...` may change the depth."""
    activations = section.activations[: len(section.hidden)] or ("relu",)
    activation = activations[0] if len(set(activations)) == 1 else activations
    return {"hidden": section.hidden, "activation": activation}


def _optimizer(section: Optimizer) -> Table:
    return {
        "optimizer": section.optimizer.lower(),
        "lr": section.learning_rate,
        "weight_decay": section.l2_decay,
    }


def _stages(cnn: Cnn) -> list[list[int]]:
    sizes = cnn.conv_height_kernels, cnn.pool_kernels_strides, cnn.conv_width_kernels
    return [
        [channels, height, 1, pool, width]
        for channels, height, pool, width in zip(cnn.conv_dims[1:], *sizes, strict=True)
    ]
