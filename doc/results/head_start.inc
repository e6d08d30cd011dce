.. _head-start-benchmark:

A head start
------------

.. code-block:: console

   $ python -m benchmarks.head_start --data DIR --save

Columns are numbers of labels, and ± is half a 95% interval over seeds. The vectors are those of
all-MiniLM-L6-v2 and DINOv2-small.

**Class names.** Test accuracy in percent on banking77, with ten seeds and `"auto"` in batches of 25. The pool
is 5,000 of its training rows, and the test set its own 3,080 test rows. For unequal classes, both are
thinned so that the shares kept run from 1 to 1/20, which leaves a pool of about 3,200. Logistic regression
has `C=100`, and the other rows are `FewShotClassifier`. Its constants were chosen on banking77's training
rows, and on other splits of CIFAR-10, trec, sms_spam and stance.

.. include:: results/head_start_names.table

**The pool alone,** with no names: the accuracy of that logistic regression, and the gain of
`FewShotClassifier`. There are 20 seeds, batches of 10, and 60% of the rows in the pool; CIFAR-10 is a sample
of 3,000. trec's classes are kinds of question, which the encoder does not group well.

.. include:: results/head_start_pool.table

**Guesses.** Points of accuracy over GPT-4o's guesses on stance, which are right on 75.1%. There are 40 seeds,
batches of 10, and 60% of the rows in the pool. The model is `LogisticRegression()`, alone or within
`AssistedClassifier`. Shuffled guesses are those of other rows, so they say nothing. The priors were chosen on
other splits of these same rows, the only real guesses that we have, so expect somewhat less elsewhere.

.. include:: results/head_start_guesses.table
