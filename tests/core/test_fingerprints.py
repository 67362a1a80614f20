import pytest

from vstory.core import fingerprints
from vstory.core.errors import InputError
from vstory.core.fingerprints import code_fingerprint, hash_path, module_fingerprints

CODE = "def f(x=0):\n    return [x, None, f'{x}']\n"


@pytest.fixture
def of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def fingerprint(code):
        (tmp_path / "mine.py").write_text(code)
        return code_fingerprint("mine")

    return fingerprint


@pytest.mark.parametrize(
    "same",
    [
        '"""About it."""\n' + CODE,
        CODE.replace(":\n", ':  # why\n    """What."""\n'),
        CODE.replace("'", '"').replace(", ", ",\n   "),
        CODE.replace("\n", "\r\n"),
    ],
)
def test_comments_docstrings_and_layout_are_no_code(of, same):
    assert of(same) == of(CODE)


@pytest.mark.parametrize(
    ("old", "new"), [("=0", "=0.0"), ("=0", "=''"), ("=0", ""), ("None, ", ""), ("{x}", "{x} ")]
)
def test_any_other_change_is(of, old, new):
    assert of(CODE.replace(old, new)) != of(CODE)


def test_a_storytellers_code_is_its_own_familys_alone(of):
    of("import vstory\nclass Mine(vstory.GptStoryteller): ...")
    code = module_fingerprints("mine")
    assert {"vstory.models.gpt.model", "vstory.models.data", "vstory.features.store"} < set(code)
    assert not any(word in module for module in code for word in ("lstm", "metrics", "torch"))


def test_a_training_depends_on_no_scoring_code_but_meteor():
    code = module_fingerprints("stages.train", "stages.plan")
    scoring = {module for module in code if module.startswith(("vstory.scoring", "vstory.metrics"))}
    assert scoring == {"vstory.metrics", "vstory.metrics.ngram", "vstory.metrics.ngram.meteor"}


def test_who_imports_the_public_scorer_depends_on_it(of):
    of("from vstory.metrics import score")
    assert "vstory.scoring.fields" in module_fingerprints("mine")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(:", r"mine\.py, line 1"),
        ("DEPENDS_ON = ['gone.txt']", r"there is no .*gone\.txt"),
        ("DEPENDS_ON = list('ab')", "Write it out"),
    ],
)
def test_a_module_that_cannot_be_followed_is_named(of, code, message):
    with pytest.raises(InputError, match=message):
        of(code)


def test_a_folder_is_read_once_and_known_by_its_content(tmp_path, monkeypatch):
    for name in ("here/a/1.jpg", "here/2.jpg", "there/a/1.jpg", "there/2.jpg", "there/.DS_Store"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name[-5:])
    before = hash_path(tmp_path / "here")
    assert hash_path(tmp_path / "there") == before
    read, hash_file = [], fingerprints.hash_file
    monkeypatch.setattr(fingerprints, "hash_file", lambda f: read.append(f.name) or hash_file(f))
    assert (hash_path(tmp_path / "here"), read) == (before, [])
    (tmp_path / "here/2.jpg").write_text("another")
    assert hash_path(tmp_path / "here") != before
    assert read == ["2.jpg"]
