.. _streams-benchmark:

Streams
-------

1,200 shuffled digits arrive ten at a time, with a rate of 10%, and logistic regression is tested on
the other 597. There are ten seeds, and ± is the standard error of the paired gain.

.. code-block:: console

   $ python -m benchmarks.streams --save

.. include:: results/streams.table

Then every label moves to the next class, and the same rows come twice more. The figures are test
accuracy in percent, over five seeds.

.. include:: results/streams_drift.table
