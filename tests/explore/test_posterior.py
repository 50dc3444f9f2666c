"""Bisect's choices against simulated models. With `-m slow -s` it prints the figures in docs/guide/fix-a-step.md."""

import random
from statistics import fmean

import pytest

from agentrewind_cli.explore.bisect.posterior import Posterior, Probing


def bisected(calls, ending_at, **options):
    """The call that is named with confidence, -1 for none, or None if unsure; and the number of forks."""
    probing, forks = Probing(calls, 0.9, **options), 0
    while choice := probing.next():
        for _ in range(choice[1]):
            probing.see(choice[0], ending_at(choice[0]))
            forks += 1
    posterior = Posterior(probing.outcomes)
    if not probing.is_sure(posterior):
        return None, forks
    return [posterior.of_none, *posterior.of_call].index(posterior.confidence) - 1, forks


def model(culprit, rate, recovery, chance):
    return lambda call: "pass" if chance.random() < (rate if call <= culprit else recovery) else "miss"


def simulated(calls, rate, recovery, runs):
    """The share of verdicts that are sure, the share of those that are right, and the mean of the forks."""
    chance = random.Random(0)
    culprits = [chance.randrange(calls) for _ in range(runs)]
    results = [bisected(calls, model(culprit, rate, recovery, chance)) for culprit in culprits]
    sure = [named == culprit for (named, _), culprit in zip(results, culprits, strict=True) if named is not None]
    return len(sure) / runs, fmean(sure), fmean(forks for _, forks in results)


@pytest.mark.parametrize(("rate", "recovery"), [(0.3, 0), (0.8, 0.1)])
def test_a_confidence_of_nine_in_ten_is_right_that_often(rate, recovery):
    sure, right, _ = simulated(5, rate, recovery, runs=80)

    assert right >= 0.9 and sure >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize("calls", [4, 16])
@pytest.mark.parametrize(("rate", "recovery"), [(1, 0), (0.8, 0), (0.5, 0), (0.3, 0), (0.8, 0.1), (0.5, 0.05)])
def test_it_is_calibrated_over_many_runs(calls, rate, recovery):
    sure, right, forks = simulated(calls, rate, recovery, runs=1000 if calls == 16 else 400)
    print(f"\n{calls} calls, passing {rate} and {recovery}: sure {sure:.1%}, right {right:.1%}, {forks:.1f} forks")

    assert right >= 0.9 and sure >= 0.8


def test_a_steady_model_gives_the_right_answer_at_every_position():
    for calls in (1, 2, 16):
        for culprit in range(-1, calls):
            named, forks = bisected(calls, model(culprit, 1, 0, random.Random(0)))
            assert named == culprit and forks <= 20


@pytest.mark.parametrize("ending", ["stopped", "failed"])
def test_it_soon_gives_up_where_forks_tell_nothing(ending):
    named, forks = bisected(3, lambda call: ending)

    assert named is None and forks <= 9


def test_misses_prove_little_where_the_other_forks_were_stopped():
    chance = random.Random(0)
    for _ in range(10):
        assert bisected(4, lambda call: "stopped" if call <= 1 and chance.random() < 0.4 else "miss")[0] is None
