"""The Tecator meat spectra."""

from importlib import resources

import pandas as pd


def tecator() -> pd.DataFrame:
    """Return near-infrared spectra of 215 samples of chopped meat, with their composition.

    The data were recorded by Tecator AB on an Infratec Food and Feed Analyzer, and are in the
    public domain. Tecator asks that a publication of results from them name the instrument and
    the company; its permission note is in ``tecator.txt``, beside this module.

    Returns
    -------
    DataFrame
        ``water``, ``fat`` and ``protein`` in percent, then the absorbances ``x001`` to ``x100``
        from 850 to 1050 nm.

    Notes
    -----
    22 rows exactly repeat an earlier one, which flatters any error measured on held-out rows.

    Examples
    --------
    >>> import sigmodels as sg
    >>> sg.datasets.tecator().drop_duplicates().shape
    (193, 103)
    """
    with resources.files(__package__).joinpath("tecator.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file).copy()  # a copy joins the columns into one block
