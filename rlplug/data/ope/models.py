"""The reward and Q networks, fitted so that no episode is judged by a model that has seen it."""

from collections.abc import Callable

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from rlplug.data.ope.decisions import Decisions
from rlplug.data.ope.episodes import sum_back, surprise
from rlplug.data.ope.estimators import Predictions
from rlplug.envs.spaces import Array

_WIDTH, _LR = 64, 5e-3
_WINDOWS, _WINDOW = 32, 128  # a round's targets come from this many runs of this many rows
_BATCHES = 8  # in a round
_EPOCHS = 30  # on small logs, more would fit the noise
_FEWEST_ROUNDS, _USUAL_ROUNDS, _MOST_ROUNDS = 30, 200, 400
_LEVELLINGS = 10
_DISAGREEING = 0.2
_CHUNK = 8192


@attrs.frozen(eq=False)
class Fitted:
    predictions: Predictions
    q_mean: Array  # of each choice, over the rows that allow it
    q_std: Array


def cross_fit(
    decisions: Decisions,
    reward: Array,
    gamma: float,
    effort: float = 1.0,
    progress: Callable[[float], object] = lambda share: None,
) -> Fitted:
    """Each half of the episodes is predicted from the other. It draws on torch's generator."""
    episodes = decisions.episodes
    half = (torch.randperm(len(episodes)).numpy() % 2)[episodes.index]
    predicted = np.empty((4, len(reward)))
    moments = np.zeros((3, decisions.legal.shape[1]))
    for fold in np.unique(half):
        own, others = np.flatnonzero(half == fold), np.flatnonzero(half != fold)
        model = _Model(decisions, reward, gamma, others if len(others) else own)
        rounds = model.rounds_needed(effort)
        for done in range(rounds):
            model.learn(done, rounds)
            progress((fold + (done + 1) / rounds) / 2)
        for rows in _chunks(own):
            legal = decisions.legal[rows]
            table = model.table(rows, legal)
            predicted[:, rows] = model.predictions(rows, table)
            q = model.q_of_choices(rows, table)
            moments += [(legal * q**power).sum(0) for power in range(3)]
    mean, square = moments[1:] / np.maximum(moments[0], 1)
    predictions = Predictions(
        reward=predicted[0], policy_reward=predicted[1], q=predicted[2], v=predicted[3]
    )
    return Fitted(predictions, mean, np.sqrt((square - mean**2).clip(0)))


class _Network(nn.Module):
    """A reward and a Q for each choice, [rows, choices, 2]. An action's parts add up."""

    def __init__(self, decisions: Decisions) -> None:
        super().__init__()
        inputs, choices = decisions.states.shape[1], decisions.legal.shape[1]
        self.trunk = nn.Sequential(
            nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
        )
        self.head = nn.Linear(_WIDTH, 2 * (1 + choices))  # what all choices share, then each one
        for weights in self.head.parameters():
            nn.init.zeros_(weights)
        if decisions.candidates is not None:
            inputs = _WIDTH + decisions.candidates.shape[2]
            self.pair = nn.Sequential(nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 2))

    def forward(self, states: Tensor, candidates: Tensor | None, needed: Tensor) -> Tensor:
        hidden = self.trunk(states)
        outputs = self.head(hidden).view(len(states), -1, 2)
        table: Tensor = outputs[:, :1] + outputs[:, 1:]
        if candidates is None:
            return table
        rows, places = needed.nonzero(as_tuple=True)
        pairs = self.pair(torch.cat([hidden[rows], candidates[rows, places]], 1))
        return table.index_put((rows, places), pairs, accumulate=True)


class _Model:
    """Fitted Q evaluation on Retrace targets (Munos et al., 2016), from the rows of some episodes.

    Q is a level for each step plus the network's output. A round of regression carries values back
    only as far as the policy keeps agreeing with the logs, which would take as many rounds as the
    horizon is long. The levels are solved exactly instead, and the network learns the rest.
    """

    def __init__(self, decisions: Decisions, reward: Array, gamma: float, rows: Array) -> None:
        self._decisions, self._reward, self._rows = decisions, reward, rows
        episodes = decisions.episodes
        self._step, self._discount = episodes.step, gamma * ~episodes.ended
        self._horizon = episodes.horizon(gamma)
        self._returns = episodes.returns(reward, gamma)
        self._level = self._mean_by_step(self._returns[rows], np.ones(len(rows)))
        # What a return from each step can be. Unbounded, Q can feed on its own errors and diverge.
        steps_left = np.cumsum(gamma ** np.arange(episodes.longest))[::-1]
        least, most = reward[rows].min(), reward[rows].max()
        self._bounds = np.stack(
            [np.minimum(least, least * steps_left), np.maximum(most, most * steps_left)]
        )
        self._mean_reward = reward[rows].mean()
        self._reward_scale = reward[rows].std() or 1.0
        spread = (self._returns[rows] - self._level[self._step[rows]]).std()
        self._q_scale = max(spread, self._reward_scale)
        self._network = _Network(decisions)
        self._optimizer = torch.optim.Adam(self._network.parameters(), _LR, fused=True)

    def rounds_needed(self, effort: float) -> int:
        for_rows = min(_EPOCHS * len(self._rows) / (_WINDOWS * _WINDOW), _USUAL_ROUNDS)
        cuts = self._horizon * (1 - self._decisions.trace[self._rows].mean())
        return int(np.clip(effort * max(for_rows, 3 * cuts), _FEWEST_ROUNDS, effort * _MOST_ROUNDS))

    def learn(self, done: int, rounds: int) -> None:
        """One round. The first tenth fit the logged returns, which are a near start."""
        firsts = torch.randint(len(self._rows), (_WINDOWS, 1)).numpy()
        windows = self._rows[(firsts + np.arange(_WINDOW + 1)) % len(self._rows)]
        stage = done * _LEVELLINGS // rounds
        returns = self._retrace(windows) if stage else self._returns[windows]
        rows, returns = windows[:, :-1].ravel(), returns[:, :-1].ravel()
        goals = [
            (self._reward[rows] - self._mean_reward) / self._reward_scale,
            (returns - self._level[self._step[rows]]) / self._q_scale,
        ]
        targets = torch.from_numpy(np.stack(goals, 1)).float()
        say = torch.from_numpy(self._say(rows)).float()[:, None]
        self._optimizer.param_groups[0]["lr"] = _LR * (1 - done / rounds)
        for batch in torch.randperm(len(rows)).view(_BATCHES, -1).numpy():
            taken = self._decisions.taken[rows[batch]]
            with torch.enable_grad():
                outputs = self._forward(rows[batch], taken) * torch.from_numpy(taken)[..., None]
                self._optimizer.zero_grad()
                (say[batch] * (outputs.sum(1) - targets[batch]).square()).mean().backward()
            self._optimizer.step()
        if (done + 1) * _LEVELLINGS // rounds > stage:
            self._solve_levels()

    def table(self, rows: Array, needed: Array) -> Array:
        with torch.no_grad():
            table = self._forward(rows, needed).numpy()
        step = self._step[rows]
        low, high = ((self._bounds[:, step] - self._level[step]) / self._q_scale)[..., None]
        if len(self._decisions.choices) > 1:  # one part of a sum may offset another
            low, high = low - high, high - low
        table[..., 1] = table[..., 1].clip(low, high)
        return table

    def predictions(self, rows: Array, table: Array | None = None) -> Array:
        """[4, rows], in the order of the fields of `Predictions`."""
        taken, policy = self._decisions.taken[rows], self._decisions.policy[rows]
        table = self.table(rows, taken | (policy > 0)) if table is None else table
        reward, q = (np.stack([taken, policy], 1) @ table).T.astype(np.float64)
        level = self._level[self._step[rows]]
        return np.vstack(
            [self._mean_reward + self._reward_scale * reward, level + self._q_scale * q]
        )

    def q_of_choices(self, rows: Array, table: Array) -> Array:
        """Q of each choice, with the action's other parts, if it has any, left to the policy."""
        sizes, q = self._decisions.choices, table[..., 1].astype(np.float64)
        parts = np.add.reduceat(self._decisions.policy[rows] * q, np.cumsum([0, *sizes[:-1]]), 1)
        q += np.repeat(parts.sum(1, keepdims=True) - parts, sizes, 1)
        return np.asarray(self._level[self._step[rows], None] + self._q_scale * q)

    def _say(self, rows: Array) -> Array:
        """Each row's weight in the loss: less for an outlying state, more if the policy agrees.

        It depends on state and action alone, so the networks still aim at the mean. A robust loss
        would not, and on skewed rewards the error would add up over the horizon.
        """
        distance = np.square(self._decisions.states[rows]).mean(1)
        return np.asarray((self._decisions.trace[rows] + _DISAGREEING) / (1 + distance))

    def _forward(self, rows: Array, needed: Array) -> Tensor:
        states, candidates = self._decisions.states, self._decisions.candidates
        table: Tensor = self._network(
            torch.from_numpy(states[rows]),
            None if candidates is None else torch.from_numpy(candidates[rows]),
            torch.from_numpy(needed),
        )
        return table

    def _surprises(self, rows: Array) -> tuple[Array, Array]:
        """The Q of consecutive rows, and how far one step's look ahead is from it."""
        _, _, q, v = np.hstack([self.predictions(chunk) for chunk in _chunks(rows)])
        return q, surprise(self._reward[rows], q, v, self._discount[rows])

    def _retrace(self, windows: Array) -> Array:
        """Targets for Q. A window's last row only supplies the value after the row before it."""
        q, surprises = self._surprises(windows.ravel())
        carry = self._discount[windows] * np.roll(self._decisions.trace[windows], -1, 1)
        carry[:, -2:] = 0
        return np.asarray((q + sum_back(surprises, carry.ravel())).reshape(windows.shape))

    def _solve_levels(self) -> None:
        """Shift each step's level, from the last back, so that its mean surprise is 0."""
        rows = self._rows
        weight = self._decisions.trace[rows] + 0.05  # chiefly the rows where the policy agrees
        surprises = self._mean_by_step(self._surprises(rows)[1], weight)
        self._level += sum_back(surprises, self._mean_by_step(self._discount[rows], weight))
        self._level = self._level.clip(*self._bounds)

    def _mean_by_step(self, values: Array, weight: Array) -> Array:
        step, steps = self._step[self._rows], self._decisions.episodes.longest
        total = np.bincount(step, weight, steps)
        return np.asarray(np.bincount(step, weight * values, steps) / np.where(total, total, 1))


def _chunks(rows: Array) -> list[Array]:
    return np.split(rows, range(_CHUNK, len(rows), _CHUNK))
