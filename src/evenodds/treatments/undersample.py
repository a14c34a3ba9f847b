"""Random undersampling of the larger class (Kulshrestha and Safro, section 4.1)."""

import numpy as np

from evenodds.treatments.training import TrainingSet, Treated


def undersample(training: TrainingSet, treated: Treated, rng: np.random.Generator) -> Treated:
    """All rows of the smaller class, and as many of the larger.

    The larger class is drawn group by group, in proportion, so that chance cannot empty a small group's cell.
    """
    cells = treated.cells
    totals = cells.counts.sum(0)
    larger = int(totals.argmax())
    sizes = cells.counts[:, larger]
    shares = sizes * totals.min() / totals.max()
    quotas = np.maximum(np.minimum(sizes, 1), shares.astype(int))
    # Largest remainders make up the total; rows kept only so that a cell survives come off the biggest quota.
    spare = totals.min() - quotas.sum()
    quotas[np.argsort(quotas - shares, kind="stable")[: max(spare, 0)]] += 1
    quotas[quotas.argmax()] = max(quotas.max() + min(spare, 0), 1)
    keep = cells.labels != larger
    for group, quota in enumerate(quotas):
        keep[rng.choice(np.flatnonzero(cells.codes == 2 * group + larger), quota, replace=False)] = True
    return treated.keep(keep)
