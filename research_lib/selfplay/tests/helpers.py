import torch

from research_lib import selfplay

QUICK = {"games_per_epoch": 32, "batch_size": 64, "eval_games": 0}


def quick(game="tictactoe", **settings):
    return selfplay.Config(game=game, **QUICK | settings)


def train(config, folder, **options):
    return selfplay.train(config, folder, **{"progress": False, "device": "cpu"} | options)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def without_times(run):
    return [row | {"seconds": None} for row in run.metrics]
