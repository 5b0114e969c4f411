import pickle

import numpy as np
import pytest
from helpers import TINY
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import neurosim
from neurosim.adapters.scikit_learn import VentralFeatures
from neurosim.io.bundled import PHOTOGRAPHS

RNG = np.random.default_rng(0)
LABELS = np.arange(24) % 2
BARS = np.array([np.sin(np.indices((48, 48))[label] * 0.9 + RNG.uniform(0, 7)) for label in LABELS])
IMAGES = 0.5 + 0.2 * BARS + RNG.uniform(-0.2, 0.2, BARS.shape)


def features(**options):
    return VentralFeatures(rule="imprint", settings=TINY, **options)


def test_a_search_learns_in_each_fold_and_tells_bars_apart():
    pipeline = make_pipeline(features(layers="c2b"), StandardScaler(), RidgeClassifier())
    grid = {"ventralfeatures__settings": [TINY | {"layers.s2b.types": types} for types in (2, 3)]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(IMAGES, LABELS)
    assert search.best_score_ > 0.9
    assert cross_val_score(pipeline, IMAGES, np.arange(24) // 2 % 2, cv=2).mean() < 0.8
    types = search.best_params_["ventralfeatures__settings"]["layers.s2b.types"]
    assert len(search.best_estimator_[0].model_.weights["s2b"][0]) == types


def test_it_equals_learning_and_extracting_whatever_the_form_of_x():
    model = neurosim.learn("standard-small", IMAGES[:8], rule="imprint", settings=TINY)
    expected, fitted = neurosim.extract(model, IMAGES[8:], layers="c2", grid=2)["c2"], features(layers="c2", grid=2)
    assert_array_equal(pickle.loads(pickle.dumps(fitted.fit(IMAGES[:8]))).transform(list(IMAGES[8:])), expected)
    flat = clone(fitted).set_params(image_shape=(48, 48)).set_output(transform="pandas").fit(IMAGES[:8].reshape(8, -1))
    assert_array_equal(table := flat.transform(IMAGES[8:].reshape(16, -1)), expected)
    assert table.columns[1] == "c2_1"
    files = np.array(sorted(map(str, PHOTOGRAPHS.glob("*.png"))))[[3, 0]]
    bundled = VentralFeatures(learn=False, layers="c3").fit_transform(files)
    assert_array_equal(bundled, neurosim.extract("standard-small", PHOTOGRAPHS)["c3"][[3, 0]])


def test_what_is_no_list_of_images_is_refused():
    with pytest.raises(NotFittedError):
        features().transform(IMAGES)
    with pytest.raises(neurosim.NeurosimError, match="image_shape"):
        features().fit(IMAGES.reshape(24, -1))
    with pytest.raises(neurosim.NeurosimError, match="one picture for each"):
        features().fit(IMAGES).transform([IMAGES[:2]])


def test_estimator_contract():
    rows = IMAGES.reshape(24, -1)
    estimator = VentralFeatures(learn=False, layers="c1", grid=2, image_shape=(48, 48)).fit(rows)
    assert estimator.n_features_in_ == 48 * 48
    assert get_tags(estimator).input_tags.three_d_array
    for samples, message in (rows * np.nan, "NaN"), (rows[:, :-1], "2303 features"), (rows[:0], "0 sample"):
        for method in estimator.transform, clone(estimator).fit:
            with pytest.raises(ValueError, match=message):
                method(samples)
    with pytest.raises(ValueError, match="NaN"):
        VentralFeatures(learn=False).fit(IMAGES * np.nan)
