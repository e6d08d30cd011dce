.. _labelers-benchmark:

Unreliable labellers
--------------------

Six simulated labellers answer questions with four classes. The mixed team is right 95, 90, 75, 60, 45
and 30% of the time. *Off by* is the mean absolute error of the estimates. There are 20 seeds, and two
for the last row.

.. code-block:: console

   $ python -m benchmarks.labelers --save

.. include:: results/labelers.table

In a campaign on digits, they take turns to give 600 answers. The figures are the model's test accuracy,
with its standard error over ten seeds.

.. include:: results/labelers_again.table
