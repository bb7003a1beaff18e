"""The cards of a package that knows only rlplug's public names."""

import attrs

import rlplug


@attrs.frozen(kw_only=True)
class CoinOptions:
    prize: float = rlplug.setting(1.0, "What a right call pays.", above=0)


@attrs.frozen(kw_only=True)
class FrozenSettings:
    loss: str = rlplug.setting("actor", "The loss whose gradients are dropped.")


reinforce = rlplug.Algorithm(
    summary="The plain policy gradient.",
    hooks="outside_rl.algorithm",
    settings=rlplug.RolloutSettings,
    presets=(rlplug.Preset(env="coins:call", steps=512, settings={"lr": 0.03}),),
)
coins = rlplug.Family(
    summary="Games with coins.",
    hooks="outside_rl.environment",
    environments={
        "call": rlplug.Environment(
            summary="Call a coin that has already landed.",
            options=CoinOptions,
            baselines={"peek": "Looks at the coin."},
        )
    },
)
frozen = rlplug.Addon(
    summary="Keeps one network as it began.",
    hooks="outside_rl.addon",
    settings=FrozenSettings,
    presets=(rlplug.Preset(env="*", settings={"gamma": 0.5}),),
)
