"""The strategies over a simulated task, where many seeds cost nothing."""

import random
from collections import Counter

import pytest

from agentrewind_cli.explore.search.strategies import STRATEGIES, Sample, StrategySettings, Tree, strategy_for


def simulate(strategy, score, *, actions=3, rollouts=12, depth=1, seed=0, priors=None, together=1, decisions=9):
    """The sequences that were tried, in order."""
    tree = Tree(priors or [1 / actions] * actions, depth)
    chooser, tried = strategy_for(tree, StrategySettings(strategy=strategy, max_depth=depth), seed), []
    while len(tried) < rollouts:
        batch = []
        while len(batch) < together and (choice := chooser.choose()):
            tree.start(choice.branch)
            batch.append(choice.branch)
        if not batch:
            break
        for branch in batch:
            assert branch.depth == 1 or branch.parent.origin
            tried.append(branch.sequence)
            tree.finish(branch, Sample(len(tried), score(branch.sequence), 1 if branch.depth < decisions else None))
    return tried


@pytest.mark.parametrize("together", [1, 4])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_candidate_is_tried_before_any_is_repeated(strategy, together):
    for seed in range(20):
        tried = simulate(strategy, lambda sequence: 1, actions=7, rollouts=7, seed=seed, together=together)
        assert sorted(tried[:7]) == [(action,) for action in range(7)]


@pytest.mark.parametrize("together", [1, 3])
@pytest.mark.parametrize("strategy", ["beam", "monte-carlo", "mcts", "alpha-zero"])
def test_the_tree_strategies_reach_any_pair_that_nothing_hints_at(strategy, together):
    for pair in [(first, second) for first in range(3) for second in range(3)]:
        budget = 60 if strategy == "monte-carlo" else 12
        assert pair in simulate(strategy, lambda s, pair=pair: s == pair, depth=2, rollouts=budget, together=together)


def test_ucb_gives_most_rollouts_to_the_better_of_two_noisy_arms():
    for seed in range(30):
        noise = random.Random(seed)
        tried = simulate("ucb", lambda s, noise=noise: noise.random() < (0.2, 0.8)[s[0]], actions=2, rollouts=60)
        assert 40 <= Counter(tried)[1,] < 59


def test_a_beam_goes_on_only_from_its_best_branches():
    tried = simulate("beam", lambda sequence: sequence[0], actions=5, depth=2, rollouts=100)

    assert len(tried) == 20 == StrategySettings(max_depth=2).usual_budget(5)
    assert {sequence[0] for sequence in tried[5:]} == {2, 3, 4}


def test_alpha_zero_follows_the_priors_until_scores_say_otherwise():
    priors = [0.1, 0.7, 0.2]
    level = simulate("alpha-zero", lambda sequence: 0, priors=priors, rollouts=30)
    informed = simulate("alpha-zero", lambda sequence: sequence == (0,), priors=priors, rollouts=30)

    assert level[:3] == [(1,), (2,), (0,)]
    assert (Counter(level).most_common(1)[0][0], Counter(informed).most_common(1)[0][0]) == ((1,), (0,))


def test_the_seed_decides_monte_carlo():
    runs = [simulate("monte-carlo", lambda sequence: 0, depth=3, seed=seed) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("strategy", ["beam", "monte-carlo", "mcts"])
def test_no_strategy_goes_below_a_run_that_has_no_later_decision(strategy):
    assert {len(sequence) for sequence in simulate(strategy, lambda s: 0, depth=3, decisions=1)} == {1}


def test_a_failing_arm_does_not_look_better_than_negative_scores():
    tried = simulate("ucb", lambda sequence: (None, -5, -1)[sequence[0]], rollouts=30)
    assert Counter(tried).most_common(1)[0][0] == (2,)
