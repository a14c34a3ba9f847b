"""Names for the array types that the library passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = Ints | Bools | slice
Matrix: TypeAlias = Any  # a two-dimensional NumPy array or a SciPy CSR matrix


def ratio(part: Ints | Floats, whole: Ints | Floats) -> Floats:
    """part / whole, and NaN where the whole is zero."""
    return np.asarray(part / np.where(whole == 0, np.nan, whole))
