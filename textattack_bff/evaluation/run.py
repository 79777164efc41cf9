"""One robustness run, from checked examples to the three output files."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from textattack_bff.data.examples import Example, Unusable, row_name
from textattack_bff.errors import InputError
from textattack_bff.evaluation.continuing import claim, plan_of
from textattack_bff.evaluation.ensemble import Ensemble
from textattack_bff.evaluation.outputs import Results, space_results, worst_results, write_outputs
from textattack_bff.evaluation.preflight import check_before_attacking
from textattack_bff.evaluation.rounds import Rounds, SpaceRun, in_random_order
from textattack_bff.evaluation.run_folder import RunFolder
from textattack_bff.evaluation.stopping import Stopper
from textattack_bff.runs.files import sole_use
from textattack_bff.runs.identity import Identity, model_settings, package_versions
from textattack_bff.runs.processes import from_main, processes, refusing_together
from textattack_bff.runs.task import Task
from textattack_bff.space.normalize import NORMALIZE_VERSION
from textattack_bff.victim.normalized import Normalized

logger = logging.getLogger(__name__)

_UNUSABLE_SHOWN = 10

Manifest = dict[str, Any]


def run_robustness(
    ensembles: Mapping[str, Ensemble],
    task: Task,
    no_labels: bool,
    data: dict[str, Any],
    output_dir: Path,
    stopper: Stopper,
) -> dict[str, Any]:
    """Go on with the run in `output_dir`, and return its summary in every process.

    `ensembles` has one for each space, by name. `data` is the data set's description.
    """
    is_main, top = processes().is_main_process, RunFolder(output_dir)
    first = next(iter(ensembles.values()))
    examples = in_random_order(task.examples.usable, first.plan.seed)
    shared = _shared_identity(first, no_labels)
    identities = {name: shared | each.builder.identity() for name, each in ensembles.items()}
    with ExitStack() as stack:
        folders: dict[str, RunFolder] = {}
        manifests: dict[str, Manifest] = {}
        with refusing_together():
            if is_main:
                for name, ensemble in ensembles.items():
                    with _naming(name, ensembles):
                        check_before_attacking(ensemble, examples)
                stack.enter_context(sole_use(output_dir))
                folders = top.for_spaces(list(ensembles))
                manifests = _claim_all(folders, identities, ensembles, task.examples.usable)
                _report_unusable(task.examples.unusable)
        folders, manifests = from_main((folders, manifests))
        spaces = {
            name: SpaceRun(replace(each, plan=plan_of(manifests[name])), folders[name])
            for name, each in ensembles.items()
        }
        with refusing_together():
            if is_main:
                _write_manifests(top, spaces, manifests, examples)
        with refusing_together():
            for folder in folders.values():
                folder.check_shared()
        rounds = Rounds(list(spaces.values()), examples, stopper)
        with stopper.listening():
            rounds.run()
            results: dict[str, Results] = {}
            for name, space in spaces.items():
                about = data | identities[name] | _versions(manifests[name])
                with _naming(name, ensembles):
                    results[name] = space_results(rounds, space, task, about)
            worst = worst_results(results, rounds.spaces[0].ensemble.plan, task)
            _finish({folders[name]: each for name, each in results.items()}, top, worst)
    return worst.summary


def _finish(results: Mapping[RunFolder, Results], top: RunFolder, worst: Results) -> None:
    is_main = processes().is_main_process
    with refusing_together():
        if is_main:
            write_outputs({each.path: own for each, own in {**results, top: worst}.items()}, worst)
    # Only now has every process read the journals' rows, which this moves.
    with refusing_together():
        for folder, own in results.items():
            if is_main and own.summary["complete"]:
                folder.drop_earlier_revisions()


def _shared_identity(ensemble: Ensemble, no_labels: bool) -> Identity:
    """What a run cannot change, beside each space. Its rows, attacks and budget can grow."""
    normalized = isinstance(ensemble.victim, Normalized)
    return {
        "model": ensemble.victim.weights_digest(),
        **model_settings(ensemble.victim),
        "normalize": normalized,
        "normalize_version": NORMALIZE_VERSION if normalized else None,
        "goal": ensemble.goal.identity(),
        "no_labels": no_labels,
        "attack_column": ensemble.column,
        "seed": ensemble.plan.seed,
        "compare": ensemble.plan.compare,
    }


@contextmanager
def _naming(name: str, spaces: Mapping[str, Ensemble]) -> Iterator[None]:
    """Of several spaces, a refusal says which one it is about."""
    try:
        yield
    except InputError as error:
        if len(spaces) == 1:
            raise
        raise InputError(f"in the space {name}, {error}") from error


def _claim_all(
    folders: Mapping[str, RunFolder],
    identities: Mapping[str, Identity],
    ensembles: Mapping[str, Ensemble],
    examples: Sequence[Example],
) -> dict[str, Manifest]:
    """A space that joins a stored run takes that run's plan, which may be of an older preset."""
    manifests: dict[str, Manifest] = {}
    for name in sorted(folders, key=lambda name: folders[name].stored_run() is None):
        plan = plan_of(next(iter(manifests.values()))) if manifests else ensembles[name].plan
        ensemble = replace(ensembles[name], plan=plan)
        manifests[name] = claim(folders[name], identities[name], ensemble, examples)
    return manifests


def _write_manifests(
    top: RunFolder,
    spaces: Mapping[str, SpaceRun],
    manifests: Mapping[str, Manifest],
    examples: Sequence[Example],
) -> None:
    if any(space.folder.path != top.path for space in spaces.values()):
        top.mark_as_several()
    for name, space in spaces.items():
        space.folder.read_journals()
        if not space.is_complete(examples):
            _add_versions(manifests[name]["versions"])
        space.folder.write_manifest(manifests[name])


def _add_versions(versions: dict[str, list[str]]) -> None:
    """A run that goes on after an upgrade is the work of both versions."""
    for package, version in package_versions().items():
        if version not in versions.setdefault(package, []):
            versions[package].append(version)


def _versions(manifest: Manifest) -> dict[str, Any]:
    return {"versions": {name: ", ".join(each) for name, each in manifest["versions"].items()}}


def _report_unusable(rows: list[Unusable]) -> None:
    for row in rows[:_UNUSABLE_SHOWN]:
        logger.warning("Unusable: %s %s.", row_name(row.id), row.reason)
    if len(rows) > _UNUSABLE_SHOWN:
        logger.warning("summary.json lists all %d unusable rows.", len(rows))
