"""The Sphinx extension that runs the chapters and finishes the site."""

import ast
import importlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import plotly
from sphinx.application import Sphinx
from sphinx.config import Config

from booktools import ROOT, corpora, execute, wheels
from booktools.notebooks import write_notebook

CHAPTERS = {f"chapters/{path.stem}": path for path in sorted((ROOT / "chapters").glob("*.md"))}


def _git(*args: str) -> str:
    if not shutil.which("git"):
        return ""
    return subprocess.run(["git", *args], cwd=ROOT, capture_output=True, text=True).stdout.strip()


def public_address(remote: str) -> str | None:
    """The web address of a GitHub or GitLab remote, without credentials; else None."""
    match = re.search(r"(?:^|[@/])(git(?:hub|lab)\.com)[:/]([\w./-]+?)(?:\.git)?/?$", remote)
    return f"https://{match[1]}/{match[2]}" if match else None


def _add_launch_buttons(options: dict) -> None:
    remote = os.environ.get("BOOK_REPOSITORY") or _git("remote", "get-url", "origin")
    if address := public_address(remote):
        branch = os.environ.get("BOOK_BRANCH") or _git("branch", "--show-current") or "main"
        options |= {"repository_url": address, "repository_branch": branch}
        options["use_repository_button"] = True
        options["launch_buttons"]["binderhub_url"] = "https://mybinder.org"


def _helpers(path: Path) -> str:
    """Links to the source of everything that a chapter imports from the package."""
    links = {}
    for cell in execute.code_cells(execute.read(path)):
        for node in ast.parse(cell.source).body:
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("bayestext"):
                module = importlib.import_module(str(node.module))
                for name in (alias.name for alias in node.names):
                    page = getattr(module, name).__module__.replace(".", "/")
                    links[name] = f'<a href="../_modules/{page}.html#{name}">`{name}`</a>'
    return ", ".join(links[name] for name in sorted(links, key=str.lower))


def setup(app: Sphinx) -> dict:
    """Connect the build's steps."""
    identities: dict[str, str] = {}
    costs: dict[Path, dict] = {}

    def run_chapters(app: Sphinx, config: Config) -> None:
        identities.update(corpora.choose())
        plotly_js = Path(plotly.__file__).parent / "package_data" / "plotly.min.js"
        config.html_extra_path = [str(wheels.mathjax()), str(plotly_js)]
        _add_launch_buttons(config.html_theme_options)
        folder = execute.cache_path(identities)
        config.nb_execution_cache_path = str(folder)
        costs.update(execute.run_all(list(CHAPTERS.values()), identities, folder))

    def frame_chapter(app: Sphinx, name: str, source: list[str]) -> None:
        if not (path := CHAPTERS.get(name)):
            return
        if replaced := corpora.stand_ins(identities, source[0]):
            title = re.findall(r"^# .*\n", source[0], flags=re.MULTILINE)[0]
            source[0] = source[0].replace(title, f"{title}\n{corpora.banner(replaced)}", 1)
        cost = costs[path]
        source[0] += (
            f"\n## Source of the helpers\n\n{_helpers(path)}.\n\n"
            f"This page's code ran in {cost['execution_seconds']:.0f} seconds on one CPU, "
            f"and peaked at {cost['gigabytes']:.2f} GB of memory.\n"
        )

    def finish_page(app: Sphinx, name: str, template: str, context: dict, doctree: Any) -> None:
        if 'class="plotly-figure"' in context.get("body", ""):
            app.add_js_file("../plotly.min.js", loading_method="defer")
        if path := CHAPTERS.get(name):
            write_notebook(path, Path(app.outdir, "_sources", f"{name}.ipynb"))
            for group in context["header_buttons"]:
                for button in group.get("buttons", [group]):
                    if "urlpath=" in button.get("url", ""):
                        plain = f"notebooks/{path.stem}.ipynb"
                        button["url"] = button["url"].replace(f"{name}.md", plain)

    app.connect("config-inited", run_chapters)
    app.connect("source-read", frame_chapter)
    app.connect("html-page-context", finish_page, priority=900)
    return {"parallel_read_safe": True}
