"""The default intervals for means and for new observations."""

import numpy as np
from dataclasses import replace


def for_means(fit, coefs, noise):
    return replace(coefs, centre=fit.coef)


def needs_validation(fit):
    return True


def for_observations(fit, lin, cv):
    return lin
