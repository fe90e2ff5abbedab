"""What `config cache info` and `config doctor` say of whether the cache's entries will hit."""

from collections.abc import Iterator

from numbaconf.cache.storage.disk import File
from numbaconf.cli.options import environment_for
from numbaconf.cli.terminal import counted
from numbaconf.config.config import Config
from numbaconf.warming.fit import Fit, fit_of

_MOST_MISFITS, _MOST_DIFFERENCES = 4, 3


def fit_here(config: Config, files: list[File]) -> Fit | None:
    """How some entries compare with a program that runs here under a configuration."""
    return fit_of(files, environment_for(config, {}))


def fit_rows(fit: Fit | None) -> Iterator[tuple[str, str]]:
    if fit and fit.error:
        yield "Fit here", f"unknown: {fit.error}"
    elif fit:
        total = fit.fitting + sum(count for count, _ in fit.others)
        yield "Fit here", f"{fit.fitting:,} of {counted(total, 'compiled function')}"
        for count, differences in fit.others[:_MOST_MISFITS]:
            more = len(differences) - _MOST_DIFFERENCES
            listed = "; ".join(differences[:_MOST_DIFFERENCES])
            yield "", f"{count:,} had {listed}" + (f"; and {more} more" if more > 0 else "")
        if rest := sum(count for count, _ in fit.others[_MOST_MISFITS:]):
            yield "", f"{rest:,} differ in other ways"


def fit_as_json(fit: Fit | None) -> dict[str, object]:
    fitting, others, error = fit or Fit(0, [])
    kept_out = [{"entries": count, "differences": each} for count, each in others]
    return {"entries": fitting, "others": kept_out, "error": error}
