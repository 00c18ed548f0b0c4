"""The sparse factors, against dense algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsadaemon.estimation import cholesky


@given(
    st.integers(2, 40), st.floats(0.02, 0.6), st.sampled_from([1, 5]), st.booleans(), st.integers(0, 2**16)
)
def test_any_positive_definite_matrix_is_solved(count, density, sides, is_complex, seed):
    rng = np.random.default_rng(seed)

    def drawn(*shape):
        return rng.normal(size=shape) + 1j * rng.normal(size=shape) if is_complex else rng.normal(size=shape)

    rows = drawn(count, count) * (rng.random((count, count)) < density)
    gain, right = rows.conj().T @ rows + np.eye(count), drawn(count, sides)
    pairs = np.argwhere(gain)
    pattern, places = cholesky.analyse(count, pairs)
    factors, solved = np.zeros(pattern.size, gain.dtype), right.copy()
    factors[places[places >= 0]] = gain[tuple(pairs[places >= 0].T)]
    cholesky.factor(pattern, factors)
    cholesky.solve(pattern, factors, solved)
    assert solved == pytest.approx(np.linalg.solve(gain, right), abs=1e-9)
