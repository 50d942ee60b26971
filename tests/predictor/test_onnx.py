import numpy as np
import onnx
import onnxruntime
import pytest
from predictor import zoo

from coterie.predictor.onnx import onnx_model

pytestmark = pytest.mark.filterwarnings("ignore")


def run(graph, X):
    """ONNX Runtime's labels and probabilities."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    feed = {}
    for column in session.get_inputs():
        if isinstance(X, np.ndarray):
            feed[column.name] = X
        elif column.type == "tensor(string)":
            feed[column.name] = X[column.name].astype(object).fillna("").to_numpy()
        else:
            feed[column.name] = X[column.name].to_numpy(float)
    return session.run(["label", "probabilities"], feed)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", zoo.models())
def test_onnx_runtime_gives_the_librarys_answers(name, n_classes):
    model, X = zoo.fitted(name, n_classes)
    described = zoo.described(model, X)
    graph = onnx_model(described, described.argmax(axis=1), model.classes_, zoo.columns_of(X))
    onnx.checker.check_model(graph, full_check=True)
    labels, probabilities = run(graph, X)
    np.testing.assert_allclose(probabilities, zoo.expected(model, X), 0, 1e-6)
    np.testing.assert_array_equal(labels, probabilities.argmax(axis=1))
