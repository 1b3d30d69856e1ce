"""Save a benchmark's results, and fill docs/performance.md from those that are saved.

    python -m benchmarks.page NAME MODULE ARGUMENTS...    # run benchmarks.MODULE, and save what it prints
    python -m benchmarks.page                             # only fill the page

The page has `<!-- table of NAME -->` or `<!-- summary of NAME -->` where results go, and then `<!-- end -->`.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PLACE = re.compile(r"(<!-- (table|summary) of ([\w-]+) -->\n).*?(?=<!-- end -->)", re.DOTALL)


def save(name: str, module: str, *arguments: str) -> None:
    words = ["-m", f"benchmarks.{module}", *arguments]
    printed = subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, encoding="utf-8", check=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.txt").write_text(f"python {shlex.join(words)}\n{printed.stdout}", encoding="utf-8")


def shown(name: str, form: str) -> str:
    """The command, the device, and all the figures or only those that sum them up."""
    command, *lines = (RESULTS / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    left_out = ("#", "|") if form == "summary" else "#"
    figures = "\n".join(line for line in lines if not line.startswith(left_out))
    figures = re.sub(r"^(- .*\n)\n+(?=- )", r"\1", figures, flags=re.MULTILINE)  # one list, not many
    return re.sub(r"\n{3,}", "\n\n", f"```sh\n{command}\n```\n\n{figures}\n\n")


def filled(page: str) -> str:
    return PLACE.sub(lambda place: place[1] + shown(place[3], place[2]), page)


if __name__ == "__main__":
    if sys.argv[1:]:
        save(*sys.argv[1:])
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
