"""Files that are not a whole saved prior, and fits that cannot be saved."""

import json
import pickle

import numpy as np
import pytest
from saved.saved_cases import FILES

import shrinkcast as sc
from shrinkcast.saved.document import write_document

TEXT = (FILES / "1" / "exchangeable.json").read_text("utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT[: len(TEXT) // 2], "damaged .* not complete JSON"),
        (
            TEXT.replace('"measured_rows": [48]', '"measured_rows": [49]'),
            "do not match its checksum",
        ),
        (TEXT.replace('"checksum"', '"sum"'), "do not match its checksum"),
        (TEXT.replace('"format_version": 1', '"format_version": 99'), "format 99, from a newer"),
        (TEXT.replace('"format_version": 1', '"format_version": "x"'), "damaged"),
        ("", "not a saved prior"),
        ("[1, 2]", "not a saved prior"),
        ("[" * 100_000, "not a saved prior"),
        ("estimate,se\n1,2\n", "not a saved prior"),
        (pickle.dumps(np.ones(3)), "not a saved prior"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "pickle",
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    (tmp_path / "prior.json").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(sc.InputError, match=message):
        sc.load(tmp_path / "prior.json")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(sc.InputError, match=r"cannot read .*absent.json: No such file"):
        sc.load(tmp_path / "absent.json")


def test_an_unknown_kind_is_refused_even_with_a_right_checksum(tmp_path):
    document = json.loads(TEXT)
    document["model"]["likelihood"]["kind"] = "something else"
    write_document(tmp_path / "prior.json", document)
    with pytest.raises(sc.InputError, match="a part is missing or wrong"):
        sc.load(tmp_path / "prior.json")


def test_another_layout_of_the_same_data_opens(tmp_path):
    text = json.dumps(json.loads(TEXT), indent=1, sort_keys=True).replace(".0,", ",")
    (tmp_path / "prior.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "from 48 rows" in repr(sc.load(tmp_path / "prior.json"))


def test_a_fit_that_cannot_be_saved_leaves_the_old_file(tmp_path):
    (tmp_path / "prior.json").write_text(TEXT, "utf-8")
    fit = sc.shrink([1, 2, 3, 5, 8], 1, prior=sc.priors.Harmonic(toward=np.arange(5)))
    with pytest.raises(sc.InputError, match="no values for new rows"):
        fit.save(tmp_path / "prior.json")
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [TEXT]
