"""The query engine, which runs any strategy and knows none. See doc/guide/internals.rst."""

from skactive._query.arguments import make_context, target_rows, with_outputs_counted, with_pool
from skactive._query.context import Context
from skactive._query.scores import NegativeUtilityError, NoScoresError
from skactive._query.strategy import Picks, Strategy, as_strategy, compatible_strategy, describe
from skactive._query.template import BatchStrategy, GreedyStrategy, row_limit
from skactive.adapters._model import Model
