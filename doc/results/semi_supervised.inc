.. _semi-supervised-benchmark:

Unlabelled rows
---------------

Five labels for each class, in a pool of 1,000 synthetic rows or 1,500 real ones. The last two columns
are the gain in points over logistic regression, with its standard error over 20 seeds. The views are
the two halves of the columns.

.. code-block:: console

   $ python -m benchmarks.semi_supervised --data DIR --save

.. include:: results/semi_supervised.table
