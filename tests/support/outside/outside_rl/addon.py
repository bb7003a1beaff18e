from outside_rl import FrozenSettings
from rlplug import hookimpl


@hookimpl
def gradient_handler(run):
    frozen = run.settings_of(FrozenSettings).loss

    def drop(loss, weights):
        for weight in weights if loss == frozen else ():
            weight.grad.zero_()

    return drop
