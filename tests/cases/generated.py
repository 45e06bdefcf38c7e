"""Seeded generators of invented tables, each with a check of about 500 synthetic rows.

`CASES` maps a name to `(generate_file, check)`. `generate_file(seed)` returns CSV bytes, and
`check(real_rows, synthetic_rows)` takes lists of dicts of strings and returns a list of violation messages.
"""
# ruff: noqa: E501, E731

import csv
import io
import json
import math
import random
import re
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta, timezone
from statistics import correlation

CASES = {}


def read_rows(data):
    text = data.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=text.split("\n")[0].count)))


def register_case(row_count, generate_rows, seed_prefix="", get_extra_header_rows=lambda names: []):
    """Register `check_<name>` as `CASES[<name>]`. `generate_rows(rng, row_count)` yields the real rows."""

    def register_check(check):
        name = check.__name__.removeprefix("check_")

        def generate_file(seed=0):
            source = generate_rows(random.Random(f"{seed_prefix}{name}/{seed}"), row_count)
            rows = [row for row, _ in zip(source, range(row_count), strict=False)]
            buffer = io.StringIO()
            writer = csv.writer(buffer, lineterminator="\n")
            writer.writerows([list(rows[0]), *get_extra_header_rows(list(rows[0])), *(row.values() for row in rows)])
            return buffer.getvalue().encode()

        CASES[name] = (generate_file, check)
        return check

    return register_check


def check_rows(synthetic_rows, label, is_valid, tolerance=0.0, example_columns=()):
    """Return a message if over `tolerance` of the rows fail `is_valid`. An unparsable cell is a failure."""
    violations = []
    for row in synthetic_rows:
        try:
            is_row_valid = is_valid(row)
        except ValueError, KeyError, IndexError, TypeError, AttributeError:
            is_row_valid = False
        if not is_row_valid:
            violations.append(row)
    if len(violations) <= tolerance * len(synthetic_rows):
        return []
    return [
        f"{label}: {len(violations)}/{len(synthetic_rows)} rows, e.g. {[violations[0][column] for column in example_columns]}"
    ]


def check_leaks(real_rows, synthetic_rows, columns, max_count=2, extract_value=None):
    """Return a message if over `max_count` real values of `columns` occur in `synthetic_rows`."""
    key = extract_value or (lambda row: tuple(row[column] for column in columns))
    real_values = {key(row) for row in real_rows if all(row[column] for column in columns)} - {None}
    leaked_values = [key(row) for row in synthetic_rows if key(row) in real_values]
    if len(set(leaked_values)) <= max_count:
        return []
    return [
        f"real {'+'.join(columns)} copied: {len(set(leaked_values))} of {len(real_values)}, in {len(leaked_values)}/{len(synthetic_rows)} rows, e.g. {leaked_values[0]}"
    ]


def check_unique(synthetic_rows, columns):
    duplicate_count = len(synthetic_rows) - len({tuple(row[column] for column in columns) for row in synthetic_rows})
    return (
        [f"{'+'.join(columns)} is not unique: {duplicate_count}/{len(synthetic_rows)} rows repeat a key"]
        if duplicate_count
        else []
    )


def check_constant_by_key(synthetic_rows, key, columns):
    values_by_key = defaultdict(list)
    for row in synthetic_rows:
        values_by_key[row[key]].append(tuple(row[column] for column in columns))
    groups = [v for v in values_by_key.values() if len(v) > 1]
    violations = [v for v in groups if len(set(v)) > 1]
    if not groups:
        return [f"{key} no longer repeats"]
    return (
        [
            f"{len(violations)} of {len(groups)} repeated {key} change their {'+'.join(columns)}, e.g. {sorted(set(violations[0]))[:3]}"
        ]
        if violations
        else []
    )


def sample_date(rng, first, day_count):
    return date.fromisoformat(first) + timedelta(rng.randrange(day_count))


def count_completed_years(birth_date, reference_date):
    return (
        reference_date.year
        - birth_date.year
        - ((reference_date.month, reference_date.day) < (birth_date.month, birth_date.day))
    )


def parse_datetime(text, date_format):
    return datetime.strptime(text, date_format)


def generate_word(rng, syllable_count=3):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(syllable_count))


def generate_digits(rng, digit_count):
    return "".join(rng.choices("0123456789", k=digit_count))


parse_iso_date = date.fromisoformat
FIRST_NAMES = [
    "Anna",
    "Ben",
    "Clara",
    "David",
    "Emma",
    "Frank",
    "Grace",
    "Henry",
    "Irene",
    "Jack",
    "Karen",
    "Leo",
    "Maria",
    "Noah",
    "Olivia",
    "Paul",
    "Rita",
    "Simon",
    "Tina",
    "Victor",
]


# ---- Privacy ----


def generate_chinese_visits(rng, row_count):
    people = [
        (
            rng.choice("王李张刘陈杨黄赵吴周徐孙马朱胡郭何高林罗")
            + "".join(
                rng.choices(
                    "伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞平刚桂英华玉萍红玲芬燕彬鹏辉宇浩凯婷雪琳晨欣怡博文思雨嘉俊子涵轩梓佳慧建国志海春梅金兰",
                    k=2,
                )
            ),
            "1" + rng.choice("358") + generate_digits(rng, 9),
            f"{rng.choice(['青禾', '临溪', '望川'])}区{rng.choice(['梧桐', '银杏', '海棠', '石榴', '白杨'])}路{rng.randint(1, 400)}号{rng.randint(1, 9)}0{rng.randint(1, 6)}室",
        )
        for _ in range(row_count // 3)
    ]
    while True:
        name, phone, home = rng.choice(people)
        yield {
            "姓名": name,
            "手机号": phone,
            "家庭住址": home,
            "就诊日期": sample_date(rng, "2024-01-01", 360),
            "科室": rng.choice(["内科", "外科", "皮肤科", "精神科"]),
            "费用": f"{rng.lognormvariate(5, 0.6):.2f}",
        }


@register_case(150, generate_chinese_visits)
def check_non_latin_people(real_rows, synthetic_rows):
    """In a Chinese list of clinic visits, no real patient's name, mobile number or home address comes back."""
    return (
        check_leaks(real_rows, synthetic_rows, ["姓名"])
        + check_leaks(real_rows, synthetic_rows, ["手机号"])
        + check_leaks(real_rows, synthetic_rows, ["家庭住址"])
    )


def generate_visits(rng, row_count):
    people = [
        (
            f"P{generate_digits(rng, 5)}",
            sample_date(rng, "1940-01-01", 22000),
            rng.choice("FM"),
            "4" + generate_digits(rng, 4),
        )
        for _ in range(row_count // 4)
    ]
    while True:
        code, birth_date, sex, postcode = rng.choice(people)
        yield {
            "patient_id": code,
            "date_of_birth": birth_date,
            "sex": sex,
            "zip": postcode,
            "visit_date": sample_date(rng, "2024-01-01", 360),
            "systolic": round(rng.gauss(130, 14)),
            "hba1c": f"{rng.gauss(6.4, 0.8):.1f}",
        }


@register_case(160, generate_visits)
def check_quasi_identifiers(real_rows, synthetic_rows):
    """With several visits for each patient, no real combination of birth date, sex and postcode comes back."""
    return check_leaks(real_rows, synthetic_rows, ["date_of_birth", "sex", "zip"], max_count=1)


def generate_pickups(rng, row_count):
    homes = [
        (f"U{generate_digits(rng, 6)}", f"{rng.gauss(47.2, 0.04):.6f}", f"{rng.gauss(8.9, 0.06):.6f}")
        for _ in range(row_count // 5)
    ]
    while True:
        user, lat, lon = rng.choice(homes)
        yield {
            "user_id": user,
            "ordered": sample_date(rng, "2024-03-01", 120),
            "latitude": lat,
            "longitude": lon,
            "basket": f"{rng.lognormvariate(3.4, 0.4):.2f}",
        }


@register_case(150, generate_pickups)
def check_home_coordinates(real_rows, synthetic_rows):
    """Where each customer's deliveries share a front door, no real six-decimal position comes back."""
    return check_leaks(real_rows, synthetic_rows, ["latitude", "longitude"], max_count=0)


def generate_events(rng, row_count):
    while True:
        yield {
            "event": rng.choice(["view", "cart", "buy"]),
            "seconds": rng.randint(1, 300),
            "properties": json.dumps(
                {
                    "plan": rng.choice(["free", "pro"]),
                    "items": rng.randint(1, 40),
                    "value": round(rng.uniform(1, 200), 2),
                }
            ),
        }


@register_case(120, generate_events)
def check_json_cells(real_rows, synthetic_rows):
    """A column of JSON objects with the same three keys comes back as JSON objects with those keys."""
    return check_rows(
        synthetic_rows,
        "not JSON with the keys",
        lambda row: set(json.loads(row["properties"])) == {"plan", "items", "value"},
        example_columns=["properties"],
    )


def generate_audit(rng, row_count):
    actors = [
        json.dumps({"uid": rng.randint(1000, 9999), "mail": f"{generate_word(rng)}.{generate_word(rng)}@post.test"})
        for _ in range(row_count // 6)
    ]
    while True:
        yield {
            "action": rng.choice(["login", "export", "delete"]),
            "actor": rng.choice(actors),
            "ms": rng.randint(20, 900),
            "day": sample_date(rng, "2024-05-01", 60),
        }


def extract_email(text):
    match = re.search(r"[\w.]+@[\w.]+", text)
    return match and match[0]


@register_case(150, generate_audit)
def check_details_inside_cells(real_rows, synthetic_rows):
    """No real e-mail address that sits inside a repeating JSON cell comes back."""
    return check_leaks(
        real_rows, synthetic_rows, ["actor"], max_count=0, extract_value=lambda row: extract_email(row["actor"])
    )


def generate_staff(rng, row_count):
    unique_titles = [f"Head of {generate_word(rng).title()}" for _ in range(6)]
    for i in range(row_count):
        title = unique_titles[i] if i < 6 else rng.choice(["Clerk", "Driver", "Nurse", "Technician"])
        yield {
            "title": title,
            "age": rng.randint(22, 64),
            "salary": round(rng.gauss(95000, 25000) if i < 6 else rng.gauss(38000, 5000)),
            "site": rng.choice(["North", "South"]),
            "sick_days": rng.randint(0, 20),
        }


@register_case(120, generate_staff)
def check_lone_category(real_rows, synthetic_rows):
    """A job title that one person holds does not come back with that person's salary (within 5%) in over a quarter of its rows."""
    count = Counter(row["title"] for row in real_rows)
    pay = {row["title"]: int(row["salary"]) for row in real_rows if count[row["title"]] == 1}
    is_close = [
        abs(int(row["salary"]) / pay[row["title"]] - 1) <= 0.05 for row in synthetic_rows if row["title"] in pay
    ]
    return (
        [f"{sum(is_close)} of {len(is_close)} rows with a lone title give its holder's salary"]
        if sum(is_close) > max(2, len(is_close) / 4)
        else []
    )


# ---- Keys and people ----


def generate_lines(rng, row_count):
    order = rng.randint(20000, 60000)
    while True:
        order += rng.randint(1, 4)
        for line in range(1, rng.randint(1, 5) + 1):
            yield {
                "order_no": order,
                "line_no": line,
                "product": rng.choice(["bolt", "nut", "hinge", "clamp", "hook"]),
                "qty": rng.randint(1, 30),
                "weight_kg": f"{rng.uniform(0.1, 9):.2f}",
            }


@register_case(160, generate_lines)
def check_composite_key(real_rows, synthetic_rows):
    """The pair of order number and line number is unique."""
    return check_unique(synthetic_rows, ["order_no", "line_no"])


def generate_members(rng, row_count):
    people = [
        (f"C{code}", rng.choice(["Female", "Male"]), rng.choice(["Retail", "Trade", "Online"]))
        for code in rng.sample(range(1000, 9999), row_count // 4)
    ]
    while True:
        code, sex, segment = rng.choice(people)
        yield {
            "customer_id": code,
            "gender": sex,
            "segment": segment,
            "bought": sample_date(rng, "2024-01-01", 300),
            "amount": f"{rng.lognormvariate(3.5, 0.6):.2f}",
        }


@register_case(160, generate_members)
def check_code_keeps_attributes(real_rows, synthetic_rows):
    """All rows of one customer code have the same gender and segment."""
    return check_constant_by_key(synthetic_rows, "customer_id", ["gender", "segment"])


def generate_billing(rng, row_count):
    while True:
        first, middle, last = rng.choice(FIRST_NAMES), rng.choice(FIRST_NAMES), generate_word(rng).title() + "son"
        yield {
            "First Name": first,
            "Middle Name": middle,
            "Last Name": last,
            "Full Name": f"{first} {middle} {last}",
            "Plan": rng.choice(["Basic", "Plus"]),
            "Balance": f"{rng.uniform(0, 400):.2f}",
        }


@register_case(120, generate_billing)
def check_name_parts(real_rows, synthetic_rows):
    """The full name is the row's first, middle and last name, and is nobody's real one."""
    return check_rows(
        synthetic_rows,
        "full name is not its parts",
        lambda row: row["Full Name"] == f"{row['First Name']} {row['Middle Name']} {row['Last Name']}",
        example_columns=["First Name", "Middle Name", "Last Name", "Full Name"],
    ) + check_leaks(real_rows, synthetic_rows, ["Full Name"])


def generate_bonds(rng, row_count):
    for serial in rng.sample(range(10000, 99999), row_count):
        kind, currency, year = (
            rng.choice(["BND", "SWP", "FUT"]),
            rng.choice(["EUR", "USD", "CHF"]),
            rng.randint(2026, 2031),
        )
        yield {
            "instrument_id": f"{kind}-{currency}-{year}-{serial}",
            "kind": kind,
            "currency": currency,
            "matures": year,
            "rate": f"{rng.uniform(0.5, 6):.2f}",
        }


@register_case(140, generate_bonds)
def check_natural_key(real_rows, synthetic_rows):
    """A key made of kind, currency, year and a serial agrees with those columns of its row, and is unique."""
    return check_rows(
        synthetic_rows,
        "key contradicts its row",
        lambda row: row["instrument_id"].startswith(f"{row['kind']}-{row['currency']}-{row['matures']}-"),
        example_columns=["instrument_id", "kind", "currency", "matures"],
    ) + check_unique(synthetic_rows, ["instrument_id"])


_TOWNS = {"Aldmoor": "AM", "Brackley Vale": "BV", "Corrin": "CN", "Dunmere": "DM", "Eastwold": "EW"}


def generate_homes(rng, row_count):
    while True:
        town = rng.choice(list(_TOWNS))
        yield {
            "Town": town,
            "Postcode": f"{_TOWNS[town]}{rng.randint(1, 9)} {rng.randint(1, 9)}{''.join(rng.choices('ABDEFGHJLNPQRSTUWXYZ', k=2))}",
            "Bedrooms": rng.randint(1, 5),
            "Rent": rng.randrange(500, 2000, 25),
        }


@register_case(150, generate_homes)
def check_postcode_town(real_rows, synthetic_rows):
    """Each postcode, nearly all of them different, starts with the letters of its row's town."""
    return check_rows(
        synthetic_rows,
        "postcode is not in its town",
        lambda row: row["Postcode"][:2] == _TOWNS[row["Town"]],
        0.02,
        ["Town", "Postcode"],
    )


def append_check_digit(body):
    return body + str(-sum(int(d) * (3 if i % 2 else 1) for i, d in enumerate(body)) % 10)


def generate_goods(rng, row_count):
    while True:
        yield {
            "ean": append_check_digit("20" + generate_digits(rng, 10)),
            "aisle": rng.choice(["dairy", "bakery", "frozen"]),
            "price": f"{rng.uniform(0.5, 12):.2f}",
            "stock": rng.randint(0, 90),
        }


@register_case(120, generate_goods)
def check_check_digit(real_rows, synthetic_rows):
    """Every 13-digit bar code ends in its check digit."""
    return check_rows(
        synthetic_rows,
        "wrong check digit",
        lambda row: len(row["ean"]) == 13 and append_check_digit(row["ean"][:12]) == row["ean"],
        example_columns=["ean"],
    )


# ---- Dates and times ----


def generate_lives(rng, row_count):
    while True:
        death_date = sample_date(rng, "2015-01-01", 3300)
        birth_date = death_date - timedelta(rng.randint(40 * 365, 98 * 365))
        yield {
            "date_of_birth": birth_date,
            "date_of_death": death_date,
            "age": count_completed_years(birth_date, death_date),
            "place": rng.choice(["home", "hospital", "hospice"]),
        }


@register_case(150, generate_lives)
def check_age_from_dates(real_rows, synthetic_rows):
    """Age is the number of completed years between birth and death."""
    return check_rows(
        synthetic_rows,
        "age is not the completed years",
        lambda row: (
            int(row["age"])
            == count_completed_years(parse_iso_date(row["date_of_birth"]), parse_iso_date(row["date_of_death"]))
        ),
        0.01,
        ["date_of_birth", "date_of_death", "age"],
    )


def generate_register(rng, row_count):
    for i in range(row_count):
        birth_date = sample_date(rng, "1950-01-01", 18000)
        if i % 40 == 7:
            birth_date = date(birth_date.year - rng.choice([300, 400]), birth_date.month, min(birth_date.day, 28))
        yield {
            "dateOfBirth": birth_date.strftime("%Y%m%d"),
            "tier": rng.choice(["gold", "silver"]),
            "points": rng.randint(0, 5000),
        }


@register_case(160, generate_register)
def check_mistyped_centuries(real_rows, synthetic_rows):
    """With a few birth years mistyped by centuries, all dates are valid, 90% lie in 1948-2001 and at most 1% in 1720-1930."""
    year = lambda row: parse_datetime(row["dateOfBirth"], "%Y%m%d").year
    return (
        check_rows(synthetic_rows, "no date", year, example_columns=["dateOfBirth"])
        + check_rows(
            synthetic_rows, "outside the usual years", lambda row: 1948 <= year(row) <= 2001, 0.1, ["dateOfBirth"]
        )
        + check_rows(
            synthetic_rows, "in the empty centuries", lambda row: not 1720 <= year(row) <= 1930, 0.01, ["dateOfBirth"]
        )
    )


def generate_contracts(rng, row_count):
    while True:
        start, is_open = sample_date(rng, "2018-01-01", 2000), rng.random() < 0.4
        yield {
            "valid_from": start,
            "valid_to": "9999-12-31" if is_open else start + timedelta(rng.randint(30, 700)),
            "tariff": rng.choice(["A", "B", "C"]),
            "fee": f"{rng.uniform(10, 60):.2f}",
        }


@register_case(150, generate_contracts)
def check_open_end_date(real_rows, synthetic_rows):
    """An end date is either the placeholder 9999-12-31, about as often as in the input, or at most 800 days after the start."""
    compute_sentinel_rate = lambda t: sum(row["valid_to"] == "9999-12-31" for row in t) / len(t)
    return check_rows(
        synthetic_rows,
        "end date is neither",
        lambda row: (
            row["valid_to"] == "9999-12-31"
            or 0 <= (parse_iso_date(row["valid_to"]) - parse_iso_date(row["valid_from"])).days <= 800
        ),
        0.02,
        ["valid_from", "valid_to"],
    ) + (
        [f"placeholder share {compute_sentinel_rate(synthetic_rows):.2f}"]
        if abs(compute_sentinel_rate(synthetic_rows) - compute_sentinel_rate(real_rows)) > 0.17
        else []
    )


def generate_handins(rng, row_count):
    while True:
        due = sample_date(rng, "2024-02-01", 280)
        sent = datetime.combine(due - timedelta(rng.choice([0, 0, 0, 1, 1, 2, 4])), datetime.min.time()) + timedelta(
            seconds=rng.randint(8 * 3600, 86399)
        )
        yield {
            "submitted_at": sent,
            "due_date": due,
            "course": rng.choice(["Algebra", "Poetry", "Optics"]),
            "mark": rng.randint(35, 98),
        }


@register_case(150, generate_handins)
def check_deadline_day(real_rows, synthetic_rows):
    """A timestamp falls on its due date or up to a week before, and at least a quarter fall on the day itself."""
    count_days_early = lambda row: (parse_iso_date(row["due_date"]) - parse_iso_date(row["submitted_at"][:10])).days
    return check_rows(
        synthetic_rows,
        "late or far too early",
        lambda row: 0 <= count_days_early(row) <= 7,
        0,
        ["submitted_at", "due_date"],
    ) + check_rows(
        synthetic_rows, "not on the day", lambda row: count_days_early(row) == 0, 0.75, ["submitted_at", "due_date"]
    )


def parse_minutes(text):
    timestamp = parse_datetime(text, "%H:%M")
    return timestamp.hour * 60 + timestamp.minute


def format_clock(minutes):
    return f"{minutes // 60 % 24:02}:{minutes % 60:02}"


def generate_shifts(rng, row_count):
    while True:
        start, length = rng.choice([6, 14, 22]) * 60 + rng.randrange(-60, 61, 15), rng.randrange(360, 601, 15)
        yield {
            "ward": rng.choice("ABC"),
            "start": format_clock(start),
            "end": format_clock(start + length),
            "hours": f"{length / 60:.2f}",
        }


@register_case(150, generate_shifts)
def check_past_midnight(real_rows, synthetic_rows):
    """The hours of a shift are the time from its start to its end, also across midnight."""
    return check_rows(
        synthetic_rows,
        "hours are not end - start",
        lambda row: (
            abs((parse_minutes(row["end"]) - parse_minutes(row["start"])) % 1440 - float(row["hours"]) * 60) < 1
        ),
        0.01,
        ["start", "end", "hours"],
    )


def generate_storms(rng, row_count):
    while True:
        d = sample_date(rng, "2015-01-01", 3200)
        yield {
            "yr": d.year,
            "mo": d.month,
            "day_of_mo": d.day,
            "kind": rng.choice(["hail", "wind", "flood"]),
            "damage": round(rng.lognormvariate(8, 1)),
        }


@register_case(180, generate_storms)
def check_split_date(real_rows, synthetic_rows):
    """Year, month and day in three columns make a date that exists."""
    return check_rows(
        synthetic_rows,
        "no such date",
        lambda row: date(int(row["yr"]), int(row["mo"]), int(row["day_of_mo"])),
        0,
        ["yr", "mo", "day_of_mo"],
    )


def generate_expenses(rng, row_count):
    while True:
        d = sample_date(rng, "2023-01-02", 720)
        yield {
            "Date": d,
            "Week": d.isocalendar()[1],
            "Period": d.strftime("%Y-%m"),
            "Quarter": f"{d.year}-Q{(d.month + 2) // 3}",
            "Expense": f"{rng.lognormvariate(4, 0.7):.2f}",
        }


@register_case(160, generate_expenses)
def check_calendar_columns(real_rows, synthetic_rows):
    """Week number, year-month and quarter are those of the row's date."""
    d = lambda row: parse_iso_date(row["Date"])
    return (
        check_rows(
            synthetic_rows,
            "wrong week",
            lambda row: int(row["Week"]) == d(row).isocalendar()[1],
            0.01,
            ["Date", "Week"],
        )
        + check_rows(
            synthetic_rows, "wrong month", lambda row: row["Period"] == row["Date"][:7], 0.01, ["Date", "Period"]
        )
        + check_rows(
            synthetic_rows,
            "wrong quarter",
            lambda row: row["Quarter"] == f"{d(row).year}-Q{(d(row).month + 2) // 3}",
            0.01,
            ["Date", "Quarter"],
        )
    )


def generate_serials(rng, row_count):
    while True:
        d = sample_date(rng, "2023-01-02", 500)
        if d.weekday() < 5:
            serial = (d - date(1899, 12, 30)).days
            yield {
                "Order Date": serial,
                "Ship Date": serial + rng.randint(0, 7),
                "Mode": rng.choice(["Air", "Road"]),
                "Sales": f"{rng.lognormvariate(4, 1):.2f}",
            }


@register_case(150, generate_serials)
def check_excel_serial_dates(real_rows, synthetic_rows):
    """Dates left as Excel serial numbers stay whole numbers in range, with shipping 0 to 8 days after the order."""
    return check_rows(
        synthetic_rows,
        "bad serial or gap",
        lambda row: (
            44900 <= int(row["Order Date"]) <= 45460 and 0 <= int(row["Ship Date"]) - int(row["Order Date"]) <= 8
        ),
        0,
        ["Order Date", "Ship Date"],
    )


# ---- Rules ----


def generate_policies(rng, row_count):
    for i in range(row_count):
        start, net, tax = sample_date(rng, "2021-01-01", 1200), rng.randint(10000, 90000), rng.randint(500, 9000)
        yield {
            "effective_date": start,
            "due_date": start + timedelta(-20 if i % 75 == 30 else rng.randint(5, 45)),
            "net": f"{net / 100:.2f}",
            "charges": f"{tax / 100:.2f}",
            "total": f"{(net + tax + (1000 if i % 75 == 50 else 0)) / 100:.2f}",
        }


@register_case(150, generate_policies)
def check_rule_with_exceptions(real_rows, synthetic_rows):
    """An order of dates and a sum that 2 of 150 rows break still hold in at least 95% of rows."""
    return check_rows(
        synthetic_rows,
        "due before effective",
        lambda row: row["due_date"] >= row["effective_date"],
        0.05,
        ["effective_date", "due_date"],
    ) + check_rows(
        synthetic_rows,
        "total is not the sum",
        lambda row: abs(float(row["net"]) + float(row["charges"]) - float(row["total"])) < 0.005,
        0.05,
        ["net", "charges", "total"],
    )


def generate_clients(rng, row_count):
    while True:
        age = rng.randint(8, 17) if rng.random() < 0.25 else rng.randint(18, 75)
        yield {
            "age": age,
            "credit": 0 if age < 18 or rng.random() < 0.3 else rng.randrange(500, 20000, 100),
            "savings": round(rng.lognormvariate(7, 1)),
            "branch": rng.choice(["East", "West", "Port"]),
        }


@register_case(160, generate_clients)
def check_minors_no_credit(real_rows, synthetic_rows):
    """Nobody under 18 has credit, although many adults have none either."""
    return check_rows(
        synthetic_rows,
        "a minor has credit",
        lambda row: int(row["age"]) >= 18 or row["credit"] == "0",
        0,
        ["age", "credit"],
    )


_FIRMS = {
    "Norvik": ["Sales", "Legal", "Mining"],
    "Pellam": ["Sales", "Design", "Print"],
    "Quorra": ["Legal", "Design", "Freight"],
    "Rastel": ["Freight", "Mining", "Audit"],
    "Sombra": ["Audit", "Print", "Sales"],
}


def generate_posts(rng, row_count):
    while True:
        firm = rng.choice(list(_FIRMS))
        yield {
            "Company": firm,
            "Dept": rng.choice(_FIRMS[firm]),
            "Tenure": rng.randint(0, 25),
            "Pay": rng.randrange(28000, 80000, 500),
        }


@register_case(180, generate_posts)
def check_allowed_pairs(real_rows, synthetic_rows):
    """Each company appears only with its own three departments, though departments are shared between companies."""
    return check_rows(
        synthetic_rows,
        "no such department there",
        lambda row: row["Dept"] in _FIRMS[row["Company"]],
        0.01,
        ["Company", "Dept"],
    )


_TESTS = {
    "Sodium": ("mmol/L", 140, 3, 0),
    "Potassium": ("mmol/L", 4.3, 0.4, 1),
    "Platelets": ("10^9/L", 270, 50, 0),
    "Creatinine": ("mg/dL", 0.95, 0.15, 2),
    "pH": ("", 7.4, 0.03, 2),
    "Haemoglobin": ("g/dL", 13.8, 1.2, 1),
}


def generate_labs(rng, row_count):
    while True:
        test = rng.choice(list(_TESTS))
        unit, mean, sd, decimals = _TESTS[test]
        yield {
            "test": test,
            "result": f"{rng.gauss(mean, sd):.{decimals}f}",
            "unit": unit,
            "age": rng.randint(18, 90),
            "ward": rng.choice(["ICU", "Day", "ER"]),
        }


@register_case(180, generate_labs)
def check_scale_per_category(real_rows, synthetic_rows):
    """In a long table of laboratory results, 99% of values lie within five standard deviations of their own test's mean."""
    return check_rows(
        synthetic_rows,
        "impossible for its test",
        lambda row: abs(float(row["result"]) - _TESTS[row["test"]][1]) <= 5 * _TESTS[row["test"]][2],
        0.01,
        ["test", "result"],
    )


def generate_wages(rng, row_count):
    while True:
        hours, rate = rng.randint(25, 55), rng.randint(14, 32)
        yield {
            "hours": hours,
            "rate": rate,
            "pay": f"{rate * (hours + max(0, hours - 40) / 2):.2f}",
            "team": rng.choice(["day", "night"]),
        }


@register_case(150, generate_wages)
def check_conditional_formula(real_rows, synthetic_rows):
    """Pay is hours times rate, with time and a half past 40 hours."""
    return check_rows(
        synthetic_rows,
        "wrong pay",
        lambda row: (
            abs(float(row["pay"]) - int(row["rate"]) * (int(row["hours"]) + max(0, int(row["hours"]) - 40) / 2)) < 0.01
        ),
        0.01,
        ["hours", "rate", "pay"],
    )


def generate_jumps(rng, row_count):
    while True:
        level = rng.gauss(5.5, 0.6)
        attempts = [round(rng.gauss(level, 0.25), 2) for _ in range(3)]
        yield {
            "club": rng.choice(["Harriers", "Striders"]),
            **{f"jump{i + 1}": f"{v:.2f}" for i, v in enumerate(attempts)},
            "best": f"{max(attempts):.2f}",
        }


@register_case(120, generate_jumps)
def check_best_of_columns(real_rows, synthetic_rows):
    """The best jump is the longest of the row's three."""
    return check_rows(
        synthetic_rows,
        "best is not the maximum",
        lambda row: float(row["best"]) == max(float(row[f"jump{i}"]) for i in (1, 2, 3)),
        0.01,
        ["jump1", "jump2", "jump3", "best"],
    )


# ---- Cells and files ----

_APPS = ["Email", "Chat", "Video calls", "Shared drive", "Wiki", "Calendar", "Whiteboard", "Task board"]


def generate_tools(rng, row_count):
    while True:
        selected = [a for a in _APPS if rng.random() < 0.42] or ["Email"]
        yield {
            "Role": rng.choice(["Teacher", "Student", "Admin"]),
            "Which tools do you use?": ", ".join(selected),
            "Hours online": rng.randint(1, 12),
        }


@register_case(120, generate_tools)
def check_multi_valued(real_rows, synthetic_rows):
    """A tick-all-that-apply answer comes back as a list of the known options."""
    return check_rows(
        synthetic_rows,
        "no list of options",
        lambda row: set(row["Which tools do you use?"].split(", ")) <= set(_APPS),
        0,
        ["Which tools do you use?"],
    )


def generate_packs(rng, row_count):
    while True:
        grams = round(rng.lognormvariate(6.7, 0.9))
        yield {
            "item": rng.choice(["flour", "rice", "beans"]),
            "weight": f"{grams} g" if grams < 1000 else f"{grams / 1000:.2f} kg",
            "price": f"{grams * rng.uniform(0.0035, 0.0045):.2f}",
        }


def parse_quantity(text, units):
    magnitude, unit = text.split(" ")
    return float(magnitude) * units[unit]


@register_case(150, generate_packs)
def check_mixed_units(real_rows, synthetic_rows):
    """Weights written in g or kg stay weights, and in 90% of rows the price is 2.5 to 6 for a kilogram."""
    return check_rows(
        synthetic_rows,
        "no weight that fits the price",
        lambda row: 2.5 <= float(row["price"]) / parse_quantity(row["weight"], {"g": 0.001, "kg": 1}) <= 6,
        0.1,
        ["weight", "price"],
    )


def generate_pages(rng, row_count):
    while True:
        yield {
            "url": f"https://shop.example.com/{rng.choice(['shoes', 'bags', 'hats'])}/{generate_word(rng, rng.randint(2, 4))}?ref={rng.randint(1, 999)}",
            "views": round(rng.lognormvariate(5, 1)),
            "status": rng.choice(["200", "200", "200", "404"]),
        }


@register_case(120, generate_pages)
def check_url_cells(real_rows, synthetic_rows):
    """A column of different web addresses comes back as well-formed web addresses."""
    return check_rows(
        synthetic_rows,
        "no URL",
        lambda row: re.fullmatch(r"https://[a-z0-9.-]+\.[a-z]+/\S*", row["url"]),
        example_columns=["url"],
    )


def generate_quiz(rng, row_count):
    while True:
        start, seconds = datetime(2024, 4, 1) + timedelta(seconds=rng.randrange(900000)), rng.randint(90, 900)
        yield {
            "StartDate": start,
            "EndDate": start + timedelta(seconds=seconds),
            "Progress": rng.choice([100] * 6 + [45, 80]),
            "Duration (in seconds)": seconds,
            "Finished": rng.choice(["True"] * 5 + ["False"]),
            "ResponseId": "R_" + "".join(rng.choices("abcdefghkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ0123456789", k=15)),
            "Q1": rng.choice(["Bus", "Bike", "Car"]),
            "Q2": rng.choice(["Agree", "Neutral", "Disagree"]),
            "Q3": rng.randint(1, 7),
        }


def build_qualtrics_headers(labels):
    return lambda names: [
        [labels.get(column, column) for column in names],
        [json.dumps({"ImportId": column.lower()[:8]}, separators=(",", ":")) for column in names],
    ]


@register_case(
    70,
    generate_quiz,
    get_extra_header_rows=build_qualtrics_headers(
        {
            "StartDate": "Start Date",
            "EndDate": "End Date",
            "ResponseId": "Response ID",
            "Q1": "How do you travel?",
            "Q2": "The trip is pleasant",
            "Q3": "Days a week",
        }
    ),
)
def check_qualtrics_header(real_rows, synthetic_rows):
    """The two extra header lines of a Qualtrics export are not learned as answers."""
    synthetic_rows = (
        synthetic_rows[2:] if synthetic_rows[0]["StartDate"] == "Start Date" else synthetic_rows
    )  # writing them back once, at the top, is fine
    return check_rows(
        synthetic_rows,
        "header text as an answer",
        lambda row: not any("ImportId" in v or v == "How do you travel?" for v in row.values()),
        0,
        ["Progress", "Q1", "Q2"],
    )


# ---- self_referencing_key ----


def validate_parent_keys(rows, key_column, parent_column):
    """Require that `parent_column` is non-empty in at least 50% of `rows` and references another row's `key_column`."""
    keys = {row[key_column] for row in rows}
    columns = [key_column, parent_column]
    return check_rows(rows, f"{parent_column} is empty", lambda row: row[parent_column], 0.5, columns) + check_rows(
        rows,
        f"{parent_column} does not reference another row's {key_column}",
        lambda row: not row[parent_column] or (row[parent_column] in keys and row[parent_column] != row[key_column]),
        0,
        columns,
    )


def generate_employees(rng, row_count):
    employee_ids = [f"E{number}" for number in rng.sample(range(10000, 99999), row_count)]
    for index, employee_id in enumerate(employee_ids):
        manager_id = rng.choice(employee_ids[: min(index, row_count // 8)]) if index else ""
        yield {
            "employee_id": employee_id,
            "manager_id": manager_id,
            "site": rng.choice(["North", "South", "Harbour"]),
            "salary": rng.randrange(30000, 90000, 500),
            "tenure_years": rng.randint(0, 25),
        }


@register_case(140, generate_employees, seed_prefix="check_")
def check_self_referencing_key(real_rows, synthetic_rows):
    """Each non-empty manager_id equals the employee_id of another synthetic row."""
    return validate_parent_keys(synthetic_rows, "employee_id", "manager_id")


# ---- two_column_lookup ----

PRODUCTS = ["soap", "comb", "towel", "razor", "brush", "sponge"]
UNIT_PRICES = {
    city: dict(zip(PRODUCTS, prices.split(), strict=False))
    for city, prices in {
        "Lisbon": "2.40 5.10 11.90 7.25 4.60 1.35",
        "Oslo": "4.15 3.80 16.50 9.95 6.20 2.85",
        "Turin": "3.05 6.60 8.70 12.35 3.45 1.90",
        "Ghent": "2.75 4.35 13.40 8.10 7.05 2.20",
        "Brno": "1.65 2.95 9.55 6.45 5.50 1.10",
    }.items()
}


def generate_sales(rng, row_count):
    while True:
        city = rng.choice(list(UNIT_PRICES))
        product = rng.choice(list(UNIT_PRICES[city]))
        yield {
            "order_date": sample_date(rng, "2024-01-01", 200),
            "city": city,
            "product": product,
            "unit_price": UNIT_PRICES[city][product],
            "quantity": rng.randint(1, 12),
        }


@register_case(240, generate_sales, seed_prefix="check_")
def check_two_column_lookup(real_rows, synthetic_rows):
    """unit_price is a function of (city, product) in at least 99% of rows; neither column determines it alone."""
    return check_rows(
        synthetic_rows,
        "unit_price differs from the value for (city, product)",
        lambda row: row["unit_price"] == UNIT_PRICES[row["city"]][row["product"]],
        0.01,
        ["city", "product", "unit_price"],
    )


# ---- bounded_sum ----


def generate_batches(rng, row_count):
    while True:
        cement_kg, slag_kg = rng.randint(150, 420), rng.randint(20, 300)
        if 420 <= cement_kg + slag_kg <= 480:
            yield {
                "cement_kg": cement_kg,
                "slag_kg": slag_kg,
                "curing_days": rng.choice([7, 14, 28]),
                "strength_mpa": f"{rng.gauss(20 + cement_kg / 15, 3):.1f}",
            }


@register_case(150, generate_batches, seed_prefix="check_")
def check_bounded_sum(real_rows, synthetic_rows):
    """cement_kg + slag_kg is in [420, 480] in at least 99% of rows; the table has no column for the sum."""
    return check_rows(
        synthetic_rows,
        "cement_kg + slag_kg is outside [420, 480]",
        lambda row: 420 <= int(row["cement_kg"]) + int(row["slag_kg"]) <= 480,
        0.01,
        ["cement_kg", "slag_kg"],
    )


# ---- mixed_utc_offsets ----

OFFICE_OFFSET_MINUTES = {"Accra": 0, "Mumbai": 330, "Tokyo": 540, "Lima": -300}


def sample_local_time(rng, offset_minutes):
    start_time = datetime(2024, 3, 1, 8, tzinfo=timezone(timedelta(minutes=offset_minutes)))
    return start_time + timedelta(days=rng.randrange(120), seconds=rng.randrange(10 * 3600))


def generate_logins(rng, row_count):
    while True:
        office = rng.choice(list(OFFICE_OFFSET_MINUTES))
        yield {
            "office": office,
            "logged_in_at": sample_local_time(rng, OFFICE_OFFSET_MINUTES[office]).isoformat(),
            "session_minutes": rng.randint(5, 240),
        }


@register_case(160, generate_logins, seed_prefix="check_")
def check_mixed_utc_offsets(real_rows, synthetic_rows):
    """The UTC offset of logged_in_at equals the offset of the row's office in at least 98% of rows."""
    return check_rows(
        synthetic_rows,
        "UTC offset of logged_in_at differs from the offset of office",
        lambda row: (
            datetime.fromisoformat(row["logged_in_at"]).utcoffset()
            == timedelta(minutes=OFFICE_OFFSET_MINUTES[row["office"]])
        ),
        0.02,
        ["office", "logged_in_at"],
    )


# ---- year_day_month_format ----


def validate_date_format(rows, column, date_format, first_year, last_year):
    """Require that each value of `column` parses with `date_format` and has a year in [`first_year`, `last_year`]."""
    return check_rows(
        rows,
        f"{column} is not a {date_format} date in [{first_year}, {last_year}]",
        lambda row: first_year <= datetime.strptime(row[column], date_format).year <= last_year,
        0,
        [column],
    )


def generate_payments(rng, row_count):
    while True:
        yield {
            "paid_on": f"{sample_date(rng, '2022-02-01', 1000):%Y-%d-%m}",
            "method": rng.choice(["card", "cash", "transfer"]),
            "amount": f"{rng.lognormvariate(4, 0.6):.2f}",
        }


@register_case(140, generate_payments, seed_prefix="check_")
def check_year_day_month_format(real_rows, synthetic_rows):
    """Each paid_on value is a valid YYYY-DD-MM date in 2022 to 2024."""
    return validate_date_format(synthetic_rows, "paid_on", "%Y-%d-%m", 2022, 2024)


# ---- given_name_sex ----

GIVEN_NAMES = {
    "female": [
        "Alice",
        "Amanda",
        "Amy",
        "Angela",
        "Anna",
        "Barbara",
        "Brenda",
        "Carol",
        "Catherine",
        "Christine",
        "Cynthia",
        "Deborah",
        "Diana",
        "Donna",
        "Elizabeth",
        "Emily",
        "Emma",
        "Grace",
        "Hannah",
        "Heather",
        "Helen",
        "Irene",
        "Janet",
        "Jennifer",
        "Jessica",
        "Julia",
        "Karen",
        "Katherine",
        "Laura",
        "Linda",
        "Lisa",
        "Margaret",
        "Maria",
        "Mary",
        "Megan",
        "Melissa",
        "Michelle",
        "Nancy",
        "Nicole",
        "Olivia",
        "Pamela",
        "Patricia",
        "Rachel",
        "Rebecca",
        "Ruth",
        "Sandra",
        "Sarah",
        "Sharon",
        "Stephanie",
        "Susan",
        "Teresa",
        "Victoria",
    ],
    "male": [
        "Aaron",
        "Adam",
        "Andrew",
        "Anthony",
        "Benjamin",
        "Brian",
        "Charles",
        "Christopher",
        "Daniel",
        "David",
        "Dennis",
        "Donald",
        "Douglas",
        "Edward",
        "Eric",
        "Frank",
        "Gary",
        "George",
        "Gregory",
        "Henry",
        "Jacob",
        "James",
        "Jason",
        "Jeffrey",
        "John",
        "Jonathan",
        "Joseph",
        "Joshua",
        "Keith",
        "Kenneth",
        "Kevin",
        "Mark",
        "Matthew",
        "Michael",
        "Nathan",
        "Nicholas",
        "Patrick",
        "Paul",
        "Peter",
        "Raymond",
        "Richard",
        "Robert",
        "Ronald",
        "Samuel",
        "Scott",
        "Stephen",
        "Steven",
        "Thomas",
        "Timothy",
        "Victor",
        "Walter",
        "William",
    ],
}
SEX_BY_GIVEN_NAME = {name: sex for sex, names in GIVEN_NAMES.items() for name in names}


def validate_given_names(rows, name_column, sex_column, sex_by_label):
    """Require that at least 10 `rows` have a name in GIVEN_NAMES and that at most 5% of those contradict `sex_column`."""

    def get_name_sex(row):
        return SEX_BY_GIVEN_NAME.get(row[name_column].partition(" ")[0])

    classified_rows = [row for row in rows if get_name_sex(row)]
    if len(classified_rows) < 10:
        return [f"{name_column} has {len(classified_rows)} values in GIVEN_NAMES, expected at least 10"]
    return check_rows(
        classified_rows,
        f"{name_column} contradicts {sex_column}",
        lambda row: get_name_sex(row) == sex_by_label[row[sex_column]],
        0.05,
        [name_column, sex_column],
    )


def generate_patients(rng, row_count):
    while True:
        sex = rng.choice(["female", "male"])
        yield {
            "first_name": rng.choice(GIVEN_NAMES[sex]),
            "last_name": generate_word(rng).title() + "ton",
            "sex": sex[0].upper(),
            "age": rng.randint(18, 90),
            "weight_kg": f"{rng.gauss(75, 12):.1f}",
        }


@register_case(120, generate_patients, seed_prefix="check_")
def check_given_name_sex(real_rows, synthetic_rows):
    """first_name agrees with sex in at least 95% of the rows whose first_name is in GIVEN_NAMES."""
    return validate_given_names(synthetic_rows, "first_name", "sex", {"F": "female", "M": "male"})


# ---- rank_permutation ----

RANK_COLUMNS = ["Rank: price", "Rank: location", "Rank: size", "Rank: garden", "Rank: schools"]


def generate_rankings(rng, row_count):
    while True:
        scores = [rng.gauss(index / 2, 1) for index in range(len(RANK_COLUMNS))]
        ranks = [sorted(scores).index(score) + 1 for score in scores]
        yield {
            "Age": rng.randint(20, 75),
            "Tenure": rng.choice(["Owner", "Tenant"]),
            **dict(zip(RANK_COLUMNS, ranks, strict=False)),
        }


@register_case(150, generate_rankings, seed_prefix="check_")
def check_rank_permutation(real_rows, synthetic_rows):
    """The five RANK_COLUMNS of each row are a permutation of 1 to 5."""
    return check_rows(
        synthetic_rows,
        "ranks are not a permutation of 1 to 5",
        lambda row: sorted(row[column] for column in RANK_COLUMNS) == list("12345"),
        0,
        RANK_COLUMNS,
    )


# ---- compound_measurement ----


def validate_compound_values(rows, column, pattern, is_valid, covariate_column):
    """Require that 99% of `column` matches `pattern` and `is_valid`, and that its first component has Pearson r >= 0.4 with `covariate_column`."""

    def parse_components(row):
        return [int(group) for group in re.fullmatch(pattern, row[column]).groups()]

    violations = check_rows(
        rows, f"{column} is malformed or out of range", lambda row: is_valid(*parse_components(row)), 0.01, [column]
    )
    parsed_rows = [row for row in rows if re.fullmatch(pattern, row[column])]
    if len(parsed_rows) < len(rows) / 2:
        return violations
    pearson_r = correlation(
        [parse_components(row)[0] for row in parsed_rows], [float(row[covariate_column]) for row in parsed_rows]
    )
    return violations + (
        [f"Pearson r of {column} and {covariate_column} is {pearson_r:.2f}, expected at least 0.4"]
        if pearson_r < 0.4
        else []
    )


def generate_checkups(rng, row_count):
    while True:
        age = rng.randint(20, 85)
        systolic = round(rng.gauss(98 + 0.6 * age, 8))
        yield {
            "Age": age,
            "Blood Pressure": f"{systolic}/{round(rng.gauss(systolic * 0.62, 4))}",
            "Smoker": rng.choice(["yes", "no", "no"]),
            "Pulse": round(rng.gauss(72, 8)),
        }


@register_case(150, generate_checkups, seed_prefix="check_")
def check_compound_measurement(real_rows, synthetic_rows):
    """`Blood Pressure` is "systolic/diastolic" with a difference in [15, 100], and systolic correlates with Age (about 0.8 in the input)."""
    return validate_compound_values(
        synthetic_rows,
        "Blood Pressure",
        r"(\d{2,3})/(\d{2,3})",
        lambda systolic, diastolic: 15 <= systolic - diastolic <= 100,
        "Age",
    )


# ---- mixed_date_precision ----


def validate_date_precision(real_rows, synthetic_rows, column, date_formats):
    """Require that each value of `column` matches one of `date_formats`, with each format's proportion within 0.2 of `real_rows`."""

    def detect_format(row):
        for date_format in date_formats:
            try:
                datetime.strptime(row[column], date_format)
            except ValueError:
                continue
            return date_format
        return None

    violations = check_rows(synthetic_rows, f"{column} matches none of {date_formats}", detect_format, 0, [column])
    real_counts, synthetic_counts = Counter(map(detect_format, real_rows)), Counter(map(detect_format, synthetic_rows))
    for date_format in date_formats:
        expected, actual = (
            real_counts[date_format] / len(real_rows),
            synthetic_counts[date_format] / len(synthetic_rows),
        )
        if abs(actual - expected) > 0.2:
            violations.append(
                f"proportion of {date_format} in {column} is {actual:.2f}, expected {expected:.2f} +/- 0.2"
            )
    return violations


ISO_DATE_FORMATS = ["%Y-%m-%d", "%Y-%m", "%Y"]


def generate_publications(rng, row_count):
    while True:
        date_format = rng.choices(ISO_DATE_FORMATS, [5, 2, 3])[0]
        yield {
            "published": sample_date(rng, "1975-01-01", 17000).strftime(date_format),
            "type": rng.choice(["article", "book", "report"]),
            "citations": round(rng.lognormvariate(3, 1)),
            "pages": rng.randint(4, 300),
        }


@register_case(160, generate_publications, seed_prefix="check_")
def check_mixed_date_precision(real_rows, synthetic_rows):
    """`published` keeps its mix of YYYY-MM-DD, YYYY-MM and YYYY values, and each value is a valid date."""
    return validate_date_precision(real_rows, synthetic_rows, "published", ISO_DATE_FORMATS)


# ---- coordinate_support ----


def validate_cluster_distance(rows, columns, centres, max_distance):
    """Require that 95% of the (latitude, longitude) pairs in `columns` are within `max_distance` degrees of one of `centres`."""

    def compute_min_distance(row):
        return min(math.dist([float(row[column]) for column in columns], centre) for centre in centres)

    return check_rows(
        rows,
        f"({', '.join(columns)}) is more than {max_distance} degrees from each cluster centre",
        lambda row: compute_min_distance(row) <= max_distance,
        0.05,
        columns,
    )


TOWN_CENTRES = [(54.10, 12.20), (54.45, 13.10), (53.70, 13.60), (53.55, 12.60)]


def generate_taxi_rides(rng, row_count):
    while True:
        latitude, longitude = rng.choice(TOWN_CENTRES)
        yield {
            "pickup_latitude": f"{rng.gauss(latitude, 0.015):.5f}",
            "pickup_longitude": f"{rng.gauss(longitude, 0.015):.5f}",
            "payment": rng.choice(["card", "cash"]),
            "fare": f"{rng.lognormvariate(2.6, 0.5):.2f}",
        }


@register_case(200, generate_taxi_rides, seed_prefix="check_")
def check_coordinate_support(real_rows, synthetic_rows):
    """Input positions form four clusters (SD 0.015 degrees); at least 95% of synthetic positions are within 0.1 degrees of a cluster centre."""
    return validate_cluster_distance(synthetic_rows, ["pickup_latitude", "pickup_longitude"], TOWN_CENTRES, 0.1)
