"""The labelled data, and the one way in which a model is fitted on it."""
