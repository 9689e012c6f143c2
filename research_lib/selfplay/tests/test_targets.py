"""Targets against sums written out from the papers, which share nothing with the recursion."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib.selfplay.learning.targets import targets

number, fraction = st.floats(-1, 1), st.floats(0, 1)
lives = st.lists(
    st.lists(st.tuples(number, number, fraction), min_size=1, max_size=7), min_size=1, max_size=3
)


def n_step(values, rewards, gamma, t, n):
    after = values[t + n] if t + n < len(values) else 0
    return sum(gamma**k * rewards[t + k] for k in range(n)) + gamma**n * after


def monte_carlo(values, rewards, ratios, gamma, lam, t):
    return n_step(values, rewards, gamma, t, len(values) - t)


def lambda_return(values, rewards, ratios, gamma, lam, t):
    """Sutton and Barto, equation 12.3."""
    left = len(values) - t
    early = sum(lam ** (n - 1) * n_step(values, rewards, gamma, t, n) for n in range(1, left))
    return (1 - lam) * early + lam ** (left - 1) * n_step(values, rewards, gamma, t, left)


def vtrace(values, rewards, ratios, gamma, lam, t):
    """IMPALA, equation 1, with its remark on lambda."""
    return values[t] + sum(
        (gamma * lam) ** (s - t)
        * np.prod(ratios[t : s + 1])
        * (n_step(values, rewards, gamma, s, 1) - values[s])
        for s in range(t, len(values))
    )


def upgoing(values, rewards, ratios, gamma, lam, t):
    """With lambda 1: the return of stopping, and trusting the value, wherever that pays most."""
    return max(n_step(values, rewards, gamma, t, n) for n in range(1, len(values) - t + 1))


@pytest.mark.parametrize(
    ("kind", "formula"),
    [("MC", monte_carlo), ("TD", lambda_return), ("VTRACE", vtrace), ("UPGO", upgoing)],
)
@given(lives=lives, gamma=fraction, lam=fraction)
def test_targets_are_those_of_the_papers(kind, formula, lives, gamma, lam):
    lam = 1.0 if kind == "UPGO" else lam
    wanted, advantages, discounts = [], [], []
    for life in lives:
        values, rewards, ratios = np.array(life).T
        ours = [formula(values, rewards, ratios, gamma, lam, t) for t in range(len(life))]
        gains = rewards + gamma * np.append(ours[1:], 0) if kind == "VTRACE" else ours
        wanted += ours
        advantages += list(gains - values)
        discounts += [gamma] * (len(life) - 1) + [0]
    values, rewards, ratios = np.concatenate(lives).T.astype(np.float32, order="C")
    found = targets(kind, values, rewards, np.float32(discounts), ratios, lam)
    assert np.allclose(found, [wanted, advantages], atol=1e-5)


def test_upgo_with_lambda_by_hand():
    values, rewards, discounts = np.float32([[0.1, 0.6, 0.2, 0.4], [0, 0, 0, 1], [1, 1, 1, 0]])
    wanted, _ = targets("UPGO", values, rewards, discounts, np.ones(4, np.float32), 0.5)
    # 1; (0.4 + 1) / 2; (0.2 + 0.7) / 2; and 0.6, since that is more than (0.6 + 0.45) / 2.
    assert wanted == pytest.approx([0.6, 0.45, 0.7, 1])
