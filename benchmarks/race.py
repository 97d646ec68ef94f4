"""The race against the peers: every contestant on every set, each in a process of its own."""

import json
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from benchmarks import contestants, intelex, liquid, scikit
from benchmarks.harness import Row
from benchmarks.isolation import Stopwatch, in_own_process
from benchmarks.standings import OUR_GRID, OUR_RBF, Results, print_standings
from benchmarks.suite import Data

CONTESTANTS: dict[str, Callable[[Stopwatch, Data], Row]] = {
    OUR_RBF: contestants.measure_rbf,
    OUR_GRID: contestants.measure_grid,
    "loop": scikit.measure_loop,
    "GridSearchCV": scikit.measure_grid,
    "halving": scikit.measure_halving,
    "intelex": intelex.measure_grid,
    "Optuna": scikit.measure_optuna,
    "Optuna-intelex": intelex.measure_optuna,
    "liquidSVM": liquid.measure_default,
}
_MODULES = {
    "intelex": ["sklearnex"],
    "Optuna": ["optuna"],
    "Optuna-intelex": ["sklearnex", "optuna"],
    "liquidSVM": ["liquidSVM"],
}


def is_installed(contestant: str) -> bool:
    missing = [module for module in _MODULES.get(contestant, []) if not find_spec(module)]
    if missing:
        print(f"\nSkipping {contestant}, for want of {' and '.join(missing)}.", end=" ")
        print("See benchmarks/requirements.txt.")
    return not missing


def run_race(
    sets: dict[str, Data], names: Iterable[str], patience: float | None, record: Path | None
) -> None:
    """The tables also show what the `record` has from earlier runs and was not measured again."""
    results: Results = json.loads(record.read_text()) if record and record.exists() else {}
    names = [*filter(is_installed, names)]
    for set_name, data in sets.items():
        for name in names:
            # A ratio needs svmtune's whole time.
            limit = None if name in (OUR_RBF, OUR_GRID) else patience
            row = in_own_process(CONTESTANTS[name], data, patience=limit)
            results.setdefault(set_name, {})[name] = row | {"is_regression": data.is_regression}
            brief = {key: value for key, value in row.items() if key != "cv_scores"}
            print(f"{set_name}, {name}: {brief}", file=sys.stderr, flush=True)
            if record:
                record.write_text(json.dumps(results))
    if results:
        print_standings(results, CONTESTANTS)
