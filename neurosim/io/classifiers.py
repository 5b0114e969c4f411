"""The read-out that a result keeps, with the model that it reads."""

import h5py
import numpy as np

from neurosim.io.arrays import read_array, write_array
from neurosim.io.files import read_attributes
from neurosim.io.models import provenance, read_model, write_model
from neurosim.model.result import Classifier


def write_classifier(group: h5py.Group, classifier: Classifier) -> None:
    group.attrs.update({"readout": classifier.readout, "layers": ",".join(classifier.layers), "grid": classifier.grid})
    write_array(group, "classes", np.array(classifier.classes, object))
    group.create_group("arrays").update(classifier.arrays)
    if classifier.model:
        group.create_group("model").attrs.update(provenance(classifier.model))
        write_model(group["model"], classifier.model)


def read_classifier(group: h5py.Group) -> Classifier:
    own, arrays = read_attributes(group), {key: dataset[()] for key, dataset in group["arrays"].items()}
    model = read_model(group["model"], group["model"].attrs["model"]) if "model" in group else None
    classes, layers = read_array(group["classes"]).tolist(), tuple(str(own["layers"]).split(","))
    return Classifier(classes, str(own["readout"]), arrays, layers, own["grid"], model)  # type: ignore[arg-type]
