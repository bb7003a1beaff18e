"""What both add-ons ask of a run."""

from rlplug import UsageError, kit


def require_fit(name: str, agent: kit.Agent, run: kit.Run) -> kit.OffPolicyAgent:
    if not isinstance(agent, kit.OffPolicyAgent):
        raise UsageError(f"{name} needs an off-policy algorithm with a critic, such as sac or dqn.")
    if run.trains and not run.demos:
        raise UsageError(f"{name} needs demonstrations: --demos PATH.")
    return agent


def has_actor(run: kit.Run) -> bool:
    return "actor" in run.learner.networks
