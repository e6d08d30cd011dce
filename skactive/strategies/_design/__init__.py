"""Optimal design: by the model's Fisher information, or by a kernel in its place."""
