import pytest

from neurosru import InputError
from neurosru.study.settings import load_settings


def test_a_recipes_paths_start_at_its_folder_and_options_win(tmp_path):
    recipe = tmp_path / "recipe.toml"
    text = "out = 'results'\nseed = 3\nnodes = 20\ncompare = [1, 0]\ntract-space = 'native'\n"
    recipe.write_text(text + "covariates = 'age, sex'\n[tract]\nLM1 = '{subject}/a=b.nii'\n", "utf-8-sig")
    settings = load_settings({"seed": "0"}, recipe)
    assert (settings.seed, settings.nodes, settings.tract_space) == (0, 20, "native")
    assert (settings.compare, settings.covariates) == (("1", "0"), ("age", "sex"))
    assert settings.path("out") == tmp_path / "results"
    assert settings.inputs.tract == {"LM1": str(tmp_path / "{subject}" / "a=b.nii")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("covariate = 'age'", "covariate: no such option. Did you mean covariates"),
        ("permutations = 0", "permutations: .*got 0"),
        ("refit = 'fast'", "'newton' or 'full'; got 'fast'"),
        ("compare = 'PD'", "exactly two groups"),
        ("tract = ['LM1=a', 'LM1=b']", "each tract once"),
        ("tract = 'a.nii'", "NAME=PATH"),
        ("nodes = 1", "nodes: .*equal to 2; got 1"),
        ("nodes = 'LM1=33,RM1=5000'", "nodes: .*2000; got '5000'"),
        ("jobs = 0", "number of workers"),
        ('out = "C:\\Users"', "single quotes"),
    ],
)
def test_a_faulty_recipe_is_named(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=f"recipe.toml.*{message}"):
        load_settings({}, tmp_path / "recipe.toml")
