"""How much of a gap is noise. Everything here works on tables of hits and trials by [group, rate].

A rate with no trials is left out.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr

from evenodds._support.arrays import Bools, Floats, Ints, ratio

RISK = 0.05
_DRAWS = 4001
_MOST_DRAWN = 500_000


class Interval(NamedTuple):
    low: float
    high: float


def rate_limits(hits: Ints | Floats, trials: Ints | Floats, tail: float = RISK / 2) -> tuple[Floats, Floats]:
    """Clopper–Pearson limits of hits / trials, each wrong with a chance of at most `tail`. NaN with no trials."""
    misses = trials - hits
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    high = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1)
    return np.where(trials > 0, low, np.nan), np.where(trials > 0, high, np.nan)


def comparable(trials: Ints | Floats) -> bool:
    """Whether every rate is known for two groups or more."""
    return bool((np.count_nonzero(trials, axis=0) > 1).all())


def noise_floor(hits: Ints | Floats, trials: Ints | Floats) -> float:
    """The median gap of a model that has the overall rates in every group, on this many trials."""
    if not comparable(trials):
        return np.nan
    rng, draws, spreads = np.random.default_rng(0), min(_DRAWS, _MOST_DRAWN // trials.size), []
    for overall, sizes in zip(hits.sum(0) / trials.sum(0), trials.T, strict=True):
        # Sorted, so that the groups' names and order cannot change the draws.
        sizes = np.ceil(np.sort(sizes[sizes > 0])).astype(int)[:, None]
        spreads.append(np.ptp(rng.binomial(sizes, overall, (len(sizes), draws)) / sizes, axis=0))
    return float(np.median(np.max(spreads, axis=0)))


def gap_interval(hits: Ints | Floats, trials: Ints | Floats, contenders: int = 1) -> Interval:
    """A 95% interval for the true gap. It reaches 1 when some rate is known for fewer than two groups.

    The gap is the largest of many differences. Noise in any of them can push the lower limit too high, so
    that limit allows for all pairs at once (Tukey). The upper limit is too low only if the one truly largest
    difference is underestimated, so it needs no such allowance. But where these rows chose the model among
    several `contenders`, those share the upper limit's risk.
    """
    return Interval(*map(float, gap_limits(hits, trials, contenders)))


def gap_limits(hits: Ints | Floats, trials: Ints | Floats, contenders: int = 1) -> tuple[Floats, Floats]:
    """The limits of `gap_interval`, for any number of tables at once: `hits` has the shape (..., groups, rates)."""
    lower, upper = difference_limits(hits, trials, contenders)
    low = np.fmax.reduce(lower, axis=(-3, -2, -1), initial=0)
    if not comparable(trials):
        return low, np.ones_like(low)
    return low, np.minimum(np.fmax.reduce(upper, axis=(-3, -2, -1)), 1)


def difference_limits(hits: Ints | Floats, trials: Ints | Floats, contenders: int = 1) -> tuple[Floats, Floats]:
    """The lower and upper limits of group i's rate minus group j's, indexed [..., i, j, rate].

    The two groups' own margins add in squares (Newcombe's method), which keeps the skew of small cells.
    """
    rates = ratio(hits, trials)
    differences = rates[..., :, None, :] - rates[..., None, :, :]
    differences[..., np.eye(len(trials), dtype=bool), :] = np.nan

    def added(of_i: Floats, of_j: Floats) -> Floats:
        return np.asarray(np.sqrt(of_i[..., :, None, :] ** 2 + of_j[..., None, :, :] ** 2))

    low_tail, high_tail = tails(int(trials.any(1).sum()), trials.shape[1])
    low, high = rate_limits(hits, trials, low_tail)
    lower = differences - added(rates - low, high - rates)
    low, high = rate_limits(hits, trials, high_tail / contenders)
    return lower, differences + added(high - rates, rates - low)


@cache
def tails(groups: int, rates: int) -> tuple[float, float]:
    """The risk that one pair may take in the lower limit, and in the upper."""
    groups = max(groups, 2)
    z, step = np.linspace(-8, 8, 321, retstep=True)
    ranges = np.linspace(2, 9, 141)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    # The chance that the range of that many standard normals is within r: n ∫ φ(z) (Φ(z + r) − Φ(z))ⁿ⁻¹ dz.
    within = groups * step * (density * (ndtr(z + ranges[:, None]) - ndtr(z)) ** (groups - 1)).sum(1)
    low_tail = float(ndtr(-np.interp(1 - RISK, within**rates, ranges) / np.sqrt(2)))
    # Both limits can miss only where one pair stands out, and then that pair's two risks are all there is.
    return low_tail, RISK - low_tail


def trials_needed(hits: Floats, trials: Floats, tolerance: float, contenders: int = 1) -> Floats:
    """Roughly how many more trials each group needs of each rate for a verdict, if its rates hold."""
    overall = (hits.sum(0) + 0.5) / (trials.sum(0) + 1)
    rates = np.where(trials > 0, ratio(hits, trials), overall)
    sizes = np.maximum(trials, 1)
    variance = np.where(_in_doubt(rates, sizes, tolerance, contenders), np.maximum(rates * (1 - rates), 0.02), 0)

    # Bisect on the precision that all of those rates are brought up to: the noisiest gain trials first.
    too_few, enough = 1.0, 1e9
    while enough > 1.02 * too_few:
        middle = np.sqrt(too_few * enough)
        grown = np.maximum(sizes, variance * middle)
        low, high = gap_interval(rates * grown, grown, contenders)
        if low > tolerance or high <= tolerance:
            enough = middle
        else:
            too_few = middle
    return np.asarray(np.maximum(sizes, variance * enough) - trials)


def _in_doubt(rates: Floats, trials: Floats, tolerance: float, contenders: int) -> Bools:
    """The rates that stand between these rows and a verdict."""
    spreads = np.ptp(rates, axis=0)
    if spreads.max() <= tolerance:
        doubtful = difference_limits(rates * trials, trials, contenders)[1] > tolerance
        return np.asarray(doubtful.any(0) | doubtful.any(1))
    # Heading for `fail`, which the largest group at each extreme can show alone.
    widest, doubtful = spreads.argmax(), np.zeros(rates.shape, bool)
    for extreme in (rates[:, widest].min(), rates[:, widest].max()):
        doubtful[np.argmax(np.where(rates[:, widest] == extreme, trials[:, widest], 0)), widest] = True
    return doubtful
