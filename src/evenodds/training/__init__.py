"""Fitting any model fairly."""
