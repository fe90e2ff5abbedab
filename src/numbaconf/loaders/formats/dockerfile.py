"""Dockerfiles: both forms of ENV, and the shell in RUN, CMD and ENTRYPOINT."""

import io
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from dockerfile_parse import DockerfileParser

from numbaconf.loaders.assignment import Assignment, literal, located, relocated
from numbaconf.loaders.format import Format
from numbaconf.loaders.formats.shell import load_shell
from numbaconf.loaders.text import TextFile

_HEREDOC = re.compile(
    r"""^(?P<command>[^#\n]*?)<<-?["']?(?P<end>\w+)\b[^\n]*\n(?P<body>.*?^\t*(?P=end))\r?$""",
    re.M | re.S,
)


def load_dockerfile(file: TextFile) -> Iterator[Assignment]:
    for heredoc in _HEREDOC.finditer(file.text):
        if re.fullmatch(r"RUN( +--\S+)*( +(ba)?sh)? *", heredoc["command"], re.IGNORECASE):
            script = load_shell(TextFile(file.path, heredoc["body"]))
            yield from relocated(script, file, *heredoc.span("body"))

    # The parser knows no heredocs, and drops comments; blanking both keeps the offsets.
    text = _HEREDOC.sub(lambda doc: doc[0].replace(doc["body"], _blank(doc["body"])), file.text)
    bare = TextFile(file.path, re.sub(r"(?m)^[ \t]*#.*", lambda c: _blank(c[0]), text))
    source = io.BytesIO("\n".join(TextFile(file.path, text).lines).encode(errors="replace"))
    starts = [*file.line_starts, len(file.text)]
    for step in DockerfileParser(fileobj=source).structure:
        start, end = starts[step["startline"]], starts[step["endline"] + 1]
        if step["instruction"] == "ENV":
            found = located(_env_pairs(step["value"]), bare, start, end)
        elif step["instruction"] in ("RUN", "CMD", "ENTRYPOINT"):
            found = relocated(load_shell(TextFile(file.path, step["value"])), bare, start, end)
        else:
            continue
        yield from (replace(each, file=file) for each in found)


def _blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)


def _env_pairs(arguments: str) -> Iterator[tuple[str, str | None]]:
    try:
        words = shlex.split(arguments)
    except ValueError:  # An open quote, which Docker reports itself.
        return
    if words and "=" not in words[0]:
        words = [f"{words[0]}={' '.join(words[1:])}"]
    for name, _, value in (word.partition("=") for word in words):
        yield name, literal(value)


DOCKERFILE = Format(
    load_dockerfile, r"(?i).*(docker|container)file(?!.*(ignore|\.(md|py|sh|ya?ml|env))$).*"
)
