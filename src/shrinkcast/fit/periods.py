"""Periods, which are numbers or dates, as numbers of typical steps."""

from __future__ import annotations

import calendar
import re
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from shrinkcast.errors import InputError
from shrinkcast.fit.columns import Chunk, Column
from shrinkcast.numerics.arrays import Bools, Floats
from shrinkcast.seasons import is_season

EPOCH = datetime(1970, 1, 1)
ADVICE = "Give numbers, such as years, or dates, such as 2024-03-31, 2024-03 or 2024Q1."
QUARTER = re.compile(r"(\d{4})([- ]?[Qq])([1-4])")
RUN_TOGETHER = re.compile(r"(19|20)\d\d[0-5]\d([0-3]\d)?")
MONTH = re.compile(r"\d{4}-\d\d")


@dataclass(frozen=True)
class Clock:
    """Dates that all fall on one day of the month are counted in months, and others in days."""

    dated: bool
    monthly: bool
    month_end: bool
    latest: Any
    """The last period that has data, as the user wrote it. It is at 0."""
    step: float
    """The median gap between successive periods, in months, days or the user's own numbers."""
    weekdays: bool
    """Whether the periods are days that pass over the weekends."""

    @classmethod
    def of(cls, chunk: Chunk, column: Column, measured: Bools) -> Clock:
        labels, code = chunk.labels(column)
        _refuse_disguised(column, labels)
        times = _read(chunk, column, None)
        dated = isinstance(times[0], datetime)
        month_end = dated and all((time + timedelta(1)).day == 1 for time in times)
        monthly = dated and len({(month_end or time.day, time.time()) for time in times}) == 1
        numbers = np.array([_number(time, monthly) for time in times])
        seen = np.unique(code[measured] if measured.any() else code)
        gaps = np.diff(np.unique(numbers[seen] if seen.size > 1 else numbers))
        step = np.sort(gaps)[(gaps.size - 1) // 2] if gaps.size else 12.0 if monthly else 1.0
        latest, daily = labels[seen[numbers[seen].argmax()]], dated and not monthly and step == 1
        weekdays = daily and np.ptp(numbers) > 4 and all(time.weekday() < 5 for time in times)
        return cls(dated, monthly, month_end, latest, float(step), bool(weekdays))

    def __call__(self, chunk: Chunk, column: Column) -> Floats:
        """Each row's period, in steps after the latest."""
        times = [_time(self.latest), *_read(chunk, column, self.dated)]
        numbers = np.array([_number(time, self.monthly) for time in times])
        # Rounding keeps a period that was computed, as by `after`, equal to the same one as read.
        return np.round((numbers[1:] - numbers[0]) / self.step, 9)[chunk.labels(column)[1]]

    def after(self, steps: float) -> Any:
        """The period so many steps after the latest, written as the user wrote that."""
        time, later = _time(self.latest), steps * self.step
        if self.monthly:
            year, month = divmod(round(_number(time, True) + later), 12)
            last_day = calendar.monthrange(year, month + 1)[1]
            time = time.replace(
                year, month + 1, last_day if self.month_end else min(time.day, last_day)
            )
        elif self.weekdays:
            weeks, day = divmod(time.weekday() + later, 5)
            time += timedelta(7 * weeks + day - time.weekday())
        else:
            time += timedelta(later) if self.dated else later
        return _written_like(self.latest, time)


def _refuse_disguised(column: Column, labels: list[Hashable]) -> None:
    """Some ways of writing periods would be read without complaint, but with the wrong gaps."""
    texts = [str(label).removesuffix(".0") for label in labels]
    if all(map(RUN_TOGETHER.fullmatch, texts)) and len({text[:-2] for text in texts}) > 1:
        raise InputError(f"{column} looks like dates written as numbers ({texts[0]}). {ADVICE}")
    if len(texts) > 1 and all(map(is_season, texts)):
        raise InputError(f"{column} looks like seasons ({texts[0]}). Give their first years.")


def _read(chunk: Chunk, column: Column, dated: bool | None) -> list[Any]:
    """The distinct periods, as floats or as datetimes. They must be all of one kind."""
    labels, code = chunk.labels(column)
    chunk.refuse(column, chunk.unlabelled(column), "is blank", "Every row needs its period.")
    times = list(map(_time, labels))
    unread = np.array([time is None for time in times])
    problem = f"is not a number or a date ({labels[unread.argmax()]!r})"
    chunk.refuse(column, unread[code], problem, ADVICE)
    is_date = np.array([isinstance(time, datetime) for time in times])
    dated = bool(is_date[code].mean() > 0.5) if dated is None else dated
    problem = "is a number among dates" if dated else "is a date among numbers"
    chunk.refuse(column, is_date[code] != dated, problem, "Give every period in the same way.")
    return times


def _time(label: Any) -> Any:
    """A float, a datetime, or None if it is neither."""
    label = getattr(label, "start_time", label)  # a pandas Period
    if isinstance(label, datetime):
        return datetime(*label.timetuple()[:6], label.microsecond)
    if isinstance(label, date):
        return datetime(label.year, label.month, label.day)
    try:
        return float(label) if np.isfinite(float(label)) else None
    except (TypeError, ValueError):
        text = str(label).strip()
    if quarter := QUARTER.fullmatch(text):
        text = f"{quarter[1]}-{3 * int(quarter[3]) - 2:02}"
    try:
        return _time(datetime.fromisoformat(f"{text}-01" if MONTH.fullmatch(text) else text))
    except ValueError:
        return None


def _number(time: Any, monthly: bool) -> float:
    if monthly:
        return 12.0 * time.year + time.month - 1
    return (time - EPOCH) / timedelta(1) if isinstance(time, datetime) else time


def _written_like(label: Hashable, time: Any) -> Any:
    if not isinstance(time, datetime):
        number = int(time) if time == int(time) and not isinstance(label, float) else time
        return str(number) if isinstance(label, str) else number
    if isinstance(label, str):
        if quarter := QUARTER.fullmatch(label.strip()):
            return f"{time.year}{quarter[2]}{(time.month + 2) // 3}"
        if "W" in label:
            return time.strftime("%G-W%V-%u")[: len(label.strip())]
        return time.isoformat(" ")[: len(label.strip())]
    if hasattr(label, "start_time"):
        return type(label)(time, label.freq)  # type: ignore[call-arg, attr-defined]
    return time.replace(tzinfo=label.tzinfo) if isinstance(label, datetime) else time.date()
