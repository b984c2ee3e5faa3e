"""One file for each method. ``significance`` is the paper's, and the others start from it.

A method with other directions is ``replace(SR, title=..., directions=...)``, and must also say

- ``sensitivity=by_probing`` and ``converges=False``, unless its fit is a polynomial in A;
- ``test=``, unless its direction is the one that takes most of the lack of fit;
- ``isotropic=False``, if it treats predictors one by one.

It then needs a function in ``fitting``, and its name in ``__init__`` and ``sklearn.METHODS``.
"""
