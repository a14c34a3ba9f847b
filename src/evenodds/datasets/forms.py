"""A built-in table in the form that the papers train on."""

import numpy as np
import pandas as pd

from evenodds.core.dataset import Dataset
from evenodds.core.groups import Cells
from evenodds.datasets.recipes import Recipe
from evenodds.tables.rules import read_groups, read_labels


def paper_form(table: pd.DataFrame, recipe: Recipe, sensitive_as_features: bool) -> Dataset:
    labels, groups = read_labels(table, recipe.label, recipe.favorable), read_groups(table, recipe.sensitive)
    cells = Cells(groups, labels.values)
    if recipe.image:
        return Dataset(table[[recipe.image]], cells)
    features = (table.set_index(recipe.id) if recipe.id else table).drop(columns=[labels.rule.column, *recipe.drop])
    for name in groups.attributes:
        if sensitive_as_features:
            features[name] = groups.alone(name).codes.astype(np.int8)
        else:
            del features[name]
    # Every split encodes these columns again, which is quicker from codes than from text.
    return Dataset(features.astype(dict.fromkeys(features.select_dtypes("str"), "category")), cells)
