"""Judging a model: before it ships, and while it serves."""
