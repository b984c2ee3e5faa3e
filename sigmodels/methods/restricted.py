"""The restriction regressor on a given basis: the paper's section 2."""

from sigmodels.inference.effective_df import with_fixed_directions
from sigmodels.linalg.arrays import Array
from sigmodels.methods.significance import SR
from sigmodels.model.direction_tests import gain_test
from sigmodels.model.sequence import FitSequence, Method
from sigmodels.options import Options
from sigmodels.path.paths import Listed, listed


def restricted_to(basis: Array) -> Method:
    """Return the method whose directions are the columns of the (p, k) ``basis``, in order."""

    def every_column(fits: FitSequence, options: Options) -> int:
        return basis.shape[1] if options.max_ncomp is None else options.max_ncomp

    return Method(
        title="Restriction Regression",
        directions=listed(basis.T),
        path_type=Listed,
        isotropic=False,
        whitens=False,
        scales=False,
        test=gain_test,
        robust_test=gain_test,
        effective_df=with_fixed_directions,
        selectors={**SR.selectors, "all": every_column},
        default_selector="all",
    )
