"""A run's record as text and as a page."""
