"""A few of the random combinations; ``tests.studies.combinations`` runs thousands."""

import pytest

from tests.combinations import check


@pytest.mark.parametrize("seed", range(150))
def test_a_combination_works_or_is_clearly_refused(seed):
    case, refusal = check(seed)
    assert refusal is None or len(refusal.split()) > 4, case


@pytest.mark.parametrize("seed", [20057, 21192, 21580, 23301, 23515, 24359])
def test_rare_combinations_work(seed):
    """Groups are uncorrelated or hold scans; all new rows look faulty; no fold keeps a term."""
    assert check(seed)[1] is None
