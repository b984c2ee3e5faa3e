"""From prepared data and a method to the chosen model, whatever the kind of response."""

from dataclasses import replace

import numpy as np

from sigmodels.data.chunks import InChunks
from sigmodels.data.memory import InMemory
from sigmodels.families.discriminant import Discriminant, Logistic
from sigmodels.families.families import FAMILIES, Outcomes
from sigmodels.families.model import GeneralizedModel
from sigmodels.families.sequence import GeneralizedFits
from sigmodels.inference.scaling import most_likely_scaling
from sigmodels.model.model import Model
from sigmodels.model.sequence import FitSequence, Method
from sigmodels.options import Options
from sigmodels.tables.cells import label_of

Data = InMemory | InChunks


def chosen_model(data: Data, source: Method | FitSequence, options: Options) -> Model:
    """Choose a model from a method's fits, or from fits already made."""
    if options.family != "gaussian":
        return GeneralizedModel(_generalized(data, source, options.family), options)
    if data.design.classes is None:
        return Model(_scaled_fits(data, source, options), options)
    assert isinstance(data, InMemory) and data.classes is not None
    rows = data.classes, data.precisions
    linear = options.noise_variance is not None or options.published
    if data.rows.n_responses == 1 and options.own_defaults and not (data.untuned or linear):
        return Logistic(_generalized(data, source, "binomial"), options, *rows)
    method = source.untuned if isinstance(source, GeneralizedFits) else source
    return Discriminant(_scaled_fits(data, method, options), options, *rows)


def _scaled_fits(data: Data, source: Method | FitSequence, options: Options) -> FitSequence:
    """Return a method's fits at the scaling that the options call for, unless they are made."""
    if isinstance(source, FitSequence):
        return source
    auto = options.scale == "auto" and source.scales and data.untuned is None
    scaled = most_likely_scaling(data, source.scaling_margin) if auto else data
    rows, held = scaled.rows, None
    has_both = rows.intercept and rows.n_fixed > 1 and rows.n_predictors
    if has_both and source.holds_fixed and not options.published:
        held = FitSequence(scaled, replace(source, tuned=Method.tuned), scaled.noise).fixed_terms()
    return FitSequence(scaled, source, scaled.noise, held)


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
