"""Small games with HandyRL's Environment interface, each with a best play that is known."""

import random

import numpy as np
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 32), nn.ReLU())
        self.policy, self.value = nn.Linear(32, actions), nn.Linear(32, 1)

    def forward(self, x, hidden):
        x = self.body(x)
        return {"policy": self.policy(x), "value": self.value(x).tanh()}


class Nim:
    """In turn, take one to three of the stones; who takes the last wins. Leave a multiple of 4."""

    def __init__(self, args=None):
        self.start = (args or {}).get("stones", 7)

    def reset(self, args=None):
        self.stones, self.moves = self.start, 0

    def players(self):
        return ["first", "second"]

    def turn(self):
        return self.players()[self.moves % 2]

    def legal_actions(self, player):
        return list(range(min(3, self.stones)))

    def play(self, action, player):
        assert player == self.turn()
        assert action in self.legal_actions(player)
        self.stones -= action + 1
        self.moves += 1

    def terminal(self):
        return self.stones == 0

    def outcome(self):
        return {player: -1 if player == self.turn() else 1 for player in self.players()}

    def observation(self, player=None):
        return np.eye(10)[self.stones]

    def rule_based_action(self, player, key=None):
        return 0 if key == "timid" else max(self.stones % 4, 1) - 1

    def net(self):
        return Net(10, 3)

    def __str__(self):
        return f"<{self.stones} stones>"


Environment = Nim


class NestedNet(Net):
    def forward(self, x, hidden):
        assert x["nothing"] is None
        door, [round_] = x["hints"]
        return super().forward(torch.cat([nn.functional.one_hot(door, 3), round_], 1), hidden)


class Doors:
    """Three players pick doors at once, for three rounds. A wrong door knocks a player out."""

    def __init__(self, args=None):
        self.reset()

    def reset(self, args=None):
        self.round, self.survived = 0, [0, 0, 0]
        self.safe = [random.randrange(3) for _ in range(3)]

    def players(self):
        return [0, 1, 2]

    def turns(self):
        return [player for player in range(3) if self.survived[player] == self.round]

    def legal_actions(self, player):
        return [0, 1, 2]

    def step(self, actions):
        assert [p for p in self.players() if actions[p] is not None] == self.turns()
        for player in self.turns():
            self.survived[player] += actions[player] == self.safe[player]
        self.round += 1
        self.safe = np.random.randint(3, size=3).tolist()  # noqa: NPY002

    def terminal(self):
        return self.round == 3 or not self.turns()

    def outcome(self):
        return {player: 1 if self.survived[player] == 3 else -1 for player in range(3)}

    def observation(self, player):
        hints = np.int64(self.safe[player]), [np.array([self.round / 3], np.float32)]
        return {"hints": hints, "nothing": None}

    def net(self):
        return NestedNet(4, 3)


class MemoryNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.heads = nn.LSTMCell(2, 16), nn.Linear(16, 3)

    def init_hidden(self, batch_size):
        return [torch.zeros(*batch_size, 16), torch.zeros(*batch_size, 16)]

    def forward(self, x, hidden):
        hidden[:] = self.cell(x, tuple(hidden))  # in place, as HandyRL's Geister does
        out = self.heads(hidden[0])
        return {"policy": out[:, :2], "value": out[:, 2:].tanh(), "hidden": hidden}


class Recall:
    """One player sees a sign, waits for a step or two, and must repeat it."""

    def __init__(self, args=None):
        self.reset()

    def reset(self, args=None):
        self.sign, self.time, self.end = random.randrange(2), 0, random.choice([2, 3])

    def legal_actions(self, player):
        return [0, 1]

    def play(self, action, player):
        self.time, self.answer = self.time + 1, action

    def terminal(self):
        return self.time == self.end

    def outcome(self):
        return {0: 1 if self.answer == self.sign else -1}

    def observation(self, player):
        return np.eye(2, dtype=np.float32)[self.sign] * (self.time == 0)

    def net(self):
        return MemoryNet()


class Overhear(Recall):
    """As Recall, but player 1 sees the sign only as an observer of player 0's turn."""

    def players(self):
        return [0, 1]

    def turn(self):
        return min(self.time, 1)

    def observers(self):
        return [0, 1]

    def outcome(self):
        return {0: 0, 1: super().outcome()[0]}


class WagesNet(Net):
    def __init__(self):
        super().__init__(1, 2)

    def forward(self, x, hidden):
        outputs = super().forward(x, hidden)
        return {"policy": outputs["policy"], "return": self.value(self.body(x))}


class Wages:
    """Two players take two turns each. Action 1 earns the mover 1, and nobody wins."""

    def __init__(self, args=None):
        self.reset()

    def reset(self, args=None):
        self.time, self.paid = 0, {}

    def players(self):
        return [0, 1]

    def turn(self):
        return self.time % 2

    def legal_actions(self, player):
        return [0, 1]

    def play(self, action, player):
        self.time, self.paid = self.time + 1, {player: action}

    def reward(self):
        return self.paid

    def terminal(self):
        return self.time == 4

    def outcome(self):
        return {0: 0, 1: 0}

    def observation(self, player):
        return np.array([self.time / 4], np.float32)

    def net(self):
        return WagesNet()
