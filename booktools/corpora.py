"""The one place where the build decides which data, and which encoder, the chapters run on."""

import os
import re
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pooch

from bayestext import datasets
from booktools.wheels import newsgroup_table

STAND_IN, MISSING = "stand-in", "missing"
SILENCE_SECONDS = 30  # after which a server counts as out of reach


def _posts(subset: str) -> pd.DataFrame:
    posts = pd.read_csv(newsgroup_table(subset), sep="\t", skiprows=3, names=["label", "text"])
    return posts[["text", "label"]].dropna().sample(frac=1, random_state=0)


def stand_in_newsgroups(
    groups: Sequence[str] | None = ("comp.graphics", "sci.med", "sci.space"),
    *,
    remove: Sequence[str] = (),
) -> tuple[pd.DataFrame, ...]:
    """The same posts and split, as bare lower-case words: there is nothing left to remove."""
    frames = _posts("train"), _posts("test")
    return tuple(f[f["label"].isin(groups or f["label"])].reset_index(drop=True) for f in frames)


def stand_in_amazon() -> pd.DataFrame:
    """The opening words of posts as titles, with groups thinned so that some are rare.

    As in the real titles, no parent is rare.
    """
    posts = _posts("train")
    group, parent = posts.groupby("label"), posts.groupby(posts["label"].str.split(".").str[0])
    thinned = group.cumcount() < np.geomspace(12, 1500, 20)[7 * group.ngroup() % 20]
    posts = posts[thinned | (parent.cumcount() < 100)]
    parts = posts["label"].str.split(".")
    columns = {"text": posts["text"].str.split().str[:8].str.join(" "), "parent": parts.str[0]}
    columns |= {"child": posts["label"], "grandchild": parts.str[-1]}
    return pd.DataFrame(columns).reset_index(drop=True)


class Need(NamedTuple):
    """Something that a chapter must download, and what can take its place."""

    title: str
    pattern: str  # finds it in a chapter's code
    files: tuple[str, ...] = ()
    stand_in: Callable | None = None
    stand_in_title: str = ""


# A corpus is keyed by the name of its loader in bayestext.datasets.
NEEDS = {
    "load_newsgroups": Need(
        "the raw 20 Newsgroups posts",
        "load_newsgroups",
        (datasets._NEWSGROUPS_FILE,),
        stand_in_newsgroups,
        "a lower-case copy of the newsgroup posts, without headers or punctuation",
    ),
    "load_amazon": Need(
        "the Amazon product titles",
        "load_amazon",
        (datasets._AMAZON_FILE,),
        stand_in_amazon,
        "the opening words of newsgroup posts, with the newsgroup tree as their taxonomy",
    ),
    "load_clinc": Need(
        "the CLINC150 corpus", "load_clinc", (datasets._CLINC_FILE, datasets._DOMAINS_FILE)
    ),
    "load_nlupp": Need(
        "the NLU++ corpus",
        "load_nlupp",
        tuple(f"nlupp/{name}.json" for name in datasets._NLUPP_SHA256),
    ),
    "load_cebab": Need("the CEBaB reviews", "load_cebab", (datasets._CEBAB_FILE,)),
    "minilm": Need("the MiniLM encoder", r"""["']minilm["']|\bEncoder\("""),
}


def needs(chapter: Path) -> list[str]:
    """What a chapter's code asks for; its prose and its comments do not count."""
    cells = re.findall(r"(?ms)^```\{code-cell\}.*?^```$", chapter.read_text(encoding="utf-8"))
    code = re.sub(r"(?m)(^|  )# .*", "", "\n".join(cells))
    return [name for name, need in NEEDS.items() if re.search(need.pattern, code)]


def _identity(name: str) -> str:
    """Download it if need be. A corpus is known by its checksums, the encoder by its revision."""
    if name == "minilm":
        from bayestext.encoder import Encoder

        return str(Encoder(name).name)
    if not all(datasets._locate(file).is_file() for file in NEEDS[name].files):
        print(f"Downloading {NEEDS[name].title}.", flush=True)
        getattr(datasets, name)()
    return " ".join(pooch.file_hash(str(datasets._locate(file))) for file in NEEDS[name].files)


def choose(chapters: Sequence[Path]) -> dict[str, str]:
    """Fetch what the chapters need. Returns each one's identity, "stand-in" or "missing"."""
    identities, patience = {}, socket.getdefaulttimeout()
    for name in dict.fromkeys(name for chapter in chapters for name in needs(chapter)):
        need = NEEDS[name]
        socket.setdefaulttimeout(SILENCE_SECONDS)  # scikit-learn's download sets none
        try:
            identities[name] = _identity(name)
        except (OSError, ImportError) as error:
            if os.environ.get("BOOK_REQUIRE_PRIMARY"):
                message = f"{error}\nBOOK_REQUIRE_PRIMARY forbids a build without {need.title}."
                raise SystemExit(message) from None
            plan = "Its chapters will be shown without being run."
            if need.stand_in:
                plan = f"Using a stand-in: {need.stand_in_title}."
                for subset in ("train", "test"):
                    newsgroup_table(subset)
            print(f"{error}\n{plan}", flush=True)
            identities[name] = STAND_IN if need.stand_in else MISSING
        finally:
            socket.setdefaulttimeout(patience)
    return identities


def used(identities: dict[str, str], chapter: Path) -> dict[str, str]:
    """The identities of what one chapter needs."""
    return {name: identities[name] for name in needs(chapter)}


def stand_ins(identities: dict[str, str]) -> list[str]:
    """The loaders that must be replaced."""
    return [name for name, kind in identities.items() if kind == STAND_IN]


def substitute(loaders: list[str]) -> None:
    """Put stand-ins in their loaders' places."""
    for loader in loaders:
        setattr(datasets, loader, NEEDS[loader].stand_in)


def banner(identities: dict[str, str], ran: bool = True) -> str:
    """The notice, in MyST, at the top of a page that lacks something; else an empty string."""
    lines = []
    for need in (NEEDS[name] for name, kind in identities.items() if kind in (STAND_IN, MISSING)):
        files = " and ".join(dict.fromkeys(f"`{Path(file).parts[0]}`" for file in need.files))
        remedy = "Build again where the Hugging Face hub can be reached."
        if files:
            remedy = (
                f"Build again with internet access, or put {files} in a folder and set "
                "`BAYESTEXT_DATA` to it."
            )
        instead = f", so this page ran on {need.stand_in_title}" if ran else ""
        lines.append(f"The build could not get {need.title}{instead}. {remedy}")
    if not lines:
        return ""
    title = "Built on stand-in data" if ran else "This page has not been run"
    lines.append(
        "The outputs and the numbers come from the stand-in. **The prose describes the primary "
        "corpus**, and its claims have not been checked against this run."
        if ran
        else "The code has no outputs or figures here, and … stands where the text would quote a "
        "measured number. **The claims of the text have not been checked by this build.**"
    )
    return f":::{{admonition}} {title}\n:class: warning\n" + "\n\n".join(lines) + "\n:::\n"
