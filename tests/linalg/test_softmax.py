import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from skactive._numerics.softmax import fit_softmax


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [4, 90])
def test_soft_labels_equal_weighted_copies_in_scikit_learn(width, container):
    rng = np.random.default_rng(0)
    Z, counts = rng.normal(size=(20, width)), rng.random((20, 3))
    reference = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000)
    reference.fit(np.repeat(Z, 3, axis=0), np.tile([0, 1, 2], 20), counts.ravel())
    assert_allclose(fit_softmax(container(Z), counts)[0], reference.coef_.T, atol=1e-4)


def test_offsets_and_terms_leave_no_gradient():
    rng = np.random.default_rng(0)
    Z, counts = rng.normal(size=(20, 4)), rng.random((20, 3))
    offsets, terms = rng.normal(size=(20, 3)), rng.normal(size=(20, 3, 2))
    W, v = fit_softmax(Z, counts, offsets=offsets, terms=terms.reshape(60, 2))
    residuals = counts - counts.sum(axis=1)[:, None] * softmax(offsets + Z @ W + terms @ v, axis=1)
    assert_allclose(W, Z.T @ residuals, atol=1e-4)
    assert_allclose(v, np.einsum("nk,nkm->m", residuals, terms), atol=1e-4)
