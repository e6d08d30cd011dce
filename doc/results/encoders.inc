.. _encoders-benchmark:

Encoders
--------

All times are CPU seconds on one thread of an AMD EPYC. No GPU was measured.

.. code-block:: console

   $ python -m benchmarks.encoders --data DIR --save

`TextEncoder` and sentence-transformers, each with its default settings, encode the same distinct
texts with all-MiniLM-L6-v2: short questions, and the titles and abstracts of papers. Each time is
the median of five runs, taken in turn. `TextEncoder` forms its batches by the number of tokens, so
less of its work is padding. The last column is the largest difference in any entry of a vector.

.. include:: results/encoders_speed.table

The default text model is chosen for its speed on a CPU: all-mpnet-base-v2 is more accurate, and
several times slower. Here is the accuracy of a logistic regression with 300 random labels on each
model's standardised vectors, as the mean of ten splits of 1,000 texts.

.. include:: results/encoders_models.table

A learner with `CachedEncoder(TextEncoder(), path=...)` and a logistic regression runs ten rounds
of 50 picks on 4,000 banking77 texts, and then does so again in a new process.

.. include:: results/encoders_cache.table
