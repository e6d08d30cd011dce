"""Query synthesis: the space that rows may come from, and the search in it."""

from skactive._learner.synthesis.search import synthesize
from skactive._learner.synthesis.space import Space
