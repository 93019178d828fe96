"""Run the chapters into the cache that MyST-NB reads: side by side, each on one CPU."""

import json
import os
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Lock

import psutil
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn
from myst_nb.core.read import read_myst_markdown_notebook
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell
from traitlets.config import Config

from booktools import BUILD, ROOT
from booktools.corpora import stand_ins

MEMORY_LIMIT = 1.8  # GB, of Binder's 2
PLOTLY = "application/vnd.plotly.v1+json"
WIDGET = "application/vnd.jupyter.widget-view+json"
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PLOTLY_RENDERER": "plotly_mimetype",
    "PYTHONPATH": str(ROOT),
}


class ChapterError(Exception):
    """A chapter failed, wrote to stderr or took too much memory."""


def cache_path(identities: dict[str, str], root: Path = ROOT) -> Path:
    """A folder named after all that results depend on, besides the chapters' own code."""
    tools = [root / "booktools" / f"{name}.py" for name in ("corpora", "execute", "kernel")]
    digest = sha256(json.dumps(identities, sort_keys=True).encode())
    for path in [*sorted((root / "bayestext").rglob("*.py")), *tools, root / "constraints.txt"]:
        digest.update(path.name.encode() + path.read_bytes())
    return BUILD / "cache" / digest.hexdigest()[:16]


def read(path: Path) -> NotebookNode:
    """A MyST text notebook, parsed."""
    return read_myst_markdown_notebook(path.read_text(encoding="utf-8"))


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The cells that run."""
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def execute(notebook: NotebookNode, cpu: int | None, replaced: list[str]) -> dict[str, float]:
    """Fill in a notebook's outputs, and return its time and peak memory."""
    prepare = f"import booktools.kernel as _k; _k.prepare(get_ipython(), {cpu}, {replaced})"
    first, last = new_code_cell(prepare), new_code_cell("print(_k.peak_gigabytes())")
    notebook.cells = [first, *notebook.cells, last]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        sockets = Config({"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}})
        client = NotebookClient(
            notebook,
            config=sockets,
            timeout=3600,
            record_timing=False,
            coalesce_streams=True,
            store_widget_state=False,
        )
        try:
            client.execute(cwd=folder, env=os.environ | ENVIRONMENT)
        except (CellExecutionError, DeadKernelError) as error:
            raise ChapterError(str(error)) from None
        finally:
            notebook.cells = notebook.cells[1:-1]

    for cell in code_cells(notebook):  # progress bars are for live notebooks
        cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
    for output in (output for cell in code_cells(notebook) for output in cell.outputs):
        if output.get("name") == "stderr":
            raise ChapterError(f"a cell wrote to stderr:\n{output.text}")
        if PLOTLY in output.get("data", {}):  # static/book.js draws these
            figure = json.dumps(output.data[PLOTLY]).replace("<", r"\u003c")
            script = f'<script type="application/json">{figure}</script>'
            output.data = {"text/html": f'<div class="plotly-figure">{script}</div>'}
    if (peak := float(last.outputs[0].text)) > MEMORY_LIMIT:
        raise ChapterError(f"it peaked at {peak:.2f} GB, over the limit of {MEMORY_LIMIT} GB")
    return {"execution_seconds": time.perf_counter() - start, "gigabytes": peak}


def _stated_minutes(path: Path) -> int:
    stated = re.search(r"about (\d+) minutes", path.read_text(encoding="utf-8"))
    return int(stated[1]) if stated else 0


def run_all(paths: list[Path], identities: dict[str, str], folder: Path) -> dict[Path, dict]:
    """Bring the cache up to date, longest chapter first. Returns each one's time and memory."""
    cache, lock, failed = get_cache(folder), Lock(), Event()
    cpus: SimpleQueue[int | None] = SimpleQueue()
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [None] * 2
    for cpu in allowed[: max(1, psutil.virtual_memory().available // 2_000_000_000)]:
        cpus.put(cpu)

    def run(path: Path) -> dict:
        notebook = read(path)
        code = [cell.source for cell in code_cells(notebook)]
        digest = sha256(json.dumps(code).encode()).hexdigest()
        with lock:
            record = next((r for r in cache.list_cache_records() if r.uri == digest), None)
            stored = cache.get_cache_bundle(record.pk).nb if record else None
        if record and stored:
            # MyST-NB's own key includes captions, so the outputs are stored again under it.
            cost = record.data
            for cell, old in zip(code_cells(notebook), stored.cells, strict=True):
                cell.outputs, cell.execution_count = old.outputs, old.execution_count
        elif failed.is_set():
            return {}
        else:
            cpu = cpus.get()
            print(f"Running {path.name}", flush=True)
            try:
                cost = execute(notebook, cpu, stand_ins(identities, path.read_text("utf-8")))
            except ChapterError as error:
                failed.set()
                print(f"{path.name} failed: {error}", flush=True)
                return {}
            finally:
                cpus.put(cpu)
            print("{}: {:.0f} s, {:.2f} GB".format(path.name, *cost.values()), flush=True)
        with lock:
            bundle = CacheBundleIn(notebook, digest, data=cost)
            cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)
        return cost

    paths = sorted(paths, key=_stated_minutes, reverse=True)
    with ThreadPoolExecutor(cpus.qsize()) as pool:
        costs = dict(zip(paths, pool.map(run, paths), strict=True))
    if failed.is_set():
        raise SystemExit("A chapter failed; see above. Those that finished are cached.")
    return costs
