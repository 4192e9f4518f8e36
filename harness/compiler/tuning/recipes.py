"""How a network that has its weights is trained on."""

from harness.graph import Network
from harness.nn.trainer.recipe import Recipe

TEACHER_SHARE = 0.3
"""Of each sample's wanted answer. The rest is the data's own."""
_AUGMENTATION = ("shift_pixels", "flip", "stretch")
_BATCH = 64
_FEWEST_BATCHES = 8


def tuning_recipe(network: Network, samples: int) -> Recipe:
    """Samples are changed only as in the network's own training, which knew what they show."""
    stored = network.provenance.training.get("recipe")
    own = stored if isinstance(stored, dict) else {}
    plain = Recipe(
        epochs=1,
        batch_size=max(min(_BATCH, samples // _FEWEST_BATCHES), 2),
        optimiser="muon",
        schedule="linear",
        rate=0.006,
        norm_rate=0.015,
        muon_rate=0.03,
        weight_decay=0.02,
        shift_pixels=0,
        flip=False,
    )
    return Recipe.model_validate(dict(plain) | {k: own[k] for k in _AUGMENTATION if k in own})


def slowed(recipe: Recipe, share: float) -> Recipe:
    rates = recipe.model_dump(include={"rate", "norm_rate", "muon_rate"}, exclude_none=True)
    return recipe.model_copy(update={name: share * rate for name, rate in rates.items()})
