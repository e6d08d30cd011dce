.. _graphs-benchmark:

Graphs
------

100 picks on a given graph of Gaussian points and their ten nearest neighbours. The last two columns
are for 2,000 nodes and three seeds: the variance left by the approximate picks and by random ones, as a
multiple of that left by exact greedy.

.. code-block:: console

   $ python -m benchmarks.graphs --save

.. include:: results/graphs.table
