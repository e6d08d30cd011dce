"""The query engine: it runs any strategy, and knows none. doc/guide/internals.rst has the path."""
