"""The records that releases have stored."""

import json
from pathlib import Path


def stored_records(pattern="*"):
    files = sorted((Path(__file__).parent / "stored").glob(f"{pattern}.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def holds_all_of(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds_all_of(whole[key], value) for key, value in part.items())
    if isinstance(part, list | tuple):
        return len(whole) == len(part) and all(map(holds_all_of, whole, part))
    return whole == part
