"""From a page to a running notebook. Package indexes are stand-ins on loopback."""

import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

import jupytext
import nbformat
import pytest
from bs4 import BeautifulSoup
from ocb_book.downloads import OPTIONAL_PACKAGES, TORCH_INDEX, distributions
from packaging.requirements import Requirement

from tools.browser import phone, serve
from tools.refresh_notebooks import chapters

pytestmark = pytest.mark.browser

ROOT = Path(__file__).parents[2]
[PIN] = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if "torch==" in line]
TORCH = PIN.removeprefix("torch==")


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    """Serve two indexes, ``cpu`` and ``usual``, with empty releases of torch."""
    folder = tmp_path_factory.mktemp("indexes")
    for index, local in (("cpu", "+cpu"), ("usual", "")):
        (folder / index / "torch").mkdir(parents=True)
        for version in (f"{TORCH}{local}", f"99.0{local}"):
            with ZipFile(folder / index / f"torch/torch-{version}-py3-none-any.whl", "w") as wheel:
                info = f"torch-{version}.dist-info"
                wheel.writestr(
                    f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
                )
                wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
                wheel.writestr(f"{info}/RECORD", "")
    with serve(folder) as address:
        yield address


@pytest.fixture
def run(indexes):
    """Return a function that runs a command whose pip knows only the stand-in for PyPI."""
    inherited = ("PIP_", "PYTHONPATH", "MAKE", "MFLAGS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": f"{indexes}usual"}
    env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
    return lambda *command, cwd: subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True
    )


def installed_torch(environment):
    [info] = environment.glob("lib/*/site-packages/torch-*.dist-info")
    return info.stem.removeprefix("torch-")


def environment_without_ocb_or_torch(folder):
    """Make a new environment quickly, by linking to the other packages of this one."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith(("ocb", "torch")) and path.suffix != ".pth":
            (packages / path.name).symlink_to(path)
    return folder / "bin/python"


def test_a_downloaded_chapter_installs_what_it_needs_and_runs(
    browser, site, indexes, run, tmp_path
):
    with phone(browser, site) as page:
        page.goto(site + "book/second.html")
        page.get_by_role("link", name="Run this chapter").tap()
        assert ".venv/bin/jupyter-lab second.ipynb" in page.locator("#run-steps").inner_text()
        for name in ("the notebook", "the ocb package"):
            with page.expect_download() as download:
                page.get_by_role("link", name=name).tap()
            download.value.save_as(tmp_path / download.value.suggested_filename)
    notebook, [wheel] = tmp_path / "second.ipynb", tmp_path.glob("*.whl")
    text = notebook.read_text(encoding="utf-8").replace(TORCH_INDEX, f"{indexes}cpu")
    notebook.write_text(text.replace("n_rows = 7", "n_rows = 9"), encoding="utf-8")
    python = environment_without_ocb_or_torch(tmp_path / ".venv")
    run_all = (python, "-m", "nbconvert", "--execute", "--inplace", notebook)

    aside = wheel.rename(tmp_path / "aside")
    assert f"Put {wheel.name} beside this notebook" in run(*run_all, cwd=tmp_path).stderr
    aside.rename(wheel)
    process = run(*run_all, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    cells = nbformat.read(notebook, as_version=4).cells
    # A kernel sends what is printed in pieces, cut wherever its timer fires.
    printed = ("".join(output.text for output in cell.get("outputs", [])) for cell in cells)
    installed, result = filter(None, printed)
    assert installed == "Installed.\n"
    assert result.startswith(f"9 rows from {tmp_path / '.venv'}")
    assert installed_torch(tmp_path / ".venv") == TORCH + "+cpu" * (sys.platform == "linux")


@pytest.mark.parametrize("reachable", [True, False])
def test_make_takes_the_cpu_build_or_says_that_it_cannot(reachable, indexes, run, tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "requirements.txt").write_text(f"{PIN}\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        index = f"{indexes}cpu" if reachable else f"http://127.0.0.1:{deaf.getsockname()[1]}"
        settings = (f"TORCH_INDEX={index}", f"PYTHON={sys.executable}")
        process = run("make", "--silent", ".venv/installed", *settings, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert installed_torch(tmp_path / ".venv") == TORCH + "+cpu" * reachable
    assert ("expect several GB" in process.stdout) != reachable


def test_the_source_archive_holds_every_tracked_file(tmp_path):
    listing = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, text=True)
    if not listing.stdout:
        pytest.skip("this is not a clone")
    [content] = [data for name, data in distributions(ROOT).items() if name.endswith(".tar.gz")]
    (tmp_path / "source").write_bytes(content)
    with tarfile.open(tmp_path / "source") as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert set(listing.stdout.splitlines()) - names == set()


def test_the_set_up_cell_installs_all_that_any_chapter_imports():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
        "dependencies"
    ]
    installed = {*(Requirement(line).name for line in required), *OPTIONAL_PACKAGES, "ipython"}
    cells = (cell for page in chapters() for cell in jupytext.read(page).cells)
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    imported = set(re.findall(r"^(?:from|import) (\w+)", code, re.MULTILINE))
    owners = packages_distributions()
    assert {owners[name][0] for name in imported - sys.stdlib_module_names - {"ocb"}} <= installed


def links(page):
    return [
        link["href"] for link in BeautifulSoup(page.read_bytes(), "html.parser")("a", href=True)
    ]


def test_without_a_repository_the_page_offers_only_what_the_site_holds(html):
    found = links(html / "book/second.html")
    assert found.count("../notebooks/second.ipynb") == 2  # the header's button too
    assert not any(host in "".join(found) for host in ("mybinder", "colab", "github", "_sources"))


def test_with_a_repository_there_are_buttons_a_clone_line_and_links_to_the_site(build):
    folder, process = build(repository="https://github.com/Owner/name.git")
    assert process.returncode == 0, process.stderr
    page = folder / "html/book/second.html"
    binder = "https://mybinder.org/v2/gh/Owner/name/trunk?urlpath=lab/tree/my-notebooks/"
    colab = "https://colab.research.google.com/github/Owner/name/blob/colab/"
    assert [links(page).count(f"{start}second.ipynb") for start in (binder, colab)] == [2, 2]
    assert "git clone https://github.com/Owner/name.git\ncd name" in page.read_text("utf-8")

    notebook = (folder / "html/notebooks/second.ipynb").read_text("utf-8")
    [wheel] = folder.glob("html/notebooks/*.whl")
    assert f"%pip install https://owner.github.io/name/notebooks/{wheel.name}" in notebook
    assert "(https://owner.github.io/name/chapter.html#try)" in notebook
    assert "(https://owner.github.io/name/book/reference/running.html)" in notebook


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ({"repository": "owner/name"}, "REPOSITORY_URL must be https://github.com/OWNER/NAME"),
        ({"site": "example.org/book"}, "SITE_URL must be like https://HOST/FOLDER"),
    ],
)
def test_a_malformed_address_is_refused(build, address, message):
    _, process = build(**address)
    assert process.returncode != 0
    assert message in process.stderr
