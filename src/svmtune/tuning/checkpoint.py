"""A checkpoint: finished jobs, a line of JSON each. docs/long-searches.md describes the format."""

import base64
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from svmtune.search.job import Job, Trial

VERSION = 4

# A fingerprint of a job's features, or None if the file's name already holds them.
FeaturesKey = Callable[[Job], str | None]


class CheckpointFolder:
    """The folder that holds a file of jobs for each key."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
        except (OSError, TypeError) as error:
            raise ValueError(f"checkpoint must be a folder that can be written: {error}.") from None
        self.path = Path(path)

    def open(
        self, key: str, earlier: Sequence[Path], features_key: FeaturesKey, map_key: FeaturesKey
    ) -> "Checkpoint":
        return Checkpoint(self.path / f"v{VERSION}-{key}.jsonl", earlier, features_key, map_key)


class Checkpoint:
    """One file of finished jobs. Those in the `earlier` files are replayed too."""

    def __init__(
        self, path: Path, earlier: Sequence[Path], features_key: FeaturesKey, map_key: FeaturesKey
    ) -> None:
        self._path, self._features_key, self._map_key = path, features_key, map_key
        self._jobs: dict[str, list[tuple[str | None, list[Trial]]]] = {}
        files = [file for file in (path, *earlier) if file.exists()]
        for line in (line for file in files for line in file.read_bytes().splitlines()):
            try:
                entry = json.loads(line)
                trials = [*map(_trial_from_json, entry["trials"])]
                self._jobs.setdefault(entry["job"], []).append((entry.get("features"), trials))
            except (ValueError, KeyError, TypeError):
                continue  # Cut short by a kill. That job runs again.

    def replay(self, job: Job) -> list[Trial]:
        """The recorded trials, if the job would ask for just those in just that order; or none."""
        for features, trials in self._jobs.get(self._name(job), []):
            # The features come last, since their key costs a fit of the preprocessor a fold.
            if _fits(job, trials) and (features is None or features == self._features_key(job)):
                return [*map(copy, trials)]
        return []

    def record(self, job: Job, trials: list[Trial]) -> None:
        entry = {"job": self._name(job), "trials": [*map(_trial_to_json, trials)]}
        if features := self._features_key(job):
            entry["features"] = features
        # The line break comes first, to close a line that a kill left open.
        line = "\n" + json.dumps(entry)
        try:
            # One unbuffered write, since another search may be adding to the same file.
            with self._path.open("ab", buffering=0) as file:
                file.write(line.encode("ascii"))
        except OSError as error:
            warnings.warn(f"The checkpoint cannot be written: {error}.", stacklevel=1)

    def _name(self, job: Job) -> str:
        """A map is part of the name, so that a job which was stored without one never matches."""
        maps = [key] if (key := self._map_key(job)) else []
        return json.dumps([job.formula, job.params, *maps], sort_keys=True)


def _trial_to_json(trial: Trial) -> dict[str, Any]:
    if trial.margins is None:
        return trial.to_json()
    values = base64.b64encode(trial.margins.astype("<f8").tobytes()).decode()
    return trial.to_json() | {"margins": {"shape": trial.margins.shape, "values": values}}


def _trial_from_json(content: dict[str, Any]) -> Trial:
    trial = Trial.from_json(content)
    if "margins" in content:
        values = np.frombuffer(base64.b64decode(content["margins"]["values"]), "<f8")
        trial.margins = values.reshape(content["margins"]["shape"])
    return trial


def _fits(job: Job, trials: list[Trial]) -> bool:
    inner = deepcopy(job.inner)
    while settings := inner.ask():
        batch, trials = trials[: len(settings)], trials[len(settings) :]
        if [trial.params for trial in batch] != [each | job.params for each in settings]:
            return False
        inner.tell(batch)
    return not trials
