"""Which operators count towards the shares that we report, and how many samples each gets."""

import re

# Matrix factorizations and solvers, and what needs them.
_FACTORIZATIONS = r"""
    cholesky\w* | geqrf | ormqr | lu\w* | svd\w* | pca_lowrank | pinverse | triangular_solve
  | logdet | norm\.nuc
  | linalg\.(cholesky\w* | cond | det | slogdet | eig\w* | householder_product | inv\w* | ldl\w*
      | lstsq | lu\w* | matrix_rank | matrix_sqrth | pinv | polar | qr | solve\w* | svd\w*
      | tensorinv | tensorsolve)
"""
# Bessel functions, the gamma function's family, and orthogonal polynomials.
_SPECIAL = r"""
    i0 | \w*gamma\w* | signal\.windows\.kaiser
  | special\.(i[01]e? | airy_ai | \w*bessel\w* | polygamma | zeta | \w*polynomial\w*)
"""
# Some of their samples draw nothing, such as the empty ones. Those are still tested.
_RANDOM = r"rand\w* | bernoulli | nn\.functional\.(\w*dropout\w* | fractional_max_pool\dd | rrelu)"
_LEFT_OUT = re.compile(rf"({_FACTORIZATIONS} | {_SPECIAL} | {_RANDOM})(\.\w+)?", re.VERBOSE)


def counts(name: str) -> bool:
    return not _LEFT_OUT.fullmatch(name)


def default_limit(dtype: str) -> int:
    """The samples of the other types mostly repeat the shapes and options of float32."""
    return 24 if dtype == "float32" else 6
