.. _page-benchmark:

The labelling page
------------------

`skactive label --encoder tfidf` runs on banking77 with its 77 class names. The larger pools draw its texts
at random, each with its own reference number. Headless Chromium, on the same two cores, gives 200 right
answers from the keyboard, with the pause before each, while the model trains. Times are by the clock.

*First row* is from the start of the command. *Next row* is from Enter until the next row is painted, and
*Saved* until every answer so far is on disk. *Random rows* stood in for the model's picks. *Memory* adds the
peaks of the server and its worker. *Without the worker* is the median wait for a row when the same campaign
fits and picks between two answers.

.. code-block:: console

   $ python -m benchmarks.page --data DIR --save

.. include:: results/page.table

In a pool of under 50,000 rows, the page waits up to 3 s for the model's first picks. In a larger one it starts
with audit rows. These texts are short, and the whole file is read before the first row.

.. _command-benchmark:

The command's models
--------------------

Each figure is the accuracy or R², in percent, on 1,000 held-out rows. It is the mean over 30, 200 and 1,000
random labels, and two seeds. The settings were chosen on the sets marked †.

.. code-block:: console

   $ python -m benchmarks.command_models --data DIR --save

.. include:: results/command_models_tables.table

The forest is best on three of the nine tables, and extra trees beat it on five. It is used since it is at
most about 5 points behind the best.

.. include:: results/command_models_texts.table

`FewShotClassifier` on the same TF-IDF is better on four of the five sets, and by 9 points on banking77. It
fits on the pool in every round, which takes several seconds, so the command uses it only with a pretrained
encoder. To have it all the same, :meth:`serve <skactive.Campaign.serve>` your own campaign.
