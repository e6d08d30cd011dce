.. _synthesis-benchmark:

Synthesis
---------

The distance from a random threshold in (0, 1) after 20 noise-free queries from no labels; and the
distance of a nine-point design from the optimal -1, 0 and 1. There are 20 seeds.

.. code-block:: console

   $ python -m benchmarks.synthesis --save

.. include:: results/synthesis.table
