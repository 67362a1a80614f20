"""Checking a run against what its classes declare, before any long work."""

from vstory.core.components import load_class, settings_class
from vstory.core.errors import SettingError, suggest
from vstory.models.losses import Loss
from vstory.models.settings import DecodeSettings, Recipe, XentSettings
from vstory.models.storyteller import (
    Storyteller,
    TokenStoryteller,
    storyteller_class,
    storyteller_settings,
)


def check_run(name: str, recipe: Recipe, decode: DecodeSettings) -> None:
    """Refuse a run whose loss, stores or settings don't fit its storyteller."""
    run, key = recipe.run, f"runs.{name}"
    kind = storyteller_class(run.storyteller, f"params.yaml, {key}.storyteller")
    loss = load_class(run.loss, Loss, f"params.yaml, {key}.objective") if run.loss else None
    _check_objective(f"{key}.objective", run.objective, kind, loss)
    _check_stores(f"{key}.stores", run.stores, kind, loss)

    settings = storyteller_settings(kind, recipe, name)
    known = list(dict(settings))
    if "train" in recipe.family:
        recipe.schedule(name)
        known.append("train")
    if issubclass(kind, TokenStoryteller):
        known += dict(recipe.objective_settings(XentSettings, name))
    if loss:
        loss_settings = recipe.objective_settings(settings_class(loss), name)
        loss.check_settings(loss_settings, settings)
        known += dict(loss_settings)
    if unknown := sorted(run.settings.keys() - known):
        cure = suggest(unknown[0], known)
        raise SettingError(f"{key}.settings.{unknown[0]}", "unknown key.", cure)
    kind.check_recipe(recipe, name, decode)


def _check_objective(
    key: str, objective: str, kind: type[Storyteller], loss: type[Loss] | None
) -> None:
    if not issubclass(kind, TokenStoryteller):
        if loss:
            fault = f"{kind.__name__} has no `states`, which {loss.__name__} would read."
            raise SettingError(key, fault, "Derive it from TokenStoryteller.")
    elif objective != kind.own_objective and not (loss and kind.own_objective == "xent"):
        fault = f"{kind.__name__} can't train with the objective {objective}."
        raise SettingError(key, fault, f"Set it to {kind.own_objective}, or use another class.")


def _check_stores(
    key: str, stores: list[str], kind: type[Storyteller], loss: type[Loss] | None
) -> None:
    for part in (kind, loss or Loss):
        for store in part.required_stores:
            if store not in stores:
                raise SettingError(key, f"{part.__name__} needs the store {store}.", "Add it.")
    # A user's subclass may read more than it inherits, unless it says otherwise itself.
    if kind.__module__.startswith("vstory.") or "reads_store" in vars(kind):
        for store in stores:
            if not kind.reads_store(store):
                fault = f"{kind.__name__} does not read the store {store}."
                raise SettingError(key, fault, "Remove it.")
