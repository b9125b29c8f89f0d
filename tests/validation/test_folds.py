import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from jaxreg import validation

KEY = jax.random.key(0)


@given(st.integers(2, 30), st.integers(0, 30))
def test_unshuffled_folds_are_scikit_learns(k, extra):
    expected = KFold(k).split(np.zeros(k + extra))
    np.testing.assert_equal(list(map(tuple, validation.k_fold(None, k + extra, k))), list(expected))


@given(
    st.lists(st.sampled_from("aaabbc"), min_size=23, max_size=23), st.integers(2, 23), st.booleans()
)
def test_stratified_folds_partition_the_rows_and_balance_each_label(labels, k, shuffled):
    folds = validation.k_fold(KEY if shuffled else None, 23, k, stratify=labels)
    assert sorted(np.concatenate([fold.validation for fold in folds])) == list(range(23))
    assert all(sorted(np.concatenate(fold)) == list(range(23)) for fold in folds)
    for label in "abc":
        assert np.ptp([(np.array(labels)[fold.validation] == label).sum() for fold in folds]) <= 1


def test_the_key_shuffles_and_training_rows_are_not_sorted_by_label():
    labels = np.arange(40) // 20
    first, second = (validation.k_fold(jax.random.key(s), 40, stratify=labels)[0] for s in (0, 1))
    assert set(first.validation) != set(second.validation)
    assert np.abs(np.diff(labels[first.train])).sum() > 10


def test_traced_labels_give_the_same_folds():
    labels = np.arange(23) % 3
    split = lambda labels: validation.k_fold(KEY, 23, 3, stratify=labels)  # noqa: E731
    np.testing.assert_equal(jax.device_get(jax.jit(split)(labels)), split(labels))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: validation.k_fold(10, 5), TypeError, "must be a PRNG key"),
        (lambda: validation.k_fold(None, 3, 5), ValueError, "k must be at most"),
        (lambda: validation.k_fold(None, 10**6, 10**6), ValueError, "Use a smaller k"),
        (lambda: validation.k_fold(None, 3, 1), ValueError, "k must be at least 2"),
        (lambda: validation.k_fold(None, 3, 2, stratify=np.eye(3)), ValueError, "argmax"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
