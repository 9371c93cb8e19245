"""Runs `go test` with these arguments. Unlike it, this names what a skipped test lacks, and with CI=true fails it."""

import collections
import json
import os
import subprocess
import sys


def main() -> int:
    output, skipped = collections.defaultdict(str), False
    with subprocess.Popen(["go", "test", "-json", *sys.argv[1:]], stdout=subprocess.PIPE) as go:
        for event in map(json.loads, go.stdout):
            package, test, action = event.get("Package"), event.get("Test"), event["Action"]
            if test and "Output" in event:
                output[package, test] += event["Output"]
            elif test and action == "pass":
                output.pop((package, test), None)
            elif test and action in ("fail", "skip"):
                skipped |= action == "skip"
                print(output.pop((package, test), ""), end="", flush=True)
            elif event.get("Output", "PASS\n") != "PASS\n":
                print(event["Output"], end="", flush=True)
    print(*output.values(), sep="", end="")  # of tests that crashed or hung
    if skipped and os.environ.get("CI") == "true":
        sys.exit("a skip is a failure in CI")
    return go.returncode


if __name__ == "__main__":
    sys.exit(main())
