.. _scale-benchmark:

Large pools
-----------

The pool is the ten Gaussian classes of :ref:`speed-benchmark`, as a memory map of 10,000,000 x 64 float32
(2.6 GB) in the page cache. Logistic regression has 100 labels, and picks 100. Times in this section are
on the clock, with both cores. *Extra MB* is the rise in resident memory, less the pages of the mapped
file, and needs Linux.

.. code-block:: console

   $ python -m benchmarks.scale pool --save

.. include:: results/scale_pool.table

What :doc:`shortlists <guide/scale>` keep of the objective that `exact=True` reaches, measured on the
whole pool, at sizes where that can still be run. The clustered pool has heavy tails, and 200
clusters of very unequal size stored one after another. In brackets is what random picks keep.
BADGE is random, so it has ten seeds.

.. code-block:: console

   $ python -m benchmarks.scale stages --save

.. include:: results/scale_stages.table

Margin sampling with a forest of 100 trees, on a million rows, as the median of five runs:

.. code-block:: console

   $ python -m benchmarks.scale workers --save

.. include:: results/scale_workers.table

The same ten million rows as 40 Parquet files, on a `LocalCluster` of two worker processes, with
nothing persisted. *Extra MB* is that of the client's process, which also runs the scheduler. A *pass*
is a computation that reads most of the files.

.. code-block:: console

   $ python -m benchmarks.scale cluster --save

.. include:: results/scale_cluster.table

Every named strategy with its defaults, on float64 rows in memory. The time of `"disagreement"` is that
of its refits, up to 2,000 here.

.. code-block:: console

   $ python -m benchmarks.scale survey --save

.. include:: results/scale_survey.table
