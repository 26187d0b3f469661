"""The differential fuzzer: `make fuzz`, or `python tests/fuzz/run.py --help`."""

import argparse
import collections
import concurrent.futures
import gc
import os
import sys
import time
import traceback
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import hypothesis

import py2onnx

py2onnx.compat.enable()

from fuzz import torch_dialect
from fuzz.check import check
from fuzz.programs import ChainerGrammar, NumpyGrammar, programs

_BATCH = 100  # Hypothesis mutates its earlier examples, so many short runs give more variety than a long one


def batch(seed, gradient=False, deadline=float("inf"), shrink=False):
    """The verdict on each distinct program of one seeded run. A fault's verdict is its traceback."""
    verdicts = {}
    phases = [hypothesis.Phase.generate, *([hypothesis.Phase.shrink] if shrink else [])]

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_BATCH,
        deadline=None,
        database=None,
        phases=phases,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs(ChainerGrammar if gradient else NumpyGrammar))
    def run(source):
        if source not in verdicts and time.monotonic() < deadline:
            try:
                verdicts[source] = check(source, gradient)
            except Exception:
                verdicts[source] = traceback.format_exc()
        assert not shrink or not is_fault(verdicts.get(source, "agrees")), f"{source}\n{verdicts[source]}"

    run()
    return verdicts


def is_fault(verdict):
    return verdict not in ("agrees", "raises", "refused")


def _worker_batch(seed, gradient, dialect):
    os.environ["PY2ONNX_VERIFY"] = str(int(seed % 4 == 0))  # verifying after every pass is slow
    return torch_dialect.batch(seed) if dialect == "torch" else batch(seed, gradient)


def _collect_rarely():
    gc.freeze()
    gc.set_threshold(100_000)


def main():
    parser = argparse.ArgumentParser(description="Compile random programs, and compare them with Python.")
    parser.add_argument("--programs", type=int, default=10_000, help="how many distinct ones")
    parser.add_argument("--seed", type=int, default=1000, help="of the first batch; later ones count up")
    parser.add_argument("--gradient", action="store_true", help="Chainer models, compared with `backward()`")
    parser.add_argument("--dialect", choices=("numpy", "torch"), default="numpy", help="torch: views and writes")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--shrink", action="store_true", help="run one batch, and reduce its first fault")
    parser.add_argument("--keep", type=Path, default=Path("out/fuzz"), help="where faults and refusals are written")
    options = parser.parse_args()
    if options.dialect == "torch" and (options.gradient or options.shrink):
        parser.error("--dialect torch takes neither --gradient nor --shrink")
    if options.shrink:
        return batch(options.seed, options.gradient, shrink=True) and 0
    seen, counts, seed = set(), collections.Counter(), options.seed
    options.keep.mkdir(parents=True, exist_ok=True)
    with concurrent.futures.ProcessPoolExecutor(options.jobs, initializer=_collect_rarely) as pool:
        running = collections.deque()
        while len(seen) < options.programs:
            while len(running) < options.jobs + (options.programs - len(seen) > 2 * _BATCH):
                running.append((seed, pool.submit(_worker_batch, seed, options.gradient, options.dialect)))
                seed += 1
            origin, future = running.popleft()
            for source, verdict in future.result().items():
                if source in seen:
                    continue
                seen.add(source)
                kind = "fault" if is_fault(verdict) else verdict
                counts[kind] += 1
                if kind in ("fault", "refused"):
                    notes = "".join(f"# {line}\n" for line in verdict.splitlines())
                    (options.keep / f"{kind}_{origin}_{zlib.crc32(source.encode()):08x}.py").write_text(source + notes)
            print(f"{len(seen)} programs: {dict(sorted(counts.items()))}", flush=True)
        pool.shutdown(cancel_futures=True)
    return int(counts["fault"] > 0 or counts["refused"] >= 0.05 * len(seen))


if __name__ == "__main__":
    sys.exit(main())
