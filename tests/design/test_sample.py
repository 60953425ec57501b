import numpy as np
import pandas as pd
import pytest

from neurosru.design.sample import balance, select_sample
from neurosru.errors import InputError
from neurosru.tables.subjects import read_subjects

CLEAN = """subject,group,age,sex,site
01,PD,60.5,F,1
02,PD,70,M,2
03,PD,65,M,3
04,Control,50,F,1
05,Control,54,F,2
06,Control,58,M,3
"""
DESIGN = {"covariates": ["age", "sex"], "blocks": "site"}


@pytest.fixture
def select(tmp_path):
    def select(text, **design):
        (tmp_path / "subjects.csv").write_text(text, encoding="utf-8")
        return select_sample(read_subjects(tmp_path / "subjects.csv"), **design)

    return select


def test_an_untidy_table_gives_the_clean_sample(select):
    untidy = (
        "\ufeffCohort 2;;;;\r\nAGE;participant_id;Group;Sex;Site\r\n58;06;Control;M;3\r\n;;;;\r\n"
        "65;sub-03;Pd;Male;3,0\r\n60,5;01;PD;f;1\r\n54;05;Control;F;2\r\n70;02;pd ;m;2\r\n"
        "50;04;control;F;1\r\n"
    )
    for sample in select(CLEAN, **DESIGN), select(untidy, **DESIGN):
        assert [scan[-2:] for scan in sample.subjects] == ["01", "02", "03", "04", "05", "06"]
        assert sample.levels == ("PD", "Control")
        assert sample.first.tolist() == [True] * 3 + [False] * 3
        assert sample.covariates["age"].tolist() == [60.5, 70, 65, 50, 54, 58]
        assert pd.factorize(sample.covariates["sex"])[0].tolist() == [0, 1, 1, 0, 0, 1]
        assert sample.blocks.tolist() == list("123123")


@pytest.mark.parametrize("levels", [("PD", "HC"), ("1", "0"), ("post", "pre"), ("left", "Right"), ("+", "-")])
def test_the_reference_goes_second_unless_the_user_orders_them(select, levels):
    text = "subject,group\na,{1}\nb,{0}\n".format(*levels)
    assert select(text).levels == levels
    assert select(text, compare=(levels[1].lower(), levels[0])).levels == levels[::-1]


def test_a_third_group_is_refused_by_name_or_left_out(select):
    text = CLEAN + "07,MSA,old,M,1\n08,n/a,61,M,1\n"
    with pytest.raises(InputError, match=r"'Control' \(3\), 'MSA' \(1\), 'PD' \(3\).*--compare"):
        select(text)
    assert select(text, compare=("PD", "Control"), **DESIGN).left_out.to_numpy().tolist() == [
        ["07", "MSA", "not in the two groups compared"],
        ["08", "", "no value for group"],
    ]


@pytest.mark.parametrize("missing", ["", "n/a", "NA", "NaN", "#N/A", "-"])
def test_a_missing_covariate_leaves_the_subject_out(select, missing):
    text = CLEAN.replace(",70,", f",{missing},")
    sample = select(text, **DESIGN)
    assert sample.left_out.to_numpy().tolist() == [["02", "PD", "no value for age"]]
    assert sample.covariates["age"].tolist() == [60.5, 65, 50, 54, 58]
    assert len(select(text, covariates=["sex"]).subjects) == 6


@pytest.mark.parametrize("stray", ["seventy", "70 y", ">65", "inf", "1e999", "-999", "#DIV/0!"])
def test_a_stray_word_is_refused(select, stray):
    with pytest.raises(InputError, match=f"column 'age' holds '{stray}' for subject 02"):
        select(CLEAN.replace(",70,", f",{stray},"), **DESIGN)


def test_numbers_with_units_do_not_become_categories(select):
    text = "subject,group,age\n" + "".join(f"{i},{i % 2},{50 + i} y\n" for i in range(12))
    with pytest.raises(InputError, match="neither numbers nor categories"):
        select(text, covariates=["age"])


def test_numbered_sites_are_categories(select):
    assert select(CLEAN, covariates=["site"]).covariates["site"].tolist() == list("123123")


def test_every_problem_is_reported_at_once(select):
    with pytest.raises(InputError) as caught:
        select(CLEAN.replace("70", "old"), compare=("PD", "HC"), covariates=["age", "group"], blocks="sit")
    causes = ["Did you mean --blocks site", "cannot also be a covariate", "asks for 'PD' and 'HC'", "'old'"]
    assert all(cause in problem for cause, problem in zip(causes, caught.value.problems, strict=True))


def test_a_covariate_that_one_group_lacks(select):
    with pytest.raises(InputError, match="nobody in group 'HC' is left.*no value for updrs"):
        select("subject,group,updrs\n1,PD,20\n2,HC,n/a\n", covariates=["updrs"])


@pytest.mark.parametrize(
    "text",
    [
        "participant_id,session,group,person\n01,1,on,x\nsub-01,2,off,x\n02,1,off,y\n02,2,on,y\n",
        "subject,group,person\n01_ses-1,on,x\n01_ses-2,off,x\n02_ses-1,off,y\n02_ses-2,on,y\n",
    ],
)
def test_one_person_twice_needs_a_paired_design(select, text):
    with pytest.raises(InputError, match="01_ses-1.*--paired"):
        select(text)
    assert select(text, paired="person").pairs.tolist() == list("xxyy")


def test_pairing_by_the_id_column(select):
    text = "participant_id,group,twin\n01,on,a\nsub-01,off,b\n02,off,a\n02,on,b\n"
    assert select(text, paired="participant_id").pairs.tolist() == ["01", "01", "02", "02"]
    with pytest.raises(InputError, match="different pairs"):
        select(text, paired="twin")


def test_balance(select):
    table = balance(select(CLEAN, **DESIGN))
    assert table.iloc[:3, :4].to_numpy().tolist() == [
        ["age", "", "65.2 (4.8)", "54.0 (4.0)"],
        ["sex", "F", "1 (33%)", "2 (67%)"],
        ["sex", "M", "2 (67%)", "1 (33%)"],
    ]
    np.testing.assert_allclose(table["smd"], [2.5424, -0.7071, 0.7071, 0, 0, 0], atol=1e-4)
    assert balance(select(CLEAN)).empty
