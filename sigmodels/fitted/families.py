"""The results of responses that are not continuous: proportions, counts and classes."""

from typing import Any

import numpy as np

from sigmodels.data.memory import InMemory
from sigmodels.fitted.results import Data, Results, scaled_fits
from sigmodels.inference.discriminant import Discriminant, Logistic
from sigmodels.inference.generalized.families import FAMILIES, Outcomes
from sigmodels.inference.generalized.model import GeneralizedModel
from sigmodels.inference.generalized.sequence import GeneralizedFits
from sigmodels.inference.model import Model
from sigmodels.inference.monitoring import ALARM
from sigmodels.inference.sequence import FitSequence, Method
from sigmodels.options import Options
from sigmodels.reports.validation import ClassesValidation
from sigmodels.results.classes import ClassMembers
from sigmodels.results.generalized import GeneralizedMembers
from sigmodels.tables.cells import label_of


class GeneralizedResults(Results, GeneralizedMembers, families=tuple(FAMILIES)):
    """A fit with ``family="binomial"`` or ``"poisson"``.

    ``params`` are on the scale of the link, and predictions on that of the response. ``ssr`` and
    ``tss`` are deviances, so ``rsquared`` is the share of deviance explained, and ``cv.rmsep`` the
    root of the mean held-out deviance. ``scale`` is the dispersion.
    """

    @staticmethod
    def _chosen(data: Data, source: Method | FitSequence, options: Options) -> Model:
        return GeneralizedModel(_generalized(data, source, options.family), options)


class ClassResults(Results, ClassMembers, families=("indicators", "logistic")):
    """A fit whose response is a factor.

    ``params`` are of each class's indicator; with two classes, of the second's. Where
    ``settings["family"]`` is "logistic", they are its log odds.
    """

    def validate(self, new: Any, limit: float = ALARM) -> ClassesValidation:  # type: ignore[override]
        """Measure how well a test set is classified.

        Parameters
        ----------
        new : DataFrame or dict
            Rows that the model has not seen, with their classes.
        limit : float
            The level of the T2 and Q limits.

        Returns
        -------
        ClassesValidation
            With ``table``, ``confusion``, ``log_loss``, ``summary()`` and ``plot()``.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("C(fat > 20) ~ x001 + ... + x100", meat[:120])
        >>> res.validate(meat[120:]).table.accuracy.item() > 0.9
        True
        """
        return ClassesValidation(self, new, limit)

    @staticmethod
    def _chosen(data: Data, source: Method | FitSequence, options: Options) -> Model:
        assert isinstance(data, InMemory) and data.classes is not None
        rows = data.classes, data.precisions
        linear = options.noise_variance is not None or options.published
        if data.rows.n_responses == 1 and options.own_defaults and not (data.untuned or linear):
            return Logistic(_generalized(data, source, "binomial"), options, *rows)
        method = source.untuned if isinstance(source, GeneralizedFits) else source
        return Discriminant(scaled_fits(data, method, options), options, *rows)


def kind_of(data: Data) -> type[Results]:
    """Return the class of result that some data calls for."""
    if data.options.family != "gaussian":
        return GeneralizedResults
    return Results if data.design.classes is None else ClassResults


def _generalized(data: Data, source: Method | FitSequence, family: str) -> GeneralizedFits:
    assert isinstance(data, InMemory)
    if isinstance(source, GeneralizedFits):
        return source
    method = source.untuned if isinstance(source, FitSequence) else source
    return GeneralizedFits(data, method, _outcomes(data, family))


def _outcomes(data: InMemory, family: str) -> Outcomes:
    """Refuse responses that the family cannot have."""
    y, design, most = data.responses[:, 0], data.design, 1 if family == "binomial" else np.inf
    if design.classes is not None and (family != "binomial" or design.y_labels[1:]):
        raise ValueError(f'for these {len(design.classes)} classes, leave out family="{family}"')
    if design.y_labels[1:]:
        raise ValueError(
            f'family="{family}" takes one response, since each has weights of its own. For '
            "successes out of some trials, write cbind(successes, failures) ~"
        )
    if (wrong := (y < 0) | (y > most)).any():
        rule = "0 or 1, or a share with its trials as weights=" if most == 1 else "0 or more"
        raise ValueError(
            f"a {family} response must be {rule}, but {design.y_labels[0]!r} is {y[wrong][0]:g} in "
            f"row {label_of(data.index, int(wrong.argmax()))}"
        )
    if not y.any() or (y == most).all():
        raise ValueError(f"{design.y_labels[0]!r} is {y[0]:g} in every row, so there is no model")
    return FAMILIES[family](y, data.precisions, 0 * y if data.offset is None else data.offset)
