"""The limits of a site's policy, and those that a run's own settings put on its tasks."""

from frugalfed.client.gate.describe import model_name, strategy_says, total_rounds
from frugalfed.client.gate.policy import Policy
from frugalfed.core.errors import Refusal
from frugalfed.protocol import messages
from frugalfed.protocol.messages import RunSpec
from frugalfed.protocol.roster import FEWEST_SITES
from frugalfed.strategies.method import method_of


def refusal(rule: str, text: str) -> Refusal:
    return Refusal(f"Its policy.{rule} {text}.")


def check_settings(policy: Policy, run: RunSpec) -> None:
    settings = run.settings
    if policy.secure and not (settings.secure and _hides_each_site(run)):
        raise refusal("secure", "requires secure sums. Add secure=true")
    if policy.epsilon and not settings.is_private:
        raise refusal("epsilon", "allows only private runs. Add privacy.epsilon")
    if policy.min_labels and settings.is_private:
        raise refusal("min_labels", "would show a private run an exact count. Set it to 0")
    for rule, allowed, name in (
        ("strategies", policy.strategies, settings.strategy.name),
        ("queries", policy.queries, settings.query.name),
    ):
        if allowed is not None and name not in allowed:
            raise refusal(rule, f"allows only {_listed(allowed)}")
    if policy.encoders is not None and not (
        run.encoder and {run.encoder, model_name(run)} & set(policy.encoders)
    ):
        raise refusal("encoders", f"allows only frozen models on {_listed(policy.encoders)}")
    if policy.max_rounds is not None and total_rounds(run) > policy.max_rounds:
        raise too_many_rounds(policy)


def too_many_rounds(policy: Policy) -> Refusal:
    return refusal("max_rounds", f"allows {policy.max_rounds} rounds over all cycles")


def check_task(task: messages.Task) -> None:
    """A task must keep to the settings that were allowed or approved."""
    if not 1 <= getattr(task, "cycle", 1) <= task.run.settings.cycles:
        raise Refusal("The run's settings have no such cycle.")
    if not isinstance(task, messages.Train):
        return
    if task.step > total_rounds(task.run):
        raise Refusal("The run's settings have no such round.")
    objectives = strategy_says(task.run, "objectives")
    if objectives is not None and task.objective not in objectives:
        raise Refusal("The run's strategy has no such work.")
    if task.models and not method_of(task.run.settings).needs_each_site:
        raise Refusal("The run's strategy takes no whole models.")


def _hides_each_site(run: RunSpec) -> bool:
    """Without noise, a total of one site's labels and the others' zeros hides nothing."""
    return run.settings.is_private or run.settings.secure_contributors >= FEWEST_SITES


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names) or "none"
