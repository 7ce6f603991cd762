import pytest


@pytest.fixture
def onnx_path(tmp_path):
    """Where a test may write a model. pytest keeps its folders, so what is large is removed."""
    yield tmp_path / "model.onnx"
    for file in tmp_path.iterdir():
        if file.is_file() and file.stat().st_size > 1 << 20:
            file.unlink()


@pytest.fixture(scope="module")
def node_cases(pytestconfig):
    import node_tests

    return node_tests.collect(pytestconfig.cache.mkdir("onnx-node-tests"))
