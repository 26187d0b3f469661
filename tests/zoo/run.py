"""`make zoo`: compile one model of each family, unedited, and compare it with Chainer at another batch size."""

import argparse
import collections
import sys

from families import TOLERANCE, DoesNotRun, check, families


def report(family, build):
    try:
        outcome = check(family, build)
    except DoesNotRun as reason:
        return "skipped", f"does not run in Chainer: {' '.join(str(reason).split()):.160}"
    except Exception as error:
        return "FAILED", f"{type(error).__name__}: {error}"
    figures = f"error {outcome.error:.0e}, {outcome.nodes} nodes, compiled in {outcome.seconds:.1f} s"
    return "agrees" if outcome.error <= TOLERANCE else "FAILED", "; ".join([figures, *dict.fromkeys(outcome.warnings)])


def main():
    known = families()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="default: all")
    chosen = parser.parse_args().families or list(known)
    if unknown := [family for family in chosen if family not in known]:
        parser.error(f"no such family: {', '.join(unknown)}; there are {', '.join(known)}")
    counts = collections.Counter()
    for family in chosen:
        verdict, details = report(family, known[family])
        counts[verdict] += 1
        print(f"{verdict:8}{family:24}{details}", flush=True)
    print(f"{counts['agrees']} agree, {counts['FAILED']} failed, {counts['skipped']} do not run in Chainer")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
