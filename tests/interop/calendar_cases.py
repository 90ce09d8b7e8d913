"""Prints seeded calendars as JSON, with the events that recurring-ical-events finds in them."""

import json
import random
import sys
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events
from dateutil.rrule import rrulestr

ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"]
WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
# These weeks hold each zone's changes of the clocks, and the end of a year.
WEEKS = [(3, 5), (3, 26), (4, 2), (10, 1), (10, 22), (10, 29), (12, 28)]
DAYS = [date(2026, month, day) + timedelta(n) for month, day in WEEKS for n in range(7)]


def pattern(rng):
    def some(values):
        return ",".join(map(str, rng.sample(list(values), rng.randint(1, 3))))

    nth = f"{rng.choice([1, 2, 4, -1, -2])}{rng.choice(WEEKDAYS)}"
    frequency = rng.choice(
        [
            "DAILY",
            f"DAILY;BYDAY={some(WEEKDAYS)}",
            "WEEKLY",
            f"WEEKLY;BYDAY={some(WEEKDAYS)};WKST={rng.choice(WEEKDAYS)}",
            "MONTHLY",
            f"MONTHLY;BYDAY={nth}",
            f"MONTHLY;BYMONTHDAY={some([1, 8, 29, 31, -1, -3])}",
            f"MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS={some([1, 2, 5, -1, -2])}",
            f"YEARLY;BYMONTH={some([1, 3, 4, 10, 11])};BYDAY={nth}",
            f"YEARLY;BYYEARDAY={some([1, 67, 88, 300, -1, -60])}",
            f"YEARLY;BYWEEKNO={some([10, 13, 14, 43, 44])};BYDAY={some(WEEKDAYS)}",
        ]
    )
    return f"FREQ={frequency};INTERVAL={rng.choice([1, 1, 1, 2, 3])}"


def series(rng, uid, viewer):
    """The lines of one series, with its exceptions."""
    form, zone = (
        rng.choice(["date", "floating", "utc", "zoned", "zoned"]),
        rng.choice(ZONES),
    )

    def written(at):
        return {
            "date": f";VALUE=DATE:{at:%Y%m%d}",
            "floating": f":{at:%Y%m%dT%H%M%S}",
            "utc": f":{at:%Y%m%dT%H%M%S}Z",
            "zoned": f";TZID={zone}:{at:%Y%m%dT%H%M%S}",
        }[form]

    def event(title, start, *more):
        if form == "date":
            end = start + timedelta(rng.randint(1, 3))
        else:
            end = start + timedelta(minutes=rng.choice([90, 90, 600, 1800]))
        # Across a change of the clocks the library keeps an event's length on the wall
        # clock. RFC 5545 keeps it exact, so the expected end comes from X-SECONDS.
        clock = {"utc": UTC, "zoned": ZoneInfo(zone), "floating": viewer}.get(form, UTC)
        first, last = (at.replace(tzinfo=clock).timestamp() for at in (start, end))
        times = [
            f"DTSTART{written(start)}",
            f"DTEND{written(end)}",
            f"X-SECONDS:{last - first:.0f}",
        ]
        return [
            "BEGIN:VEVENT",
            f"UID:{uid}",
            f"SUMMARY:{title}",
            *times,
            *more,
            "END:VEVENT",
        ]

    rule = pattern(rng)
    day = date(2026, 12, 31) - timedelta(rng.randint(0, 900))
    seed = datetime.combine(day, time(rng.randint(0, 23), rng.choice([0, 15, 45])))
    # RFC 5545 leaves a series undefined unless its start fits its rule.
    start = next(iter(rrulestr(f"{rule};UNTIL=20400101", dtstart=seed)), None)
    if start is None:
        return []
    starts = rrulestr(rule, dtstart=start).between(
        start, datetime.combine(DAYS[-1], time.max)
    )
    if ending := rng.choice(["", "", "COUNT", "UNTIL"]):
        starts = starts[: rng.randint(0, len(starts))]
        last = [start, *starts][-1]
        if form == "zoned":
            until = (
                f"{last.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC):%Y%m%dT%H%M%SZ}"
            )
        else:
            until = written(last).partition(":")[2]
        rule += f";COUNT={len(starts) + 1}" if ending == "COUNT" else f";UNTIL={until}"

    exceptions, overrides = [], []
    for at in (at for at in starts if at.date() in DAYS and rng.random() < 0.3):
        replaces = f"RECURRENCE-ID{written(at)}"
        match rng.choice(["removed", "moved", "cancelled"] * 3 + ["onward"]):
            case "removed":
                exceptions.append(f"EXDATE{written(at)}")
            case "moved":
                moved = at + timedelta(rng.randint(-2, 2), minutes=10)
                overrides += event(f"{uid} from {at:%F}", moved, replaces, "SEQUENCE:1")
            case "onward":
                replaces = f"RECURRENCE-ID;RANGE=THISANDFUTURE{written(at)}"
                moved = at + timedelta(rng.randint(0, 1), minutes=20)
                overrides += event(f"{uid} since {at:%F}", moved, replaces)
            case "cancelled":
                overrides += event(uid, at, replaces, "STATUS:CANCELLED")
    if (
        form != "date"
        and (extra := datetime.combine(rng.choice(DAYS), time(12, 5))) > start
    ):
        exceptions += [f"RDATE{written(extra)}"] if not ending else []
    return overrides + event(uid, start, f"RRULE:{rule}", *exceptions)


def case(seed):
    rng = random.Random(seed)
    viewer = ZoneInfo(ZONES[seed % len(ZONES)])
    events = [line for n in range(40) for line in series(rng, f"s{n}", viewer)]
    ics = "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *events, "END:VCALENDAR", ""])
    query = recurring_ical_events.of(icalendar.Calendar.from_ical(ics))

    def instant(at):
        if not isinstance(at, datetime):
            at = datetime.combine(at, time())
        return (at if at.tzinfo else at.replace(tzinfo=viewer)).astimezone(UTC)

    def occurrence(event):
        """Its start and end, and the line that stands for it."""
        start, length = event.start, timedelta(seconds=int(event["X-SECONDS"]))
        if isinstance(start, datetime):
            times = instant(start), instant(start) + length
            shown = [at.astimezone(viewer) for at in times]
        else:
            shown = start, start + length
            times = map(instant, shown)
        return *times, " ".join([event["SUMMARY"], *(at.isoformat() for at in shown)])

    def on(day):
        near = query.between(day - timedelta(2), day + timedelta(3))
        found = (occurrence(one) for one in near if one.get("STATUS") != "CANCELLED")
        begins, ends = instant(day), instant(day + timedelta(1))
        return [line for start, end, line in found if start < ends and end > begins]

    return {"ics": ics, "tz": viewer.key, "days": {str(day): on(day) for day in DAYS}}


if __name__ == "__main__":
    json.dump([case(seed) for seed in range(int(sys.argv[1]))], sys.stdout)
