from rlplug import hookimpl, kit


@hookimpl
def build_networks(spec, settings):
    return kit.actor_and_critic(spec, settings)


@hookimpl
def make_trainer(run):
    return kit.RolloutLoop(run, Reinforce(run))


class Reinforce(kit.ActorCritic):
    def __init__(self, run):
        super().__init__(run)
        self.learner = run.learner

    def update(self, batch):
        log_prob = self.policy.distribution(batch.seen).log_prob(batch.action)
        self.learner.descend("actor", -log_prob * batch.extra["advantage"], batch)
        return kit.Update()
