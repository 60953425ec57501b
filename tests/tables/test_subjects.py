from pathlib import Path

import pytest

from neurosru.design.sample import match_subjects, select_sample
from neurosru.errors import InputError
from neurosru.tables.subjects import read_subjects

SOURCE = Path("nodes.csv")
TEMPLATES = sorted((Path(__file__).parents[2] / "data_manifests").glob("*.tsv"))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "subjects.csv").write_text(text, encoding="utf-8")
        return read_subjects(tmp_path / "subjects.csv", **options)

    return read


@pytest.mark.parametrize(
    "header", ["subject,group", "participant_id,Group", "subjectID,GROUP", "Subject ID,group "]
)
def test_ids_stay_text_under_any_header(read, header):
    subjects = read(f"{header}\n007,a\nNA,NA\n1e3,n/a\n")
    assert subjects.table.to_dict() == {
        "subject": {"007": "007", "NA": "NA", "1e3": "1e3"},
        "group": {"007": "a", "NA": "", "1e3": ""},
    }
    assert list(subjects.subset(["1e3", "007"]).table["subject"]) == ["1e3", "007"]


def test_a_persons_rows_are_named_by_session_or_else_by_group(read):
    by_session = read("subject,session_id,group\n01,ses-1,on\nsub-01,2,off\n02,1,on\n")
    assert list(by_session.table.index) == ["01_ses-1", "sub-01_ses-2", "02"]
    assert list(read("subject,drug\n01,on\n01,off\n", group="Drug").table.index) == [
        "01_ses-on",
        "01_ses-off",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,group\n01,PD\n02,PD\nsub-01,pd\n", "subject 01 is on lines 2, 4"),
        ("subject,group\n01,PD\n,PD\n", "line 3.*no subject ID"),
        ("subject,group\n", "no rows"),
        ("participant_id,subject_id\nsub-1,2\nsub-2,1\n", "same IDs to different rows"),
    ],
)
def test_refusals(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_ids_join_by_value_and_the_rest_are_listed(read):
    subjects = read("subject\nsub-01\n02\nNA\n04\n")
    matches, notes = match_subjects(subjects, ["NA", "sub-02", "09", "01"], SOURCE)
    assert matches == {"NA": "NA", "sub-02": "02", "01": "sub-01"}
    assert notes == [
        "In the tensor table but not in the subject table, so left out (1): 09.",
        "In the subject table but not in the tensor table, so left out (1): 04.",
    ]


def test_ids_that_differ_only_in_zeros_are_different_people_when_both_match(read):
    assert match_subjects(read("subject\n7\n007\n"), ["007", "7"], SOURCE) == ({"007": "007", "7": "7"}, [])


@pytest.mark.parametrize(("ours", "theirs"), [("7", "007"), ("1000", "1e3"), ("7.0", "7"), ("pd_1", "PD01")])
def test_mangled_ids_are_refused(read, ours, theirs):
    with pytest.raises(InputError, match=f"'{theirs}' and '{ours}'"):
        match_subjects(read(f"subject\n{ours}\n100\n"), [theirs, "100"], SOURCE)


def test_no_id_in_common(read):
    with pytest.raises(InputError, match=r"No ID of nodes.csv \(b\)"):
        match_subjects(read("subject\na\n"), ["b"], SOURCE)


def test_a_session_column_picks_among_a_persons_scans(read):
    ids = ["01_ses-1", "01_ses-2", "02_ses-1"]
    matches, _ = match_subjects(read("subject,session\n01,2\n02,1\n"), ids, SOURCE)
    assert matches == {"01_ses-2": "01", "02_ses-1": "02"}
    with pytest.raises(InputError, match=r"several scans \(01_ses-1, 01_ses-2\)"):
        match_subjects(read("subject\n01\n02\n"), ids, SOURCE)


@pytest.mark.parametrize(
    ("name", "design", "levels", "counts"),
    [
        ("ds003490/participants.tsv", {"covariates": ["age", "sex"]}, ("PD", "CTL"), (25, 25)),
        ("ds004584/participants.tsv", {"covariates": ["age", "gender"]}, ("PD", "Control"), (100, 49)),
        ("ds001378/participants.tsv", {"covariates": ["gender"]}, ("SCA2", "CONTROL"), (9, 16)),
        ("tractseg/subjects.txt", {"covariates": ["Age"]}, ("1", "0"), (4, 3)),
    ],
)
def test_real_tables_with_groups(data, name, design, levels, counts):
    sample = select_sample(read_subjects(data / "participants_tables" / name), **design)
    assert (sample.levels, (sample.first.sum(), (~sample.first).sum())) == (levels, counts)


@pytest.mark.parametrize(("name", "rows"), [("ds000245", 45), ("ds002778", 31), ("ds004392", 58)])
def test_real_tables_without_groups(data, name, rows):
    subjects = read_subjects(data / "participants_tables" / name / "participants.tsv")
    assert len(subjects.table) == rows
    with pytest.raises(InputError, match="no column 'group'.*--group"):
        select_sample(subjects)


def test_real_table_with_empty_ages(data):
    path = data / "participants_tables/afq_ms/subjects.csv"
    assert len(select_sample(read_subjects(path), group="MultipleSclerosis").subjects) == 29
    with pytest.raises(InputError, match="nobody in group '1' is left.*no value for age"):
        select_sample(read_subjects(path), group="MultipleSclerosis", covariates=["Age"])


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.name)
def test_shipped_manifests_load(path):
    subjects = read_subjects(path)
    sample = select_sample(subjects, paired="subject" if "session" in subjects.table else None)
    assert len(sample.subjects) == len(path.read_text().splitlines()) - 1
