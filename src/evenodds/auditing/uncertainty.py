"""How much of a gap is noise. Everything here works on (groups, 2) tables of rows and favourable decisions."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr

from evenodds._support.arrays import Floats, Ints, ratio

RISK = 0.05
_DRAWS = 4001
_MOST_DRAWN = 500_000


class Interval(NamedTuple):
    low: float
    high: float


def rate_limits(part: Ints | Floats, whole: Ints | Floats, tail: float = RISK / 2) -> tuple[Floats, Floats]:
    """Clopper–Pearson limits of part / whole, each wrong with a chance of at most `tail`. NaN with no rows."""
    # The beta quantile is slow, and small cells repeat their counts.
    pairs, places = np.unique(part + 1j * (whole - part), return_inverse=True)
    hits, misses = pairs.real, pairs.imag
    low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)[places]
    high = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1)[places]
    return np.where(whole > 0, low, np.nan), np.where(whole > 0, high, np.nan)


def noise_floor(selected: Ints, counts: Ints) -> float:
    """The median `eo_gap` of a model that has the overall rates in every group, on cells of these sizes."""
    if not counts.all():
        return np.nan
    # Sorted, so that the groups' names and order cannot change the draws.
    sizes = np.sort(counts, axis=0).T[:, :, None]
    rates = (selected.sum(0) / counts.sum(0))[:, None, None]
    draws = min(_DRAWS, _MOST_DRAWN // counts.size)
    drawn = np.random.default_rng(0).binomial(sizes, rates, (2, len(counts), draws)) / sizes
    return float(np.median(np.ptp(drawn, axis=1).max(0)))


def gap_interval(selected: Ints | Floats, counts: Ints | Floats) -> Interval:
    """A 95% interval for the true `eo_gap`. It reaches 1 when a cell is empty or there is no second group.

    The gap is the largest of many differences. Noise in any of them can push the lower limit too high, so
    that limit allows for all pairs at once (Tukey). The upper limit is too low only if the one truly largest
    difference is underestimated, so it needs no such allowance.
    """
    return Interval(*map(float, gap_limits(selected, counts)))


def gap_limits(selected: Ints | Floats, counts: Ints | Floats) -> tuple[Floats, Floats]:
    """The limits of `gap_interval`, for any number of tables at once: `selected` has the shape (..., groups, 2)."""
    low_tail, high_tail = _tails(len(counts))
    low = np.fmax.reduce(_pair_limits(selected, counts, low_tail, -1), axis=(-3, -2, -1), initial=0)
    if len(counts) < 2 or not counts.all():
        return low, np.ones_like(low)
    return low, np.minimum(np.fmax.reduce(_pair_limits(selected, counts, high_tail, 1), axis=(-3, -2, -1)), 1)


def rows_needed(selected: Ints, counts: Ints, tolerance: float) -> Ints:
    """Roughly how many more rows each group needs for a verdict, if its rates and its mix of labels hold."""
    if len(counts) < 2:
        return np.zeros(len(counts), dtype=int)
    overall = (selected.sum(0) + 0.5) / (counts.sum(0) + 1)
    rates = np.where(counts > 0, ratio(selected, counts), overall)
    sizes = np.maximum(counts, 1)
    gaps = np.ptp(rates, axis=0)
    if gaps.max() > tolerance:  # heading for `fail`, which the two furthest cells can show alone
        label = gaps.argmax()
        grows = np.zeros(counts.shape, dtype=bool)
        for extreme in (rates[:, label].min(), rates[:, label].max()):
            grows[np.argmax((rates[:, label] == extreme) * sizes[:, label]), label] = True
    else:
        doubtful = _pair_limits(rates * sizes, sizes, _tails(len(counts))[1], 1) > tolerance
        grows = np.asarray(doubtful.any(0) | doubtful.any(1))

    # Bisect on the precision that all of those cells are brought up to: the noisiest gain rows first.
    variance = grows * np.maximum(rates * (1 - rates), 0.02)
    too_few, enough = 1.0, 1e9
    while enough > 1.02 * too_few:
        middle = np.sqrt(too_few * enough)
        grown = np.maximum(sizes, variance * middle)
        low, high = gap_interval(rates * grown, grown)
        too_few, enough = (too_few, middle) if low > tolerance or high <= tolerance else (middle, enough)
    missing = np.maximum(sizes, variance * enough) - counts
    label_shares = np.where(counts > 0, ratio(counts, counts.sum(1)[:, None]), 1 / (counts.sum(1)[:, None] + 2))
    rows = np.ceil((missing / label_shares).max(1))
    step = 10 ** np.maximum(np.floor(np.log10(np.maximum(rows, 1))) - 1, 0)
    return np.asarray(np.ceil(rows / step) * step, dtype=int)


def _pair_limits(selected: Ints | Floats, counts: Ints | Floats, tail: float, side: int) -> Floats:
    """The upper (side 1) or lower (-1) limit of rate[i, label] − rate[j, label], indexed [..., i, j, label].

    The two cells' own margins add in squares (Newcombe's method), which keeps the skew of small cells.
    """
    rates = ratio(selected, counts)
    low, high = rate_limits(selected, counts, tail)
    first, second = (high - rates, rates - low)[::side]
    limits = rates[..., None, :] - rates[..., None, :, :]
    limits += side * np.sqrt(first[..., None, :] ** 2 + second[..., None, :, :] ** 2)
    limits[..., np.arange(len(counts)), np.arange(len(counts)), :] = np.nan
    return np.asarray(limits)


@cache
def _tails(groups: int) -> tuple[float, float]:
    """The risk that one pair may take in the lower limit, and in the upper."""
    groups = max(groups, 2)
    z, step = np.linspace(-8, 8, 321, retstep=True)
    ranges = np.linspace(2, 9, 141)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    within = groups * step * (density * (ndtr(z + ranges[:, None]) - ndtr(z)) ** (groups - 1)).sum(1)
    low_tail = float(ndtr(-np.interp(1 - RISK, within**2, ranges) / np.sqrt(2)))
    # Both limits can miss only where one pair stands out, and then that pair's two risks are all there is.
    return low_tail, RISK - low_tail
