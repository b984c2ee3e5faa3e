"""Tensor regression and N-way factors on the bread data. Run: python -m tests.studies.bread"""

import pandas as pd

import sigmodels as sg
from tests.studies.markdown import table
from tests.support import SHARED

if __name__ == "__main__":
    bread = pd.read_csv(SHARED / "data" / "bread.csv")
    data = {"salt": bread.salt, "panel": bread.iloc[:, 1:].to_numpy().reshape(10, 11, 8)}
    # Each bread was baked twice, and five consecutive folds keep the pairs together.
    fits = {
        "sr": sg.sr("salt ~ panel", data, cv=5),
        "sr_factors": sg.sr_factors("salt ~ panel", data, cv=5),
    }
    found = sg.compare(fits)[["ncomp", "rmsecv", "q2"]].reset_index()
    print(
        table(
            found.assign(
                **{
                    "first p-value": [f"{fit.directions.pvalue[1]:.1e}" for fit in fits.values()],
                    "coef.shape": [fit.coef.shape for fit in fits.values()],
                }
            )
        )
    )
    modes = zip(("attribute", "judge"), fits["sr_factors"].modes["inputs"])
    weights = [[name, ", ".join(f"{v:.2f}" for v in mode[1])] for name, mode in modes]
    print(table(pd.DataFrame(weights, columns=["mode", "the first factor's weights"])))
