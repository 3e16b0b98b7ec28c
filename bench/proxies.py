"""sdproxy beside its peers. The proxy has one core; the client and the origin share another."""

import argparse
import contextlib
import json
import os
import statistics
from pathlib import Path
from typing import Any

from support.env import run
from support.nginx import Nginx

from .chart import draw
from .common import cpu_seconds, environment, resident_bytes
from .peers import OURS, PEERS, Contender, started
from .workloads import WORKLOADS, Load, Workload, WrongReply

FIGURES = ["per_second", "cpu_us", "p99_ms", "memory_mib", "proxy_busy"]


def tree_resident_bytes(pid: int) -> int:
    return resident_bytes(pid) + sum(tree_resident_bytes(int(child)) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split())


def sample(workload: Workload, pid: int, load: Load, origin_pid: int) -> dict[str, float]:
    before, origin_before = cpu_seconds(pid), cpu_seconds(origin_pid)
    outcome = workload.apply(load)
    cpu = cpu_seconds(pid) - before
    if "cached" in workload.path and cpu_seconds(origin_pid) - origin_before > 0.02 * outcome.seconds:
        raise WrongReply("these were not cache hits")
    figures = [outcome.requests / outcome.seconds, cpu / outcome.requests * 1e6, outcome.p99_ms, tree_resident_bytes(pid) / (1 << 20), cpu / outcome.seconds]
    return dict(zip(FIGURES, figures))


def compare(workload: Workload, contenders: list[Contender], origin: Any, core: int, options: argparse.Namespace) -> dict[str, Any]:
    wanted = (origin.root / workload.path.rsplit("/")[-1]).read_bytes()
    tunnel = workload.key == "tunnel"
    samples: dict[str, list[dict[str, float]]] = {contender.name: [] for contender in contenders}
    results: dict[str, Any] = {}
    with contextlib.ExitStack() as running:
        loads = {}
        for contender in contenders:
            pid, address = running.enter_context(started(contender, core, origin.endpoint, "cached" in workload.path, tunnel))
            load = Load(address, origin.url(workload.path), len(wanted), options.seconds, environment(contender.transport), contender.name != "HAProxy")
            # This also fills the cache.
            if run("curl", "-sf", "-x", address, load.url, env=load.env, text=False).stdout != wanted:
                raise WrongReply(f"{contender.name} changed the body")
            loads[contender.name] = pid, load
        for name, (pid, load) in list(loads.items()) * options.rounds:
            try:
                samples[name].append(sample(workload, pid, load, origin.process.pid))
            except WrongReply as error:
                results[name] = {"error": str(error)}
    for name, runs in samples.items():
        spread = {figure: [one[figure] for one in runs] for figure in FIGURES if runs}
        results.setdefault(name, {figure: {"median": statistics.median(values), "least": min(values), "most": max(values)} for figure, values in spread.items()})
    return results


def print_table(workload: Workload, results: dict[str, Any]) -> None:
    def cell(figure: dict[str, float], digits: int) -> str:
        return f"{figure['median']:,.{digits}f} ±{50 * (figure['most'] - figure['least']) / figure['median']:.0f}%" if figure["median"] else "-"

    print(f"\n{workload.title}\n\n| proxy | a second | CPU µs each | p99 ms | MiB | limited by |\n|---|--:|--:|--:|--:|---|")
    for name, row in results.items():
        if "error" in row:
            print(f"| {name} | failed: {row['error']} | | | | |")
            continue
        limit = "the proxy" if row["proxy_busy"]["median"] > 0.9 else "client and origin"
        print(f"| {name} | {cell(row['per_second'], 0)} | {cell(row['cpu_us'], 2)} | {cell(row['p99_ms'], 1)} | {row['memory_mib']['median']:.0f} | {limit} |")
    scores = {name: row[workload.decided_by]["median"] ** (1 if workload.decided_by == "per_second" else -1) for name, row in results.items() if "error" not in row}
    if peers := [name for name in scores if not name.startswith("sdproxy")]:
        best = max(peers, key=scores.__getitem__)
        print(f"\nTimes better than {best} by {workload.decided_by}: " + ", ".join(f"{name} {scores[name] / scores[best]:.2f}" for name in scores if name not in peers), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--rows", nargs="+", choices=[one.key for one in WORKLOADS])
    parser.add_argument("--peers", nargs="*", choices=[one.name for one in PEERS])
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="folder for proxies.json and proxies.svg")
    options = parser.parse_args()
    load_core, proxy_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, [load_core])
    report = {}
    with Nginx() as origin:
        origin.large_file()
        for workload in WORKLOADS:
            if not options.rows or workload.key in options.rows:
                peers = [one for one in PEERS if one.name not in workload.without and (options.peers is None or one.name in options.peers)]
                report[workload.title] = compare(workload, OURS + peers, origin, proxy_core, options)
                print_table(workload, report[workload.title])
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "proxies.json").write_text(json.dumps(report, indent=1))
    draw(dict(list(report.items())[:6]), options.out / "proxies.svg")


main()
