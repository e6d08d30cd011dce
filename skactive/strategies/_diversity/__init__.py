"""Strategies that go by the distances between rows."""
