"""What every page names must exist. test_following.py runs the commands."""

import json
import re
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from urllib.parse import urlsplit

import pytest

from dpa_core.campaigns.file import read_book
from dpa_core.errors import DpaError
from dpa_core.feeds.mapping import Mapping
from dpa_core.settings import Settings, load_settings
from tests.docs.pages import MANUAL, PAGES, ROOT, anchors, blocks, code_spans, commands, links
from tools.reference.commands import leaves

COMMANDS = leaves()
TARGETS = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
_NOT_OUR_SETTING = re.compile(r"\w+\.(csv|json)|spark\.\w+\..+")  # a file, or a property of Spark's own


def dpa_command(words):
    """Its name, and its arguments."""
    for length in (3, 2):
        if (name := " ".join(words[:length])) in COMMANDS:
            return name, words[length:]
    pytest.fail(f"There is no such command: {' '.join(words)}")


def check_targets_and_modules(words):
    match words:
        case ["make", target, *_] if "=" not in target:
            assert target in TARGETS
        case [python, "-m", module, *_] if python.endswith("python") and "." in module:
            assert find_spec(module), module


def is_setting(dotted):
    section = Settings
    for key in dotted.split("."):
        if not (field := getattr(section, "model_fields", {}).get(key)):
            return False
        section = field.annotation
    return True


def test_the_reference_is_what_the_code_gives(tmp_path):
    subprocess.run([sys.executable, "-m", "tools.reference", tmp_path], cwd=ROOT, check=True)

    def read(folder):
        return {page.name: page.read_text(encoding="utf-8") for page in folder.iterdir()}

    assert read(ROOT / "docs/reference") == read(tmp_path), "Run `make reference`."


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {urlsplit(link).path for link in links("README.md")} == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in links(page):
        if not (parts := urlsplit(link)).scheme:
            target = ((ROOT / page).parent / parts.path).resolve() if parts.path else ROOT / page
            assert target.exists(), link
            assert not parts.fragment or parts.fragment in anchors(target), link


@pytest.mark.parametrize("page", MANUAL)
def test_commands_parse(page):
    for words in commands(page):
        check_targets_and_modules(words)
        if words[:2] == ["docker", "compose"] and "dpa" in words[:-1]:
            words = words[words.index("dpa") :]
        if words[0].rpartition("/")[2] == "dpa":
            name, arguments = dpa_command(["dpa", *words[1:]])
            COMMANDS[name].make_context(name, arguments)


def test_airflows_commands_parse(tmp_path):
    typed = [words[1:] for page in MANUAL for words in commands(page) if words[0] == "airflow"]
    parse = "import json, sys; from airflow.cli.cli_parser import get_parser\n"
    parse += "print(len([get_parser().parse_args(words) for words in json.load(sys.stdin)]))"
    options = {"input": json.dumps(typed), "env": {"AIRFLOW_HOME": tmp_path}, "text": True}

    assert int(subprocess.check_output([sys.executable, "-c", parse], **options).split()[-1]) > 3


@pytest.mark.parametrize("page", MANUAL)
def test_commands_settings_and_files_in_the_text_exist(page):
    """A command here may be incomplete, so only its name and its options are checked."""
    groups = {name.rpartition(" ")[0] for name in COMMANDS}
    for span in code_spans(page):
        check_targets_and_modules(span.split())
        if re.match("dpa [a-z]", span) and span not in groups:
            name, arguments = dpa_command(span.split())
            known = {each for option in COMMANDS[name].params for each in option.opts + option.secondary_opts}
            assert {word for word in arguments if word.startswith("--")} <= known | {"--help"}, span
        elif re.fullmatch(r"[a-z_]+(\.[a-z_]+)+", span) and span.partition(".")[0] in Settings.model_fields:
            assert is_setting(span) or _NOT_OUR_SETTING.fullmatch(span), span
        elif re.fullmatch(
            r"(dpa_core|tasks|dags|tests|tools|examples|benchmarks|docker)/[a-z_/]*(\.py)?", span
        ):
            assert (ROOT / span).exists(), span


@pytest.mark.parametrize("page", MANUAL)
def test_toml_loads_as_settings_campaigns_or_a_mapping(page, tmp_path):
    path = tmp_path / "example.toml"
    for text in (block.text for block in blocks(page) if block.language == "toml"):
        assert tomllib.loads(text)
        path.write_text(text, encoding="utf-8")
        refusals = []
        for read in (load_settings, read_book, Mapping.read):
            try:
                read(path)
            except DpaError as refusal:
                refusals.append(refusal)
        assert len(refusals) < 3, refusals


@pytest.mark.parametrize("page", MANUAL)
def test_python_compiles_and_what_it_imports_of_ours_exists(page):
    """Importing the DAGs would give Airflow this process's logging."""
    for text in (block.text for block in blocks(page) if block.language == "python"):
        compile(text, page, "exec")
        exec("\n".join(re.findall(r"^from dpa_(?:core|tasks)\b.*", text, re.MULTILINE)), {})
