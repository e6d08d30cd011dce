"""Transformers that turn texts and images into vectors, and a cache that encodes each row once."""

from skactive.encoders._cached import CachedEncoder
from skactive.encoders._image import ImageEncoder
from skactive.encoders._text import TextEncoder

__all__ = ["CachedEncoder", "ImageEncoder", "TextEncoder"]
