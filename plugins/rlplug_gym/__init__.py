"""Any Gymnasium environment, by its id."""

from typing import Any

import attrs

from rlplug import Environment, Family, presets_beside, setting


@attrs.frozen(kw_only=True)
class Options:
    max_episode_steps: int | None = setting(
        None, "A time limit in place of the registered one. -1: no limit.", least=-1
    )
    frame_stack: int = setting(1, "How many of the latest observations are shown.", within=(1, 256))
    wrappers: tuple[Any, ...] = setting(
        (),
        "Wrappers of gymnasium.wrappers or of the id's own module, innermost first. Each is a "
        'name, or a table with its arguments: {name="ResizeObservation",shape=[64,64]}.',
    )
    action_bounds: tuple[tuple[float, ...], ...] = setting(
        (), "A [low, high] for each continuous action, in place of the environment's own."
    )
    atari: bool = setting(False, "Atari's usual 84x84 grey frames, four steps to an action.")
    arguments: dict[str, Any] = setting({}, "Passed to the environment itself.", rest=True)


def module_of(id: str) -> str | None:
    return id.rpartition(":")[0] or None


card = Family(
    summary="Any Gymnasium environment.",
    hooks="rlplug_gym.make",
    others=Environment(
        summary="Any Gymnasium id, such as CartPole-v1, or my_module:MyEnv-v0 for your own.",
        options=Options,
    ),
    module_named_by=module_of,
    presets=presets_beside(__file__),
)
