"""The package's public names."""

import neurosru


def test_each_public_name_is_there_and_documented():
    fixed = {"analyse", "extract", "read_profiles", "read_results", "read_sequences", "Profiles", "Results"}
    assert fixed < set(neurosru.__all__)
    for name in set(neurosru.__all__) - {"__version__"}:
        assert getattr(neurosru, name).__name__ == name and getattr(neurosru, name).__doc__
