"""Plain answers to a reviewer's questions, from the measured evidence."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gmmclf.report.evidence import Evidence, Reliability
from gmmclf.report.scores import Estimate
from gmmclf.report.wording import counted, interval, number, percent, pvalue, quoted

Status = Literal["good", "caution", "bad"]

# One calibrated model in 20 falls under the first level, so only the second one condemns.
SUSPECT, CONVINCING = 0.05, 0.01
# Enough rows detect any flaw. Under both of these it is too small to change a decision.
_SLIGHT_ECE, _SLIGHT_SHARE_OF_LOSS = 0.02, 0.02
_PARTLY, _NEARLY = "Tells the classes apart", "Nearly calibrated"
_MOST_NAMED = 3
_OFTEN_MISSED = 0.25


@dataclass(frozen=True)
class Answer:
    topic: str
    status: Status
    short: str
    detail: str


@dataclass(frozen=True)
class Verdict:
    headline: str
    status: Status
    has_skill: bool
    calibrated: bool
    answers: list[Answer]


def judge(models: dict[str, Evidence], classes: list, base_log_loss: float, n_rows: int) -> Verdict:
    """The verdict on the first model."""
    subject, *_ = models.values()
    skill = _skill(subject, base_log_loss, n_rows)
    calibration = _calibration(subject)
    answers = [skill, calibration, _weak_spots(subject, classes)]
    if len(models) > 1:
        answers.append(_comparison(models))
    has_skill = skill.status == "good" or skill.short == _PARTLY
    agree = has_skill == (calibration.status == "good" or calibration.short == _NEARLY)
    headline = (
        f"The model {skill.short.lower()}, {'and' if agree else 'but'} its probabilities are "
        f"{calibration.short.lower()}."
    )
    status = max(skill.status, calibration.status, key=["good", "caution", "bad"].index)
    return Verdict(headline, status, has_skill, subject.pvalue > CONVINCING, answers)


def _skill(model: Evidence, base_log_loss: float, n_rows: int) -> Answer:
    skill, loss = model.skill["log_loss"], model.scores["log_loss"].value
    detail = (
        f"Its log loss is {number(loss)}, against {number(base_log_loss)} for giving every row "
        f"the base rate: a skill of {percent(skill.value)} ({interval(skill, 'skill')})."
    )
    # A handful of lucky rows can have a tight interval, but not a likelihood ratio of 20.
    if skill.lower > 0 and n_rows * (base_log_loss - loss) > np.log(20):
        return Answer("Skill", "good", "Has skill", detail)
    brier = model.skill["brier"]
    if brier.lower > 1e-9 and model.pvalue <= SUSPECT:
        detail += (
            f" By Brier score its skill is {percent(brier.value)} ({interval(brier, 'skill')}): "
            "log loss punishes its confident mistakes far more."
        )
        return Answer("Skill", "caution", _PARTLY, detail)
    if skill.value > 1e-9:
        detail += " Luck could explain that much."
        return Answer("Skill", "caution", "Has no proven skill", detail)
    if "auc" in model.scores and model.scores["auc"].lower > 0.5:
        detail += " It does rank the rows better than chance, so recalibration may give it some."
    return Answer("Skill", "bad", "Has no skill", detail)


def _calibration(model: Evidence) -> Answer:
    main = model.reliability[0]
    detail = (
        f"Promised and observed frequencies differ by {number(main.ece)} on average (ECE), where "
        f"chance alone would give about {number(main.ece_by_chance)}. "
        f"The calibration test gives {pvalue(model.pvalue)}."
    )
    if model.pvalue > SUSPECT:
        if main.ece_by_chance > 0.05:
            detail += " With this little data only a large fault would show."
        return Answer("Calibration", "good", "Calibrated within sampling noise", detail)
    negligible_loss = _SLIGHT_SHARE_OF_LOSS * model.scores["log_loss"].value
    if all(c.ece < _SLIGHT_ECE and c.excess_loss < negligible_loss for c in _suspects(model)):
        detail += " The gaps can be detected, but they are small."
        return Answer("Calibration", "caution", _NEARLY, detail)
    if model.pvalue > CONVINCING:
        detail += " That is weak evidence of a fault; more rows would settle it."
        return Answer("Calibration", "caution", "Borderline in calibration", detail)
    detail += " Recalibrate before taking them at face value."
    return Answer("Calibration", "bad", "Miscalibrated", detail)


def _suspects(model: Evidence) -> list[Reliability]:
    """The curves that stray by more than chance, the costliest first."""
    curves = [curve for curve in model.reliability if curve.pvalue <= SUSPECT]
    return sorted(curves, key=lambda curve: -curve.excess_loss)


def _weak_spots(model: Evidence, classes: list) -> Answer:
    suspects = _suspects(model)
    sentences = [_gap_sentence(curve) for curve in suspects[:2]]
    if len(suspects) > 2:
        sentences.append(f"The test also flags {counted(len(suspects) - 2, 'other curve')}.")
    confusion = model.confusion
    actual = confusion.sum(axis=1)
    ignored = [quoted(classes[c]) for c in np.flatnonzero(actual * (confusion.sum(axis=0) == 0))]
    mistakes = confusion * (1 - np.eye(len(classes))) / np.where(actual, actual, 1)[:, None]
    worst = mistakes.sum(axis=1).argmax()
    missed = mistakes[worst].sum()
    if ignored:
        more = f" or {len(ignored) - _MOST_NAMED} more" if len(ignored) > _MOST_NAMED else ""
        sentences.append(
            f"Its likeliest class is never {' or '.join(ignored[:_MOST_NAMED])}{more}, so acting "
            "on that alone misses every such row. Decide by costs instead."
        )
        short = f"Never picks {counted(len(ignored), 'class', 'classes')}"
    elif missed:
        rival = quoted(classes[mistakes[worst].argmax()])
        sentences.append(
            f"The hardest class is {quoted(classes[worst])}: the likeliest class is wrong for "
            f"{percent(missed)} of its rows"
            + (f", most often as {rival}." if len(classes) > 2 else ".")
        )
        if missed > _OFTEN_MISSED:
            sentences.append("If those misses are costly, decide by costs instead.")
        short = f"Misses {percent(missed)} of {quoted(classes[worst])}"
    else:
        sentences.append("The likeliest class is right on every row.")
        short = "No mistakes"
    if suspects and not ignored:
        gap = suspects[0].worst_gap
        side = "high" if gap.predicted > gap.observed else "low"
        target = "Confidence" if suspects[0].label is None else quoted(suspects[0].label)
        short = f"{target} too {side} from {percent(gap.start)} to {percent(gap.stop)}"
    is_weak = suspects or missed > _OFTEN_MISSED
    return Answer("Weak spots", "caution" if is_weak else "good", short, " ".join(sentences))


def _gap_sentence(curve: Reliability) -> str:
    gap = curve.worst_gap
    target = "its likeliest class" if curve.label is None else quoted(curve.label)
    return (
        f"Where it gives {target} {percent(gap.start)} to {percent(gap.stop)} "
        f"({counted(gap.count, 'row')}), it promises {percent(gap.predicted)} on average and "
        f"{percent(gap.observed)} comes true."
    )


def _difference_sentence(name: str, extra: Estimate) -> str:
    side = "lower" if extra.value >= 0 else "higher"
    size = extra if extra.value >= 0 else Estimate(-extra.value, -extra.upper, -extra.lower)
    return (
        f"Its log loss is {side} than that of {name} by {number(size.value)} "
        f"({interval(size, 'log_loss')})."
    )


def _comparison(models: dict[str, Evidence]) -> Answer:
    _, *others = models.items()
    # The strongest rival comes first.
    others.sort(key=lambda item: item[1].extra_log_loss.value)
    sentences = [_difference_sentence(name, other.extra_log_loss) for name, other in others]
    detail = " ".join(sentences)
    for name, other in others:
        if other.extra_log_loss.upper < 0:
            return Answer("Comparison", "caution", f"Worse than {name}", detail)
    for name, other in others:
        if other.extra_log_loss.lower <= 0:
            return Answer("Comparison", "good", f"No clear difference from {name}", detail)
    return Answer("Comparison", "good", f"Better than {', '.join(n for n, _ in others)}", detail)
