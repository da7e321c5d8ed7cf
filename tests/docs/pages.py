"""The Markdown pages, and what they hold."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MANUAL = [page for page in PAGES if page != "CHANGELOG.md"]
"""The changelog may name what is gone."""

_HERE_DOCUMENT = re.compile(r"<<-?'?(\w+)'?(.*)\n(?s:.*?)\n\1$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def script(self):
        """Its commands, without a console's prompts and output. Empty if it is not for a shell."""
        if self.language == "console":
            return "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", self.text, re.MULTILINE))
        return self.text if self.language == "sh" else ""


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page):
    return [Block(token.info, token.content) for token in _tokens(page) if token.type == "fence"]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [
        target for token in _inline(page) if (target := token.attrs.get("href") or token.attrs.get("src"))
    ]


def anchors(page):
    """As GitHub makes them."""
    tokens = _tokens(page)
    titles = (tokens[place + 1] for place, token in enumerate(tokens) if token.type == "heading_open")
    texts = ("".join(child.content for child in title.children) for title in titles)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def commands(page):
    """The words of each simple command in its shell blocks, without the variables set before it."""
    for block in blocks(page):
        script = _HERE_DOCUMENT.sub(r"\2", block.script).replace("\\\n", " ")
        lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", script), posix=True, punctuation_chars="();<>|&\n")
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
        words = []
        for word in [*lexer, "\n"]:
            if word and not word.strip(lexer.punctuation_chars):
                yield from [words] * bool(words)
                words = []
            elif words or not re.match(r"\w+=", word):
                words.append(word)
