"""Checks the requests that the plugins' own tests have logged to the file in the argument."""

import json
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from lab.kube import Json
from lab.models import Mismatch, aws, azure, gcp

CLOUDS = ("aws", "azure", "gcp")


def check(cloud: str, request: Json) -> None:
    if cloud == "aws":
        aws.check(dict(parse_qsl(request["body"], keep_blank_values=True)))
    else:
        url, body = urlsplit(request["url"]), json.loads(request["body"] or "null")
        # Google tells a colon in a project's name from that of a custom method by its encoding.
        check_rest, path = (
            (azure.check, unquote(url.path)) if cloud == "azure" else (gcp.check, url.path)
        )
        check_rest(request["method"], path, dict(parse_qsl(url.query)), body)


def main(log: Path) -> int:
    counts, mismatches = Counter[str](), set()
    for request in map(json.loads, set(log.read_text().splitlines())):
        if (cloud := (request["plugin"] or "").removeprefix("noderoll-")) in CLOUDS:
            counts[cloud] += 1
            try:
                check(cloud, request)
            except Mismatch as mismatch:
                mismatches.add(f"{cloud}: {mismatch}")
    mismatches |= {f"{cloud}: no request was logged" for cloud in CLOUDS if not counts[cloud]}
    print(f"checked distinct requests: {dict(counts)}", *sorted(mismatches), sep="\n")
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
