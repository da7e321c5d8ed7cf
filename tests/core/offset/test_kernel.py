import io
from collections import defaultdict

import numpy as np
import pytest

from dpa_core.offset import kernel
from dpa_core.offset.layout import lay_out
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.settings import FeatureSet, OffsetSettings
from tests.core.offset.reference import Reference
from tests.core.offset.streams import FEATURES, awkward_stream, saved, text


def parameters_of(model):
    """The saved weights, under the reference's keys."""
    arrays, features, settings = np.load(io.BytesIO(saved(model))), model.features, model.settings
    count = len(features.user)
    lengths = {
        "user": 1 + (count - 1) * settings.pair_size + settings.solo_size,
        "product": 1 + count * (count - 1) // 2 * settings.pair_size + count * settings.solo_size,
        "similarity": 1,
    }
    names = [(side, name) for side in lengths for name in getattr(features, side)]
    names.append(("product", "default product"))
    texts = [arrays["text"][entry["begin"] : entry["end"]].tobytes().decode() for entry in arrays["entries"]]
    parameters = {}
    for entry, value in zip(arrays["entries"], texts, strict=True):
        side, name = names[entry["feature"]]
        if entry["row"] >= 0:
            key = (name, texts[entry["scope"]] if entry["scope"] >= 0 else None, value)
            parameters[key] = arrays[side][entry["row"], 0, : lengths[side]].astype(float)
    return parameters


def reference_for(features, settings, frame):
    """Starts from the model's first vectors, which events of weight zero make and leave alone."""
    model = OffsetModel(features, settings)
    model.learn(frame, np.zeros(frame.height), np.zeros(frame.height))
    return Reference(features, settings, parameters_of(model))


@pytest.mark.parametrize(
    ("features", "changes"),
    [
        (FEATURES, {}),
        (FEATURES, {"own_vector_after": 9, "l2": 0.05, "scalar_step_size": 0.3}),
        (FEATURES, {"pair_size": 9, "solo_size": 17}),
        (FEATURES, {"pair_size": 0}),
        (FEATURES, {"solo_size": 0}),
        (FeatureSet(("age", "interests", "section", "slots", "absent"), ("product_id", "frequency")), {}),
        (FeatureSet(("age",), ("interests",)), {}),
        (FeatureSet(product=("advertiser_id", "product_id")), {}),
        (FeatureSet(user=("age", "section")), {}),
        (FeatureSet(), {}),
    ],
)
def test_kernel_matches_the_reference(features, changes):
    frame, labels, weights = awkward_stream(250)
    settings = OffsetSettings(**changes)
    reference, model = reference_for(features, settings, frame), OffsetModel(features, settings)

    expected = [reference.learn(*event) for event in zip(frame.to_dicts(), labels, weights, strict=True)]

    np.testing.assert_allclose(model.learn(frame, labels, weights), expected, rtol=1e-4)
    for key, vector in parameters_of(model).items():
        np.testing.assert_allclose(vector, reference.parameters[key], atol=1e-4, err_msg=str(key))
    complete = frame.drop_nulls().filter(interests="靴|bags")
    if "absent" not in features.user:
        expected = [reference.probability(event) for event in complete.to_dicts()]
        np.testing.assert_allclose(model.scorer().score(complete), expected, rtol=1e-4)


def test_reference_gradients_match_finite_differences():
    frame, labels, _ = awkward_stream(12)
    reference = reference_for(FEATURES, OffsetSettings(solo_spread=0.5, product_spread=0.5), frame)
    for event, label in zip(frame.to_dicts(), labels, strict=True):
        gradients = defaultdict(float)
        for key, gradient in reference.gradients(event, label):
            gradients[key] += gradient
        for key, gradient in gradients.items():
            vector, numeric = reference.parameters[key], []
            for nudge in 1e-6 * np.eye(len(vector)):
                reference.parameters[key] = vector + nudge
                above = reference.loss(event, label)
                reference.parameters[key] = vector - nudge
                numeric.append((above - reference.loss(event, label)) / 2e-6)
            reference.parameters[key] = vector
            np.testing.assert_allclose(gradient, numeric, atol=1e-7)


def test_sizes_are_those_of_the_papers_figure():
    layout = lay_out(FeatureSet(user=("a", "b", "c")), pair_size=4, solo_size=2)
    assert (layout.user_length - 1, layout.product_length - 1) == (10, 18)


def test_one_compiled_kernel_serves_every_shape_and_label_type():
    read_only = np.ones(2)
    read_only.flags.writeable = False
    frame = text(age=[1, 2], product_id=[1, 2])
    for features in (FEATURES, FeatureSet(), FeatureSet(("age",))):
        for labels in ([0, 1], np.array([True, False]), read_only, np.zeros(4, np.float32)[::2]):
            model = OffsetModel(features, OffsetSettings(own_vector_after=1))
            model.learn(frame, labels, labels)
            model.learn_pairs(frame, frame, [0, 1], [1, 1], labels)
            model.scorer().score(frame)
    assert len(kernel.train.signatures) == len(kernel.score.signatures) == 1
