"""What to tell the user of a policy that is of no use as it stands."""

from typing import Any

import numpy as np

from skactive.afa._agent import Agent
from skactive.afa._goals import Goal
from skactive.afa._tuning import FEW_ROWS, OperatingPoint, Tuner
from skactive.afa._wording import amount

PROMISED_TOLERANCE = 0.05  # of a mean cost


def advice(tuner: Tuner, point: OperatingPoint, cost_weight: Any) -> str | None:
    """Why the policy buys nothing, misses its mean cost or never predicts a class, if it does."""
    agent, goal = tuner.agent, tuner.goal
    rows = tuner.rows[np.unique(tuner.rows.spread(FEW_ROWS))]
    trial, everything = tuner.run(point, rows), agent.prices.cost_of(rows.available).mean()
    if everything and not trial.cost.any():
        return why_nothing(agent, goal, point.cost_weight, tuner.budget, cost_weight)
    wanted = goal.mean_cost or 0
    if point.mean_cost < (1 - PROMISED_TOLERANCE) * wanted:
        most = tuner.run(OperatingPoint(0.0), rows).cost.mean()
        if most >= wanted:
            cause = (
                "the next purchase would be made for so many rows at once that it would overspend"
            )
        elif most == everything:
            cause = "that buys every feature"
        else:
            cause = f"budget={amount(tuner.budget)} lets it spend no more"
        spent = amount(point.mean_cost)
        return f"mean_cost is {goal.mean_cost:g}, but the model spends {spent}: {cause}."
    counts = np.bincount(goal.decide(trial.proba), minlength=len(agent.prior))
    is_missed = (counts == 0) & agent.counted_classes
    if is_missed.any() and goal.mistakes is None:
        return (
            f"The model predicted {tuner.classes[is_missed].tolist()} for none of the rows that it "
            "was tried on, as another class was always likelier. If these cases matter more, say "
            "what missing one costs in mistake_costs, or rank the rows by predict_proba."
        )
    return None


def why_nothing(agent: Agent, goal: Goal, weight: float, budget: float, setting: Any) -> str:
    """The cause and the remedy. The estimator's cost_weight `setting` stands for `weight`."""
    cheapest = agent.prices.cheapest
    limits = {"budget": budget, "mean_cost": goal.mean_cost if setting == "auto" else None}
    if low := [name for name, limit in limits.items() if limit is not None and limit < cheapest]:
        cause = f"{low[0]} is below the cheapest price, {amount(cheapest)}. Raise it"
    elif setting != "auto":
        cause = (
            f"at cost_weight={weight:g} no purchase is worth its price. The cheapest must give "
            f"{weight * cheapest:.3g} nats, of the {agent.prior_entropy:.3g} that there are to "
            "gain. Lower it, or leave it at 'auto' and give mean_cost"
        )
    elif goal.target_score is not None:
        cause = "it reaches target_score without them. Raise that, or choose another scoring"
    elif goal.mistakes is not None:
        cause = (
            "no purchase saves as much in mistakes as it costs. Check that mistake_costs has the "
            "unit of costs"
        )
    else:
        cause = (
            f"none tells enough about the class to be worth its price, at {weight:.3g} nats for a "
            "unit of cost. To spend all the same, give mean_cost to tune(X, y)"
        )
    return f"The model buys no features: {cause}."
