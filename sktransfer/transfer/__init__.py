"""Transfer functions: what a hidden unit computes.

Equation numbers are those of Duch and Jankowski, "New neural transfer functions".
N is the number of features, and sigma the logistic function.
"""

from .._runtime.storage import publish
from ._bars import GaussianBar, SigmoidalBar
from ._base import Transfer
from ._biradial import Biradial, SemiBiradial, TwoSlopeBiradial
from ._catalogue import available_transfers, get_transfer
from ._contract import check_transfer
from ._ellipsoidal import (
    EllipsoidalGaussian,
    EllipsoidalLogistic,
    EllipsoidalQuadratic,
    Mahalanobis,
    NormalizedGaussian,
    QuadraticProduct,
)
from ._fan_in import (
    Algebraic,
    Arctan,
    Logistic,
    Lorentzian,
    Multistep,
    RidgeMultiquadric,
    Semilinear,
    Softsign,
    Step,
    Tanh,
)
from ._radial import (
    Distance,
    Gaussian,
    InverseMultiquadric,
    InverseQuadratic,
    InverseQuartic,
    Multiquadric,
    ThinPlate,
)
from ._rotated import (
    ObliqueWindowProduct,
    ObliqueWindowSum,
    RotatedBiradial,
    RotatedSemiBiradial,
)
from ._universal import Circular, Conic, ExpQuadratic, GaussianLorentzian

__all__ = [
    "Algebraic",
    "Arctan",
    "Biradial",
    "Circular",
    "Conic",
    "Distance",
    "EllipsoidalGaussian",
    "EllipsoidalLogistic",
    "EllipsoidalQuadratic",
    "ExpQuadratic",
    "Gaussian",
    "GaussianBar",
    "GaussianLorentzian",
    "InverseMultiquadric",
    "InverseQuadratic",
    "InverseQuartic",
    "Logistic",
    "Lorentzian",
    "Mahalanobis",
    "Multiquadric",
    "Multistep",
    "NormalizedGaussian",
    "ObliqueWindowProduct",
    "ObliqueWindowSum",
    "QuadraticProduct",
    "RidgeMultiquadric",
    "RotatedBiradial",
    "RotatedSemiBiradial",
    "SemiBiradial",
    "Semilinear",
    "SigmoidalBar",
    "Softsign",
    "Step",
    "Tanh",
    "ThinPlate",
    "Transfer",
    "TwoSlopeBiradial",
    "available_transfers",
    "check_transfer",
    "get_transfer",
]

publish(__name__)
