from cubake.formats.core_metadata import CoreMetadata, parse_core_metadata


def test_a_repeated_or_unknown_field_hides_nothing():
    text = (
        "Name: a\nName: b\nVersion: one\nColour: é\nRequires-Dist: x\nRequires-Dist: y\n\nName: c"
    )
    assert parse_core_metadata(text) == CoreMetadata("a", "one", ("x", "y"))
