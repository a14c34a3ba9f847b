"""Table XX of Yu, Chakraborty and Menzies: four weightings of VGG-16 on rated faces, beside the published medians."""

from evenodds.models import IMAGE_MODEL
from evenodds.study import fairbalance
from evenodds.study.design import Arm, PageSection, Preset, StudyResults

# The paper's table.
COLUMNS = ("accuracy", "auc", "meod", "maod", "smeod", "smaod", "seconds")
PUBLISHED = {
    "none": (0.89, 0.96, 0.14, 0.11, 0.14, 0.10, 686.61),
    "reweighing": (0.89, 0.95, 0.13, 0.08, 0.11, 0.06, 687.71),
    "fairbalance": (0.89, 0.96, 0.09, 0.05, 0.07, 0.04, 687.68),
    "fairbalance-variant": (0.88, 0.95, 0.09, 0.07, 0.08, 0.05, 627.69),
}


def sections(results: StudyResults) -> list[PageSection]:
    """The comparison with the paper, if its data set ran, and then the FairBalance study's own sections."""
    import pandas as pd

    test = results.metrics.query("dataset == 'scut' and split == 'test' and missing == ''")
    rows = []
    for arm, medians in test.groupby("treatment", sort=False)[list(COLUMNS)].median().iterrows():
        rows.append([arm, "this study", *(f"{median:.3f}" for median in medians)])
        if arm in PUBLISHED:
            rows.append([arm, "the paper", *(f"{median:.2f}" for median in PUBLISHED[str(arm)])])
    if not rows:
        return fairbalance.sections(results)
    beside = PageSection(
        "Table XX: Beside the paper",
        "Medians on the test rows. The paper's seconds are for the whole network on four A100 GPUs. On a CPU, "
        "the seconds here leave out features that were already cached, and a split's first fit does work for the rest.",
        {"table-xx": pd.DataFrame(rows, columns=["treatment", "source", *COLUMNS])},
    )
    return [beside, *fairbalance.sections(results)]


PRESET = Preset("Faces study", ("scut",), tuple(Arm(name, IMAGE_MODEL, name) for name in PUBLISHED), 10, sections)
