.. _rare-class-benchmark:

A rare class
------------

The positives among 200 labels from a cold start, on all 11,183 rows of `mammography` (Woods et al.),
which has 260. There are five seeds, and the multiple of random's is in brackets.

.. code-block:: console

   $ python -m benchmarks.rare_class --data DIR --save

.. include:: results/rare_class.table
