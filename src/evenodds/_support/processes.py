"""Which of several cooperating processes this one is."""

import os


def follows() -> bool:
    """Whether torchrun started this process as other than the first. It then helps to train, and writes no results."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK", "0") != "0"
