import pytest

from tests.reading.reading import read_all


@pytest.fixture
def read(tmp_path):
    def value_or_reason(text, name="y", **entry):
        (tmp_path / entry.get("file", "stdout.log")).write_bytes(text if isinstance(text, bytes) else text.encode())
        result = read_all(tmp_path, entry, name)
        return result.values[name] if result.values else result.read_faults[name].message

    return value_or_reason
