"""RAM, the recurrent attention model: the baseline of Shim, Hwang and Yang."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data
from torch import Tensor, nn

from skactive._checks import check_count, check_share
from skactive._typing import BoolArray, FloatArray, IntArray, Rows, Seed
from skactive._utils import progress, with_parameters
from skactive.afa._agent import STOP
from skactive.afa._base import Acquisition, BaseAcquirer, read_device, read_seed
from skactive.afa._columns import Basis, fit_basis
from skactive.afa._networks import draw_weights, linear, mlp
from skactive.afa._validation import Checkpoints, hold_out

WIDTH = 64
BATCH = 256
LEARNING_RATE = 1e-2
EXPLORATION = 0.05  # the weight of the policy's entropy at first; it falls to 0
N_CHECKS = 20
CHUNK_ROWS = 2048


class Looks(NamedTuple):
    """What the network did with a batch of rows."""

    order: Tensor  # (n, looks) with STOP once no feature is left
    log_odds: Tensor  # (n, looks) the log probability of each choice
    entropy: Tensor  # (n, looks)
    baseline: Tensor  # (n, looks) the reward that was expected before each choice
    log_proba: Tensor  # (n, classes)


class RecurrentAttention(nn.Module):
    """Reads one (feature, value) pair a step into an LSTM, whose state chooses the next."""

    def __init__(self, basis: Basis, n_classes: int, n_looks: int) -> None:
        super().__init__()
        self.basis, self.n_looks = basis, n_looks
        self.glimpse = mlp(len(basis.input_owner), WIDTH, WIDTH)
        self.core = nn.LSTMCell(WIDTH, WIDTH, device="meta", dtype=torch.float32)
        self.locator = linear(WIDTH, len(basis.categorical))
        self.baseline = linear(WIDTH, 1)
        self.classifier = linear(WIDTH, n_classes)
        self.to_empty(device="cpu")

    def forward(
        self, scores: FloatArray, available: BoolArray, rng: np.random.Generator | None = None
    ) -> Looks:
        """Look at the likeliest features, or with `rng` at ones drawn from the policy."""
        like = self.classifier.weight
        left = available.copy()
        state = cell = like.new_zeros(len(left), WIDTH)
        steps = []
        for _ in range(self.n_looks):
            is_left = torch.tensor(left, device=like.device)
            log_odds = self.locator(state).masked_fill(~is_left, -1e9).log_softmax(dim=1)
            noise = 0 if rng is None else rng.gumbel(size=left.shape)
            choice = (log_odds.detach().cpu().numpy() + noise).argmax(axis=1)
            seen = left & (np.arange(left.shape[1]) == choice[:, None])
            left &= ~seen
            looks, chosen = is_left.any(dim=1), torch.tensor(choice, device=like.device)
            steps.append(
                (
                    chosen.where(looks, STOP),
                    looks * log_odds.gather(1, chosen[:, None])[:, 0],
                    looks * -(log_odds.exp() * log_odds).sum(dim=1),
                    self.baseline(state.detach())[:, 0],
                )
            )
            glimpse = self.glimpse(torch.from_numpy(self.basis.expand(scores, seen)).to(like))
            state, cell = self.core(glimpse, (state, cell))
        columns = (torch.stack(part, dim=1) for part in zip(*steps, strict=True))
        return Looks._make([*columns, self.classifier(state).log_softmax(dim=1)])

    def loss(self, looks: Looks, y: IntArray, exploration: float) -> Tensor:
        """Log loss for the classifier, and REINFORCE for the looks, with a learned baseline."""
        log_hit = looks.log_proba.gather(1, torch.tensor(y[:, None], device=looks.order.device))
        # The reward is the chance that a class drawn from the prediction is right.
        advantage = log_hit.detach().exp() - looks.baseline
        policy = advantage.detach() * looks.log_odds + exploration * looks.entropy
        return (advantage.square() - policy).sum(dim=1).mean() - log_hit.mean()


@with_parameters
class RAMClassifier(BaseAcquirer):
    """A recurrent net that looks at a fixed number of features, each chosen from the earlier ones.

    This is the recurrent attention model [1]_ as a baseline for :class:`AFAClassifier`, and it
    reads `X` as that does. It knows no prices and cannot stop early, and its state depends on the
    order of its looks. Each look costs 1.

    Parameters
    ----------
    n_looks : int, default=5
        The features to look at in each row, or all that the row has, if that is fewer.
    max_iter : int or "auto", default="auto"
        The number of updates, each on 256 rows. "auto" is `20 * sqrt(rows)`, up to 10,000.
    validation_fraction : float, default=0.1
        The share of rows, up to 2,000, held out to choose when training was best. If that comes
        to fewer than 30 rows, the last weights are kept.
    device : str or torch.device, default="cpu"
        Where to train. The fitted model lives and predicts on the CPU.
    random_state : int, RandomState, Generator or None, default=None
        The seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_iter_ : int
        The updates made.
    validation_loss_ : list of float
        The held-out log loss at each check.

    References
    ----------
    .. [1] V. Mnih, N. Heess, A. Graves and K. Kavukcuoglu, "Recurrent models of visual
       attention", NeurIPS 2014.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skactive.afa import RAMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> clf = RAMClassifier(n_looks=2, max_iter=100, random_state=0).fit(X, y)
    >>> print(clf.score(X, y) > 0.9, clf.acquire(X).cost.mean())
    True 2.0
    """

    _: KW_ONLY
    n_looks: int = 5
    max_iter: int | str = "auto"
    validation_fraction: float = 0.1
    device: Any = "cpu"
    random_state: Seed = None
    verbose: int = 0

    @torch.enable_grad()
    def fit(self, X: Rows, y: Any) -> Self:
        """Learn where to look, and to classify what is seen."""
        check_count(self.n_looks, "n_looks")
        check_count(self.max_iter, "max_iter", auto=True)
        check_share(self.validation_fraction, "validation_fraction", zero=True)
        device, rng = read_device(self.device), read_seed(self.random_state)
        columns, values, classes, codes = self._read(X, y)
        held = hold_out(codes, self.validation_fraction, rng)
        basis = fit_basis(values[~held], codes[~held], columns.categorical, curves=False)
        scores, available = basis.standardize(values).astype(np.float32), ~np.isnan(values)
        network = RecurrentAttention(basis, len(classes), min(self.n_looks, values.shape[1]))
        draw_weights(network, int(rng.integers(2**63)))
        adam = torch.optim.Adam(network.to(device).parameters())
        auto = min(20 * len(values) ** 0.5, 10_000)
        n_updates = int(auto if self.max_iter == "auto" else self.max_iter)
        checkpoints, train = Checkpoints(N_CHECKS), np.flatnonzero(~held)
        for update in progress(range(n_updates), show=bool(self.verbose), description="Training"):
            to_go, rows = 1 - update / n_updates, rng.choice(train, BATCH)
            adam.param_groups[0]["lr"] = LEARNING_RATE * to_go
            adam.zero_grad()
            looks = network(scores[rows], available[rows], rng)
            network.loss(looks, codes[rows], EXPLORATION * to_go).backward()
            adam.step()
            if held.any() and (n_updates - 1 - update) % -(-n_updates // N_CHECKS) == 0:
                log_proba = network(scores[held], available[held]).log_proba.detach().cpu().numpy()
                checkpoints.record(network, -log_proba[np.arange(held.sum()), codes[held]])
        network.load_state_dict(checkpoints.weights or network.state_dict())
        validate_data(self, X, skip_check_array=True)
        self._network = network.cpu().double().requires_grad_(False)
        self.classes_, self._columns = classes, columns
        self.n_iter_, self.validation_loss_ = n_updates, checkpoints.history
        return self

    def acquire(self, X: Rows) -> Acquisition:
        """Look at `n_looks` features of each row, with `X` as the oracle, and predict from them."""
        values = self._encode(X)
        scores, available = self._network.basis.standardize(values), ~np.isnan(values)
        chunks = gen_batches(len(values), CHUNK_ROWS)
        parts = [self._network(scores[rows], available[rows]) for rows in chunks]
        proba = torch.cat([part.log_proba for part in parts]).exp().numpy()
        order = np.full(values.shape, STOP)
        order[:, : self._network.n_looks] = torch.cat([part.order for part in parts]).numpy()
        mask = np.zeros(values.shape, dtype=bool)
        mask[np.nonzero(order != STOP)[0], order[order != STOP]] = True
        cost = mask.sum(axis=1).astype(float)
        return Acquisition(mask, cost, proba, order, self.classes_[proba.argmax(axis=1)])
