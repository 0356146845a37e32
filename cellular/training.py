"""Learning a network from pictures and their gold masks."""

from collections.abc import Sequence

from crossbar_sim.cellular import costs, swarm_training
from crossbar_sim.cellular.bank import Layer
from crossbar_sim.cellular.outcome import Report, Search, Training, silent
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample
from crossbar_sim.hardware import Hardware
from crossbar_sim.support import seeds

__all__ = ["Search", "Training", "train"]  # pickles of release 0.1.0 look for the two classes here


def train(
    samples: Sequence[Sample],
    recipe: Recipe,
    *,
    cost: costs.UserCost | None = None,
    known: Sequence[Layer] | None = None,
    hardware: Hardware | None = None,
    seed: int = 0,
    report: Report = silent,
) -> Training:
    """Learn a network by the recipe's method, and quantise it.

    Parameters
    ----------
    cost
        ``cost(output, gold)`` for one image. ``output`` runs from -1 to 1, and ``gold`` is the marked fraction of each
        cell. A swarm minimises it in place of the recipe's. It has no gradient, so descent follows the recipe's cost,
        and a swarm then sets the output's bias by this one.
    known
        Templates to start from. A swarm takes them in place of those for the recipe's task, and with none it starts
        at random. Descent takes one for each layer, such as those of a network that is to learn further.
    hardware
        Train on chips of this kind, through their converters and effects.
    report
        Called with a stage's name, the steps done and their total.
    """
    if not any(sample.gold.any() for sample in samples):
        raise ValueError(f"there is nothing to learn: none of the {len(samples)} masks has a marked pixel")
    if not isinstance(hardware, Hardware | None):
        raise TypeError(f"hardware must be a Hardware, got {type(hardware).__name__}")
    if recipe.method == "swarm":
        return swarm_training.learn(
            samples, recipe, cost=cost, known=known, hardware=hardware, seed=seed, report=report
        )
    from crossbar_sim.cellular import gradient_training  # only now, because it loads torch

    training = gradient_training.learn(samples, recipe, known=known or (), hardware=hardware, seed=seed, report=report)
    if cost:
        network, best = swarm_training.tune_output_bias(
            training.network, samples, recipe, cost=cost, hardware=hardware, seed=seeds.derive(seed, "bias")
        )
        training.networks[-1] = network
        training.searches.append(Search(len(network.templates), "biases", best.history))
    return training
