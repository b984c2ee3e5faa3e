"""One file for each method. ``significance`` is the paper's, and the others start from it.

A method with other directions is ``replace(SR, title=..., directions=...)``, and must also say

- ``effective_df=by_finite_differences`` and ``converges=False``, unless it is a polynomial in A;
- ``test=``, unless its direction is the one that takes most of the lack of fit;
- ``isotropic=False``, if it treats predictors one by one.

It then needs a function in ``fitting``, and its name in ``__init__`` and ``sklearn.METHODS``.
"""
