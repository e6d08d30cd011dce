.. _campaign-benchmark:

Campaigns
---------

Each pool has a million rows, of which 10,000 were labelled in batches of 100, and 200 more for
the audit. Opening includes checking the file and comparing every row in use with its
fingerprint. Teaching includes the flush to disk. The status is the first after opening, so it
teaches the learner and scores it on the audit. The model is a `DummyClassifier`, which leaves the
campaign's own time. Each time is the median of five runs on one core of an AMD EPYC.

.. code-block:: console

   $ python -m benchmarks.campaign --save

.. include:: results/campaign.table
