"""The default learner as a scikit-learn regressor. Nothing else in otttn imports scikit-learn."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from otttn.api.arguments import as_sample, column_names
from otttn.api.laws.marginals import own_random_stream
from otttn.api.passive import TreeTensorAlgorithm


class TreeTensorRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """``TreeTensorAlgorithm`` for pipelines and cross-validation. After ``fit``, its result is ``result_``.

    Parameters
    ----------
    distribution : ot.Distribution, optional
        The law of the features as this step receives them. By default it is estimated from them.
    tolerance : float, optional
        The error, over the output's deviation, at which to stop.
    loss : str
        ``"square"``, or ``"robust"`` for a table with bad rows.
    random_state : int, RandomState or None
        It seeds the fit. OpenTURNS' own generator is left as it was.
    """

    def __init__(
        self, distribution: Any = None, tolerance: float | None = None, loss: str = "square", random_state: Any = 0
    ) -> None:
        self.distribution, self.tolerance, self.loss, self.random_state = distribution, tolerance, loss, random_state

    def fit(self, X: Any, y: Any) -> TreeTensorRegressor:
        names, targets = column_names(X), column_names(y)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        inputs, outputs = (as_sample(table, own) if own else table for table, own in ((X, names), (y, targets)))
        algorithm = TreeTensorAlgorithm(inputs, outputs, self.distribution)
        algorithm.setTolerance(self.tolerance)
        algorithm.setLoss(self.loss)
        algorithm.setVerbose(False)
        with own_random_stream(int(check_random_state(self.random_state).randint(2**31 - 1))):
            algorithm.run()
        self.result_, self._target_shape = algorithm.getResult(), y.shape[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """With ``return_std``, also how far a new observation may be from each prediction."""
        check_is_fitted(self)
        X, shape = validate_data(self, X, reset=False), (-1, *self._target_shape)
        means = self.result_.predict(X).reshape(shape)
        return (means, self.result_.predictStandardDeviation(X).reshape(shape)) if return_std else means
