from pathlib import Path

import pandas as pd
import pytest

from neurosru.design.formula import parse_formula
from neurosru.design.sample import Specification
from neurosru.design.sampling import select_sample
from neurosru.errors import InputError
from neurosru.study.preview import preview
from neurosru.study.question import Question
from neurosru.tables.matching import join
from neurosru.tables.subjects import read_subjects

MANIFESTS = Path(__file__).parents[2] / "data_manifests"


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


def test_redcaps_record_id_is_explained_once(read):
    with pytest.raises(InputError, match="Name that column 'subject'. REDCap's record_id") as caught:
        read("record_id,mri_code,group\n1,a7,PD\n2,b9,HC\n")
    assert len(caught.value.problems) == 1


def test_many_repeated_subjects_are_reported_once(read):
    with pytest.raises(InputError, match="subject 0 is on lines 2, 22, and 19 other subjects") as caught:
        read("subject\n" + "".join(f"{k % 20}\n" for k in range(40)))
    assert len(caught.value.problems) == 1


@pytest.mark.parametrize("index", [None, "participant_id", "scan code"])
def test_a_data_frame_has_its_ids_in_a_column_or_a_named_index(index):
    frame = pd.DataFrame({index or "Subject": [7, 8], "Age": [60.25, None], "site": ["1", "2"]})
    subjects = read_subjects(frame.set_index(index) if index else frame)
    assert subjects.table.to_dict("list") == {"subject": ["7", "8"], "age": ["60.25", ""], "site": ["1", "2"]}
    assert (subjects.dtypes["age"], subjects.dtypes["site"]) == ("number", "text")


def test_a_frames_row_numbers_are_no_ids():
    with pytest.raises(InputError, match="which of group holds the IDs"):
        read_subjects(pd.DataFrame({"group": ["PD", "HC"]}))


def joined(subjects, ids, sessions=None):
    """Each scan's value of the column ``row``."""
    roster = join(subjects, ids, sessions or {})
    return roster.subjects.table["row"][roster.scanned].to_dict()


def test_ids_join_by_value(read):
    roster = join(read("subject,row\nsub-01,a\n02,b\nNA,c\n04,d\n"), ["NA", "sub-02", "09", "01"], {})
    assert roster.subjects.table["row"].to_dict() == {
        "01": "a",
        "sub-02": "b",
        "04": "d",
        "09": "",
        "NA": "c",
    }
    assert list(roster.subjects.ids[~roster.scanned]) == ["04"]
    assert list(roster.subjects.ids[~roster.described]) == ["09"]


def test_ids_that_differ_only_in_zeros_are_different_people_when_both_match(read):
    assert joined(read("subject,row\n7,a\n007,b\n"), ["007", "7"]) == {"007": "b", "7": "a"}


@pytest.mark.parametrize(("ours", "theirs"), [("7", "007"), ("1000", "1e3"), ("7.0", "7"), ("pd_1", "PD01")])
def test_mangled_ids_are_refused(read, ours, theirs):
    with pytest.raises(InputError, match=f"'{theirs}' and '{ours}'"):
        join(read(f"subject\n{ours}\n100\n"), [theirs, "100"], {})


def test_no_id_in_common(read):
    with pytest.raises(InputError, match=r"\(a\) has none of the profiles' IDs \(b\)"):
        join(read("subject\na\n"), ["b"], {})


def test_a_session_column_picks_among_a_persons_scans(read):
    subjects, ids = read("subject,session,row\n01,2,a\n02,ses-01,b\n"), ["01_ses-1", "01_ses-2", "02_ses-1"]
    assert joined(subjects, ids) == {"01_ses-1": "", "01_ses-2": "a", "02_ses-1": "b"}


def test_a_persons_only_scan_takes_the_row_of_its_own_session(read):
    subjects = read("subject,session,row\n01,1,a\n01,2,b\n02,1,c\n")
    assert joined(subjects, ["01", "02"], {"01": "2", "02": "2"}) == {"01": "b", "02": ""}


def test_a_row_without_a_session_describes_all_of_a_persons_scans(read):
    ids = ["01_ses-1", "01_ses-2_run-2", "02_acq-fast"]
    assert joined(read("subject,row\nsub-01,a\n02,b\n"), ids) == dict(zip(ids, "aab", strict=True))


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
    found = design_of(data / "participants_tables" / name, **design)
    assert (found.term.levels, found.sizes) == (levels, counts)


def design_of(path, **options):
    return preview(read_subjects(path), Question(**options), ["CST"]).design


@pytest.mark.parametrize(("name", "rows"), [("ds000245", 45), ("ds002778", 31), ("ds004392", 58)])
def test_real_tables_without_groups(data, name, rows):
    path = data / "participants_tables" / name / "participants.tsv"
    assert len(read_subjects(path).table) == rows
    with pytest.raises(InputError, match="no column 'group'.*`group`"):
        design_of(path)


def test_real_table_with_empty_ages(data):
    path = data / "participants_tables/afq_ms/subjects.csv"
    assert design_of(path, group="MultipleSclerosis").n == 29
    with pytest.raises(InputError, match="nobody in group '1' is left.*no value for age"):
        design_of(path, group="MultipleSclerosis", covariates=["Age"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("template.tsv", {}),
        ("template_paired.tsv", {"paired": "subject"}),
        ("template_visits.tsv", {"formula": "group*years", "blocks": "subject"}),
    ],
)
def test_shipped_manifests_load(name, options):
    subjects = read_subjects(MANIFESTS / name)
    formula = parse_formula(options.pop("formula", "group"))
    sample = select_sample(subjects, Specification(formula, written=True, **options))
    assert len(sample.ids) == len(subjects.path.read_text().splitlines()) - 1


def test_an_unnamed_index_holds_the_ids_only_if_it_is_text():
    assert read_subjects(pd.DataFrame({"age": [50, 60]}, index=["b", "a"])).ids.tolist() == ["b", "a"]
    with pytest.raises(InputError, match="Name that column 'subject'"):
        read_subjects(pd.DataFrame({"age": [50, 60]}, index=[7, 3]))


def test_a_row_without_a_session_fills_the_blanks_of_those_with_one(read):
    rows = "subject,session,group,years\na,,PD,\na,1,,0\na,2,{},1.5\nb,,HC,0\n"
    assert read(rows.format("PD")).table[["group", "years"]].to_records().tolist() == [
        ("a_ses-1", "PD", "0"),
        ("a_ses-2", "PD", "1.5"),
        ("b", "HC", "0"),
    ]
    with pytest.raises(InputError, match="subject a is on lines 2, 3, 4"):
        read(rows.format("HC"))
