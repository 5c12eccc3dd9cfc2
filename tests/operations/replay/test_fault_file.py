"""A file of faults gives the same result however a spreadsheet saved it, or is refused with its line."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoheal.errors import BadInput
from autoheal.operations.replay.fault_file import MAX_MIB
from tests.operations.replay.command import replay_json, replay_text

CLEAN = """node,start,end,pool
gpu-1,2030-01-13 10:00,2030-01-13 10:20,gpu
gpu-2,2030-02-01 13:00,2030-02-01 15:00,gpu
web-1,2030-02-03 00:05,,web
"""
HEADER, *ROWS = CLEAN.splitlines()


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    file = tmp_path_factory.mktemp("faults") / "faults.csv"

    def run(content, *more):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return replay_json("--faults", file, "--fleet", 20, *more)

    return run


def test_the_clean_file(replayed):
    result = replayed(CLEAN)
    assert (result["nodes"], result["spells"], result["reboots"], result["replacements"]) == (20, 3, 3, 2)
    assert (result["unhealthyNodeHours"], result["nodeHoursAfterFirstStep"]) == (2.33, 1.83)
    assert result["incidents"][0] == {
        "node": "gpu-1",
        "pool": "gpu",
        "since": "2030-01-13T10:00:00Z",
        "until": "2030-01-13T10:20:00Z",
        "unhealthySeconds": 1200,
        "actions": [{"action": "Reboot", "at": "2030-01-13T10:15:00Z", "likelyNeedless": True}],
        "held": [],
        "quarantinedAt": None,
    }
    assert result["incidents"][2]["until"] is None


def test_a_machine_that_repeat_limit_stops_twice_is_counted_once(tmp_path):
    days = {"often": (1, 2, 3, 4), "at-the-limit": (5, 6), "seldom": (7, 8, 20)}
    rows = [f"{it},2030-01-{day:02} 10:00,2030-01-{day:02} 10:20" for it in days for day in days[it]]
    (tmp_path / "faults").write_text("\n".join(["node,start,end", *rows]))
    (tmp_path / "config").write_text("nodes: {repeatLimit: {repairs: 2, within: 10d}}")
    flags = ("--faults", tmp_path / "faults", "--fleet", 20, "--config", tmp_path / "config")
    result = replay_json(*flags)
    assert (result["quarantinedNodes"], result["reboots"]) == (1, 7)
    assert [(it["node"], it["quarantinedAt"]) for it in result["incidents"] if it["quarantinedAt"]] == [
        ("often", "2030-01-03T10:15:00Z"),
        ("often", "2030-01-04T10:15:00Z"),
    ]
    text = " ".join(replay_text(*flags).split())
    assert ("Quarantined 1 machine " in text, "Each machine is counted once." in text) == (True, True)
    compared = replay_json(*flags, "--compare", "nodes.repeatLimit.repairs=1,4")
    assert [each["quarantinedNodes"] for each in compared["runs"]] == [3, 0]


def with_dates(*dates):
    text = CLEAN
    for old, new in zip(("2030-01-13", "2030-02-01", "2030-02-03"), dates, strict=True):
        text = text.replace(old, new)
    return text


SAVED = {
    "semicolons, a BOM and CRLF": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "other letter case": CLEAN.replace(HEADER, "Node, START ,End,Pool").replace("gpu-", "GPU-"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "a title and quotes": "Faults of 2030\n"
    + '"'
    + CLEAN.strip().replace(",", '","').replace("\n", '"\n"')
    + '"',
    "rows backwards": "\n".join([HEADER, *reversed(ROWS)]),
    "columns backwards": "\n".join(",".join(reversed(line.split(","))) for line in (HEADER, *ROWS)),
    "another column": CLEAN.replace("\n", ",ticket\n"),
    "two files joined": CLEAN + CLEAN,
    "the day first": with_dates("13.01.2030", "01.02.2030", "03.02.2030"),
    "the month first": with_dates("1/13/2030", "2/1/2030", "2/3/2030")
    .replace("13:00", "1:00 PM")
    .replace("00:05", "12:05 AM"),
    "a zone": CLEAN.replace(" 13:00", "T15:00:00+02:00"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_it_may_be_saved_in_other_ways(replayed, content):
    assert replayed(content) == replayed(CLEAN)


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(1, 40)), min_size=1, max_size=6))
def test_rows_that_overlap_or_touch_are_one_fault(replayed, spans):
    def file(pairs):
        start = datetime(2030, 1, 1, tzinfo=UTC)
        times = ([str(start + timedelta(minutes=it)) for it in pair] for pair in pairs)
        return "\n".join(["node,start,end", *(",".join(["n1", *each]) for each in times)])

    down = {minute for start, length in spans for minute in range(start, start + length)}
    starts, ends = sorted(down - {it + 1 for it in down}), sorted({it + 1 for it in down} - down)
    overlapping = file((start, start + length) for start, length in spans)
    assert replayed(overlapping) == replayed(file(zip(starts, ends, strict=True)))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("n1,01/02/2030 10:00,,", "line 6: '01/02/2030 10:00' is ambiguous"),
        ("n1,2030-01-02 10:00,2030-01-02 09:00,", "line 6: its end, 2030-01-02 09:00, is before its start"),
        ("n1,2030-02-30 10:00,,", "line 6: '2030-02-30 10:00' is not a time"),
        ("n1,47485.5,,", "line 6: '47485.5' is not a time"),
        (",2030-01-02,,", "line 6: its node is empty"),
        ("\x1b[2Jn1,2030-01-02,,", "line 6: '\\x1b[2Jn1' is not the name of a node"),
        ("gpu-1,2030-01-02,,web", "line 6: gpu-1 is in pool web here, but in gpu above"),
        ("n1,2030-01-02,,a,b", "line 6 has more cells than the header"),
        ('"n1,2030-01-02,,', "line 6: unexpected end of data"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(replayed, row, words):
    with pytest.raises(BadInput) as refusal:
        replayed(f"{CLEAN}\n{row}")
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "has no header"),
        (HEADER, "has no faults"),
        ("node,start,end,Start\n", "the column start is there twice"),
        (CLEAN.encode() + b"\xe9", "not UTF-8"),
        (with_dates("13/01/2030", "02/14/2030", "02/15/2030"), "line 2: .* is ambiguous"),
        ("node,start,end,condition\nn1,2030-01-02,,Ready.", "line 2: 'Ready.' is not a condition"),
        ("node,start,end,condition\nn1,2030-01-02,,Ready=True", "line 2: Ready=True is no fault"),
        ("node,start,end\n" + "".join(f"n{it},2030-01-02,\n" for it in range(21)), "fewer than the 21 nodes"),
        (b"\n" * (1 + (MAX_MIB << 20)), "larger than the limit"),
    ],
    ids=lambda each: each[:20],
)
def test_a_bad_file_is_refused(replayed, content, words):
    with pytest.raises(BadInput, match=words):
        replayed(content)


def test_a_condition_counts_only_if_the_config_lists_it(replayed, tmp_path):
    rows = [f"n{it},2030-01-02 10:00,2030-01-02 10:10,Gpu=False (Xid{it})" for it in (79, 13)]
    content = "\n".join(["node,start,end,condition", *rows])
    result = replayed(content)
    assert result["spells"] == 0
    assert "leaves out 2 rows, as nodes.conditions does not list Gpu" in "".join(result["assumptions"])
    (tmp_path / "config").write_text(
        "nodes: {conditions: [{type: Gpu, status: 'False', reason: Xid7*, rebootAfter: 2m}]}"
    )
    (incident,) = replayed(content, "--config", tmp_path / "config")["incidents"]
    assert (incident["node"], incident["actions"][0]["at"]) == ("n79", "2030-01-02T10:02:00Z")
