"""A first fit, on the Tecator meat spectra: ``python -m sigmodels``."""

import sigmodels as sg

if __name__ == "__main__":
    meat = sg.datasets.tecator().drop_duplicates()
    test = meat[::4]
    res = sg.sr("fat ~ snv(savgol(x001 + ... + x100, 5, deriv=2))", meat.drop(test.index))
    print(res.summary())

    intervals = res.get_prediction(test).summary_frame().assign(measured=test.fat)
    shown = intervals[["measured", "mean", "obs_ci_lower", "obs_ci_upper"]].head(3).round(1)
    print("\nNew samples, with 95% prediction intervals")
    print(shown.set_axis(["measured", "predicted", "lower", "upper"], axis=1))
    figures = res.validate(test).table.loc["fat"]
    print(
        f"All {len(test)}: RMSEP {figures.rmsep:.2f}, and {figures.coverage:.0%} in their intervals"
    )
