"""The timed workloads. rlplug and its peers get the same networks, batches and update counts."""

from dataclasses import dataclass

BOTH = ("stable_baselines3", "sbx")


@dataclass(frozen=True, kw_only=True)
class Workload:
    title: str
    algo: str
    env: str
    warmup: int  # untimed steps that cover start-up and just-in-time compilation
    steps: int  # timed; the peers, being slower, take a third of them
    settings: dict[str, object]
    peer_settings: dict[str, object]
    peers: tuple[str, ...] = BOTH


def actor_critic(algo: str, width: int, steps: int, **settings: object) -> Workload:
    return Workload(
        title=f"`{algo}`, Pendulum, {width}x{width}, batch {width}, an update a step",
        algo=algo,
        env="Pendulum-v1",
        warmup=400,
        steps=steps,
        settings={"hidden": [width, width], "batch_size": width, "warmup_steps": 100, **settings},
        peer_settings={"batch_size": width, "policy_kwargs": {"net_arch": [width, width]}},
    )


def value_based(algo: str, peers: tuple[str, ...], **policy: object) -> Workload:
    settings = {"hidden": [64, 64], "batch_size": 64, "warmup_steps": 100, "train_every": 4}
    return Workload(
        title=f"`{algo}`, CartPole, 64x64, batch 64, an update in 4 steps",
        algo=algo,
        env="CartPole-v1",
        warmup=1_000,
        steps=45_000,
        settings=settings | {"double": False, "n_step": 1, "loss": "huber"},
        peer_settings={"batch_size": 64, "policy_kwargs": {"net_arch": [64, 64], **policy}},
        peers=peers,
    )


def on_policy(algo: str, rollout: int, peers: tuple[str, ...], **peer: object) -> Workload:
    passes = f", {peer['n_epochs']} epochs, batch {peer['batch_size']}" if peer else ""
    return Workload(
        title=f"`{algo}`, CartPole, 64x64, 8 envs x {rollout} steps{passes}",
        algo=algo,
        env="CartPole-v1",
        warmup=5_120,
        steps=184_320,
        settings={"num_envs": 8, "rollout_steps": rollout, "epochs": peer.get("n_epochs", 1)}
        | {"activation": "tanh", "normalize_reward": False},
        peer_settings={"n_steps": rollout, "policy_kwargs": {"net_arch": [64, 64]}, **peer},
        peers=peers,
    )


WORKLOADS = {
    "sac-small": actor_critic("sac", 64, 9_000),
    "sac-wide": actor_critic("sac", 256, 3_000),
    "ppo": on_policy("ppo", 128, BOTH, n_epochs=4, batch_size=256),
    "a2c": on_policy("a2c", 5, ("stable_baselines3",)),
    "td3": actor_critic("td3", 64, 9_000),
    "ddpg": actor_critic("ddpg", 64, 9_000, n_step=1),
    "dqn": value_based("dqn", BOTH),
    "qrdqn": value_based("qrdqn", ("sb3_contrib",), n_quantiles=32),
}
