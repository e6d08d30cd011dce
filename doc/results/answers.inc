.. _answers-benchmark:

Shares, means and accepted predictions
--------------------------------------

.. code-block:: bash

   python -m benchmarks.answers --data DIR --save

Each model learns from 300 random rows of each of 20 tables and two sets of sentence embeddings, or of 8
regression sets. The pool is up to 3,000 other rows. The useless model is a forest that learned shuffled
labels. An audit is drawn from inside the pool, or is set aside from it: 100 of them for a share, and 400
for a mean. Coverage is averaged over a set's classes, so the worst set's is also the unluckiest. Widths are
compared for the classes that ppi-python 0.2.3 covers at least 93% of the time. It gets the same
probabilities, and tunes its factor. The interval's constants were chosen on about half of these sets.

.. include:: results/answers_coverage.table

With 100 rows the intervals are a little wider than ppi-python's, and up to 1.7 times as wide where the
model makes almost no error, as they allow for one that was missed. They are also wider for a weak model and
an audit from outside the pool, since ppi-python leaves out the pool's own noise.

On `stance`, the predictions are GPT-4o's published guesses, with no training. An interval is worth the
labels that the audit alone would need for its width, as a multiple of the audit's. There are 1,000 audits.

.. include:: results/answers_stance.table

For the error limit, the models are the logistic regression and the forest above, with 100 audits on each.
Hindsight takes the best threshold with all the pool's labels in hand.

.. include:: results/answers_accept.table

The worst set is the unluckiest of 44 cases, and 100 audits measure a rate of 3% only to within 3 points.

Next, a forest has picked and learned 375 of 1,500 rows, and 300 were set aside first, on six sets with 40
seeds each. The limit of 5% is judged on the unlabelled rows alone. The bare model does not know which rows
it was taught. That biases its shares, though here too little to cost coverage.

.. include:: results/answers_picked.table

The pool here is 1,000,000 rows of 64 float32 numbers, with 2,000 labels and an audit of 2,000.

.. include:: results/answers_speed.table
