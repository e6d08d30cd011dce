"""Strategies that estimate what a label would do to the model's errors."""
