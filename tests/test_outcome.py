import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxsurv as js


def test_every_kind_of_row_is_an_interval():
    y = js.Surv([1, 2], [1, 0], entry=[0, 1])
    assert_array_equal([y.entry, y.lower, y.upper], [[0, 1], [1, 2], [1, np.inf]])
    y = js.Surv.interval([0, 1, 2, 3], [4, 1, 5, np.inf], entry=[1, 0, 2, 0])
    assert_array_equal(y.lower, [1, 1, 2, 3])
    assert_array_equal(y.event, [True, True, True, False])
    assert_array_equal(y[1:3].upper, [1, 5])


def test_numpy_times_are_not_rounded():
    time = np.array([1 + 1e-12, 2])
    assert_array_equal(js.Surv(time, [True, False]).lower, time)
    assert js.Surv(time.astype(np.float32)).upper.dtype == np.float32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 2]), r"holds 1, 2\. Say which value is the event.*== 2"),
        (([1, 2], ["dead", "alive"]), "'alive', 'dead'"),
        (([1, 2], [1, np.nan]), "`event` must be 1 or True"),
        (([1, -2], [1, 0]), r"`time` is negative.* row 2 .*found -2"),
        (([np.nan, np.inf], [1, 0]), "rows 1, 2"),
        (([1, 2], [1, 0], [0, 2]), "`entry` is not earlier than `time` in row 2"),
        (([1, 2], [1, 0], [-1, 0]), "`entry` is negative"),
        (([1, 2, 3], [1, 0]), "one value per row"),
    ],
)
def test_bad_rows_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        js.Surv(*arguments)


def test_bad_intervals_and_types_are_refused():
    with pytest.raises(ValueError, match="earlier than `lower` in row 2"):
        js.Surv.interval([1, 3], [2, 2])
    with pytest.raises(ValueError, match="Use inf"):
        js.Surv.interval([1, 3], [2, np.nan])
    with pytest.raises(ValueError, match="`entry` is not earlier"):
        js.Surv.interval([1, 3], [2, 4], entry=[1.5, 0])
    with pytest.raises(TypeError, match="must hold numbers"):
        js.Surv(np.array([1, 2], "timedelta64[D]"))


def test_traced_invalid_rows_become_nan():
    y = jax.jit(js.Surv)(jnp.array([1.0, -1, 2, 3]), jnp.array([1, 1, 2, 0]))
    assert_array_equal(np.isnan(y.lower), [False, True, True, False])
