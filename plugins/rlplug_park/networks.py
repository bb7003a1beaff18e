"""Actors and critics that use the same weights for every queue of a switch, or stage of a job."""

import attrs

from rlplug import RolloutSettings, Settings, UsageError, kit
from rlplug_park.spark_sim import network as spark
from rlplug_park.switch_scheduling import network as switch


def shared_weights(spec: kit.Spec, settings: Settings, run: kit.Run) -> kit.Networks | None:
    """None leaves the networks to the algorithm. A saved policy has only its spec to go by."""
    if not isinstance(settings, RolloutSettings):
        return None
    for module in (spark, switch):
        if module.fits(spec):
            actor, critic = settings.of("actor"), settings.of("critic")
            if actor.dropout or actor.noisy or actor.batch_norm or critic.batch_norm:
                raise UsageError(
                    "This environment's networks take no batch_norm, and its actor no dropout "
                    "or noisy."
                )
            if module is spark:  # it scales its own inputs, and so must get them raw
                raw = attrs.evolve(settings, normalize_obs=False, obs_log_scale=None)
                run.inputs = run.parts["inputs"] = type(run.inputs)(spec, raw).to(run.device)
            return {"actor": module.Actor(spec, actor), "critic": module.Critic(spec, critic)}
    return None
