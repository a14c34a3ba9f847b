"""Support vector machines with fairness constraints."""

from evenodds.models.svm.estimator import FairSVC

__all__ = ["FairSVC"]
