"""skorch's nets, each with a loss-prediction module."""

from skorch import NeuralNetClassifier, NeuralNetRegressor

from skactive.adapters._nets.loss_prediction import LossPrediction


class LearningLossNet(LossPrediction):
    """A `skorch.NeuralNet` for any task, which also learns where its loss is high.

    A small module reads some hidden layers. It averages each over its positions, passes it through
    a linear layer and a ReLU, and maps them all to one number. It trains with the net, by
    :func:`ranking_loss` on random pairs within each mini-batch. The module itself needs no change.

    That joint training can cost a small net accuracy. :class:`~skactive.strategies.LossHerding`
    does without it: give it a stock skorch net, or one of these with `stop_gradient=0`.

    Targets may be an array of any shape, or a list with an entry for each row. Entries that differ
    in shape, such as each image's boxes, reach the criterion as a list of tensors.

    Parameters
    ----------
    module : torch.nn.Module, class or instance
        An instance is copied, and never changed.
    criterion : torch criterion, class or instance
        Any loss. One that returns a value for each row, or has torch's `reduction` attribute, is
        fastest. One that gives a single number for the batch is called again for each row.
    layers : list of str, optional
        The layers whose outputs are read, as named by `module.named_modules()`. By default, the
        inputs of up to four evenly spaced linear or convolutional layers, the last among them.
    loss_weight : float, default=1.0
        The weight of the ranking loss beside the criterion.
    margin : float, default=1.0
        The margin of the ranking loss.
    stop_gradient : float, default=0.6
        The share of a fit's epochs after which the ranking loss stops changing `module`, and
        trains the loss module alone. With 0 it never changes it.
    n_units : int, default=128
        The loss module's hidden units for each layer that it reads.
    random_state : int, optional
        Seeds the weights and the training, and leaves the global generators as they were.
    **kwargs
        Any other argument of `skorch.NeuralNet`.

    Attributes
    ----------
    module_, loss_module_ : torch.nn.Module
        The trained net and its loss module.

    References
    ----------
    Yoo and Kweon, "Learning loss for active learning", 2019.

    Examples
    --------
    Two targets for each row, and a criterion that gives a loss for each row:

    >>> import numpy as np
    >>> from torch import nn
    >>> from skactive.nn import LearningLossNet
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> module = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 2))
    >>> net = LearningLossNet(module, nn.PairwiseDistance, layers=["1"], verbose=0)
    >>> net.fit(X, X[:, :2] ** 2).predict_loss(X).shape
    (100,)
    """


class LearningLossClassifier(LossPrediction, NeuralNetClassifier):
    """A `skorch.NeuralNetClassifier` that also learns where its loss is high.

    It takes the parameters of that class and of :class:`LearningLossNet`, and labels of any type.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from torch import nn
    >>> from skactive.nn import LearningLossClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> module = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))
    >>> net = LearningLossClassifier(module, criterion=nn.CrossEntropyLoss, verbose=0)
    >>> net.fit(X, y).predict_loss(X).shape
    (150,)
    """


class LearningLossRegressor(LossPrediction, NeuralNetRegressor):
    """A `skorch.NeuralNetRegressor` that also learns where its loss is high.

    It takes the parameters of that class and of :class:`LearningLossNet`. Predictions have the
    shape of the targets, which may be numbers, vectors or heat maps.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from torch import nn
    >>> from skactive.nn import LearningLossRegressor
    >>> X, y = make_friedman1(random_state=0)
    >>> module = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 1))
    >>> net = LearningLossRegressor(module, verbose=0).fit(X, y / y.std())
    >>> net.predict(X).shape, net.predict_loss(X).shape
    ((100,), (100,))
    """
