import pytest


@pytest.fixture(scope="module")
def dataset(request, tmp_path_factory):
    """The module's `export`, built once."""
    return request.module.export.build(tmp_path_factory.mktemp("cases"))
