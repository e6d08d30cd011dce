"""Strategies that ask a committee, and the ways to draw its members."""
