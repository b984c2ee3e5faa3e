"""A first fit, on the Tecator meat spectra: ``python -m sigmodels``."""

import sigmodels as sg

if __name__ == "__main__":
    meat = sg.datasets.tecator().drop_duplicates()
    held_out = meat.sample(6, random_state=0)
    res = sg.sr("fat + protein ~ x001 + ... + x100", meat.drop(held_out.index))
    print(res.summary(max_terms=8))
    for response in ("fat", "protein"):
        intervals = res[response].get_prediction(held_out).summary_frame()
        print(f"\n95% intervals for the {response} of held-out rows")
        print(intervals.assign(observed=held_out[response]).round(2).to_string())
