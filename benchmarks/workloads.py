"""The timed workloads. rlplug and its peers get the same networks, batches and update counts."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Workload:
    title: str
    algo: str
    env: str
    steps: int  # timed, after `warmup` steps that cover start-up and just-in-time compilation
    warmup: int
    settings: dict[str, object]
    peer_algo: str
    peer_settings: dict[str, object]
    peers: tuple[str, ...] = ("stable_baselines3", "sbx")
    peer_envs: int = 1
    peer_policy: dict[str, object] = field(default_factory=dict)


def sac(width: int, steps: int) -> Workload:
    return Workload(
        f"SAC, Pendulum, {width}x{width}, batch {width}, one update a step",
        "sac",
        "Pendulum-v1",
        steps,
        warmup=500,
        settings={"hidden": [width, width], "batch_size": width, "warmup_steps": 100},
        peer_algo="SAC",
        peer_settings={"batch_size": width, "learning_starts": 100},
        peer_policy={"net_arch": [width, width]},
    )


WORKLOADS = {
    "sac-small": sac(64, 10_000),
    "sac-wide": sac(256, 3_000),
    "ppo": Workload(
        "PPO, CartPole, 8 envs x 128 steps, 4 epochs, batch 256, 64x64",
        "ppo",
        "CartPole-v1",
        steps=122_880,
        warmup=4_096,
        settings={"epochs": 4, "normalize_obs": False, "normalize_reward": False},
        peer_algo="PPO",
        peer_settings={"n_steps": 128, "n_epochs": 4, "batch_size": 256},
        peer_envs=8,
        peer_policy={"net_arch": [64, 64]},
    ),
}
