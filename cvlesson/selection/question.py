"""Builds studies from the text that users type, filling what they leave out from the presets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cvlesson.evaluation.dataset import Presets
from cvlesson.ops.augmentation import RELABEL, Setup
from cvlesson.ops.parsing import check_count, parse_pipelines, parse_probes, parse_setups
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import Pipeline, Recipe
from cvlesson.ops.registry import Call
from cvlesson.selection.augmentation import AugmentStudy
from cvlesson.selection.sweep import Comparison, Sweep
from cvlesson.utils.errors import InputError


class Question(NamedTuple):
    """Parsed before any data is read, so that a typing error costs no wait."""

    representations: dict[str, list[Pipeline]]
    probes: dict[str, list[Call]]
    setups: list[Setup]

    @staticmethod
    def parse(
        representations: str | Recipe | Sequence[str | Recipe] = (),
        probes: str | Sequence[str] = (),
        setups: str | Sequence[str] = (),
    ) -> Question:
        representations = [representations] if isinstance(representations, str | Recipe) else representations
        probes, setups = ([texts] if isinstance(texts, str) else texts for texts in (probes, setups))
        pipelines: dict[str, list[Pipeline]] = {}
        for given in representations:
            if isinstance(given, Recipe):
                name = f"{given} (recipe)" if str(given) in pipelines or str(given) in representations else str(given)
                pipelines[name] = [given.pipeline._replace(text=name)]
            else:
                pipelines[given.strip()] = parse_pipelines(given)
        calls = {text.strip().lower(): parse_probes(text) for text in probes}
        distinct = {setup.augmentations: setup for text in setups for setup in parse_setups(text)}
        question = Question(pipelines, calls, list(distinct.values()))
        cells = max(1, len(question.pipelines)) * max(1, len(question.calls))
        check_count(cells + max(0, len(distinct) - 1), "the command")
        return question

    @property
    def pipelines(self) -> list[Pipeline]:
        return list(dict.fromkeys(pipeline for listed in self.representations.values() for pipeline in listed))

    @property
    def calls(self) -> list[Call]:
        return list(dict.fromkeys(call for listed in self.probes.values() for call in listed))

    @property
    def options(self) -> dict[str, Any]:
        """As the command line gives it."""
        recipes = [pipeline.fitted for pipeline in self.pipelines if pipeline.fitted]
        return {
            "repr": [text for text, listed in self.representations.items() if not listed[0].fitted],
            "recipe": [recipe.file or "RECIPE" for recipe in recipes],
            "probe": list(self.probes),
            "try": [setup.text for setup in self.setups],
        }

    def or_else(self, steps: Sequence[str], probes: Sequence[str] = (), setups: Sequence[str] = ()) -> Question:
        fallbacks = Question.parse(steps, probes, setups)
        return Question._make(own or fallback for own, fallback in zip(self, fallbacks, strict=True))

    @property
    def _recipes_probe(self) -> list[str]:
        """What a lone recipe was chosen with."""
        recipe = self.pipelines[0].fitted if len(self.pipelines) == 1 else None
        return [recipe.probe] if recipe and recipe.probe else []

    def comparison(self, presets: Presets) -> Comparison:
        full = self.or_else(presets.compared, self._recipes_probe or presets.compare_probes)
        return Comparison(full.representations, full.probes)

    def sweep(self, presets: Presets) -> Sweep:
        searches = not (self.representations or presets.swept)
        full = self.or_else(presets.swept, [] if searches else self._recipes_probe or [presets.sweep_probe])
        return Sweep(full.pipelines, full.calls)

    def augmentation(
        self, presets: Presets, train_size: int | None = None, slices: int | None = None, policy: Policy | None = None
    ) -> AugmentStudy:
        if slices and not (train_size or presets.train_size):
            raise InputError("--slices needs --train-size", "say how many training images a slice holds")
        if min(1 if count is None else count for count in (train_size, slices)) < 1:
            raise InputError("--train-size and --slices must be at least 1", "give a larger number")
        probes = [presets.augment_probe]
        if any(p.flattens for p in self.pipelines) and not parse_probes(probes[0])[0].operation.takes_flat:
            probes = self._recipes_probe or [presets.sweep_probe]
        full = self.or_else([presets.policy_pipeline], probes, () if policy else presets.setups)
        listed = self.setups or Question.parse(setups=presets.audited).setups or full.setups
        audited: dict[Call, str] = {}
        for setup in listed:
            for each, word in zip(setup.augmentations, setup.text.split("+"), strict=False):
                audited.setdefault(each.call, word.strip().removesuffix(RELABEL))
        size, count = train_size or presets.train_size, slices or presets.slices
        pipelines = [each._replace(fitted=each.fitted and each.fitted.steps_only) for each in full.pipelines]
        return AugmentStudy(pipelines, full.calls, full.setups, audited, bool(self.setups), size, count, policy)
