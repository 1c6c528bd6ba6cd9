"""The manual and the shells' completion keep up with the program."""

import re

import pytest

from harness import BUILD, SOURCE, run

MANUAL = (SOURCE / "man/dprof.1").read_text()
PAGES = [SOURCE / "README.md", *(SOURCE / "docs").rglob("*.md")]


def items_of(section):
    """What the section lists, without its markup."""
    lines = re.findall(r"^\.It (.*)", MANUAL.split(f".Sh {section}\n")[1].split("\n.Sh ")[0], re.M)
    return [re.sub(r"\b(Cm|Li|Fl) ", "", line).split(" Ta ")[0] for line in lines]


def names_of(section):
    return {name for item in items_of(section) for name in item.split(" , ") if not name.startswith("[")}


def offered(dprof, *words):
    return set(run(dprof, "--complete", *words).stdout.split())


def test_commands_and_options(dprof):
    commands = {word for word in offered(dprof) if not word.startswith("-")}
    assert commands == names_of("COMMANDS")
    options = {option for command in commands for option in offered(dprof, command, "-")} - {"--help"}
    assert options == {"-" + name for item in items_of("OPTIONS") for name in re.findall(r"-[a-z][a-z-]+", item)}


@pytest.mark.parametrize("option, section", [("--view", "VIEWS"), ("--metric", "METRICS"), ("--state", "STATES")])
def test_values(dprof, option, section):
    assert offered(dprof, "report", option) - {"flame"} == names_of(section)


def test_columns():
    code = "".join(path.read_text() for folder in ("query", "tui") for path in (SOURCE / "src" / folder).rglob("*.c"))
    assert set(re.findall(r'(?:"\w+"|NULL),\s*"([A-Z][A-Z0-9 ]*)",\s*(?:"[^"]*"\s*)+,\s*COLUMN_', code)) == names_of("COLUMNS")


def test_keys_of_reports(dprof):
    listed = dict(re.findall(r"\.It Cm (\S+) Ta (.*?)(?=\n\.)", MANUAL, re.S))
    assert listed.keys() == names_of("VIEWS")
    for view, keys in listed.items():
        outputs = (run(dprof, "report", path, "--view", view, "--format", "csv", status=None).stdout
                   for path in (SOURCE / "tests/data").glob("*.dprof"))
        assert {output.split("\n")[0].strip() for output in outputs if output} == {",".join(keys.split())}


def links_of(page):
    """Each relative link, as the path that it leads to and its anchor."""
    links = [link.partition("#") for link in re.findall(r"\]\((?!\w+:)([^)]*)\)", page.read_text())]
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in links]


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in re.findall(r"^#+ (.*)", prose, re.M)}


def test_links_resolve():
    links = [(page, *link) for page in PAGES for link in links_of(page)]
    assert len(links) > 100
    assert [(page, path) for page, path, _ in links if not path.is_file()] == []
    assert [(page, path, anchor) for page, path, anchor in links if anchor and anchor not in anchors_of(path)] == []


def test_every_page_is_in_the_index():
    index = SOURCE / "docs/README.md"
    assert {path for path, _ in links_of(index)} == set(PAGES) - {index, SOURCE / "README.md"}


def test_every_page_is_installed_in_its_folder(folder):
    run("env", "-u", "MAKEFLAGS", "make", "-s", "-C", BUILD, "install-data", f"DESTDIR={folder}", "docdir=/doc")
    installed = {path.relative_to(folder / "doc") for path in (folder / "doc").rglob("*") if path.is_file()}
    assert installed == {path.relative_to(SOURCE) for path in [*PAGES, SOURCE / "NEWS"]}


def test_named_paths_exist():
    named = {(page, path) for page in [*PAGES, SOURCE / "NEWS"]
             for path in re.findall(r"(?<![\w/])(?:src|tests|scripts|docs)/[\w/.*-]*[\w*]", page.read_text())}
    assert len(named) > 20
    assert [(page, path) for page, path in named if not list(SOURCE.glob(path))] == []


SHELLS = {"bash": ("bash --norc", f". {SOURCE}/completion/dprof"),
          "zsh": ("zsh -f", f"fpath=({SOURCE}/completion $fpath); autoload compinit; compinit -uD")}


@pytest.mark.extra
@pytest.mark.parametrize("shell", SHELLS)
def test_completion(dprof, terminal, folder, shell):
    (folder / "tonight.dprof").touch()
    screen = terminal(f"PATH={dprof.parent}:$PATH HISTFILE=/dev/null {SHELLS[shell][0]}", width=200)
    screen.type(f"{SHELLS[shell][1]}; echo $((6 * 7))\n")
    screen.until(re.compile("^42$", re.M))
    for typed, line in [("dprof repo\tton\t--vi\toutst\t--format j\t", "dprof report tonight.dprof --view outstanding --format json"),
                        ("dprof export --format sp\t-o ton\t", "dprof export --format speedscope -o tonight.dprof"),
                        ("dprof record -c lo\t-- redis-ben\t", "dprof record -c locks -- redis-benchmark")]:
        screen.type(typed)
        screen.until(line)
        screen.press("C-u")
