"""sdproxy beside its peers. The proxy has one core; the client and the origin share another."""

import argparse
import contextlib
import json
import os
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from support.nginx import Nginx

from .chart import draw
from .common import cpu_seconds, environment, finished_clients_cpu_seconds, resident_bytes
from .peers import OURS, PEERS, Contender, other_build, started
from .workloads import WORKLOADS, Load, Outcome, Workload, WrongReply, compare_bodies

FIGURES = ["per_second", "cpu_us", "with_client_us", "p99_ms", "memory_mib", "proxy_busy"]


def tree_resident_bytes(pid: int) -> int:
    return resident_bytes(pid) + sum(tree_resident_bytes(int(child)) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split())


def sample(apply: Callable[[Load], Outcome], pid: int, load: Load, origin_pid: int) -> dict[str, float]:
    before, origin_before, client_before = cpu_seconds(pid), cpu_seconds(origin_pid), finished_clients_cpu_seconds()
    outcome = apply(load)
    cpu = cpu_seconds(pid) - before
    with_client = cpu + finished_clients_cpu_seconds() - client_before
    if "cached" in load.url and cpu_seconds(origin_pid) - origin_before > 0.02 * outcome.seconds:
        raise WrongReply("these were not cache hits")
    figures = [outcome.requests / outcome.seconds, cpu / outcome.requests * 1e6, with_client / outcome.requests * 1e6, outcome.p99_ms,
               tree_resident_bytes(pid) / (1 << 20), cpu / outcome.seconds]
    return dict(zip(FIGURES, figures))


def compare(workload: Workload, contenders: list[Contender], origin: Any, core: int, options: argparse.Namespace) -> dict[str, Any]:
    file = origin.root / workload.path.rsplit("/")[-1]
    tunnel = workload.key == "tunnel"
    runs: dict[str, Callable[[], dict[str, float]]] = {}
    errors: dict[str, dict[str, Any]] = {}
    with contextlib.ExitStack() as running:
        for contender in contenders:
            pid, address = running.enter_context(started(contender, core, origin.endpoint, "cached" in workload.path, tunnel))
            load = Load(address, origin.url(workload.path), file.stat().st_size, options.seconds, environment(contender.transport),
                        speaks_connect=contender.name != "HAProxy", keeps_alive=contender.name != "tinyproxy")
            compare_bodies(load, file, tunnel)
            runs[contender.name] = partial(sample, workload.apply, pid, load, origin.process.pid)
            if workload.baseline:
                runs[f"{contender.name}, baseline"] = partial(sample, workload.baseline, pid, load, origin.process.pid)
        samples: dict[str, list[dict[str, float]]] = {name: [] for name in runs}
        for name in list(runs) * options.rounds:
            try:
                samples[name].append(runs[name]())
            except WrongReply as error:
                errors[name] = {"error": str(error)}
    return {name: errors.get(name) or {figure: summary([one[figure] for one in taken]) for figure in FIGURES} for name, taken in samples.items()}


def summary(rounds: list[float]) -> dict[str, Any]:
    return {"median": statistics.median(rounds), "least": min(rounds), "most": max(rounds), "rounds": rounds}


def print_table(workload: Workload, results: dict[str, Any]) -> None:
    def cell(figure: dict[str, float], digits: int) -> str:
        return f"{figure['median']:,.{digits}f} ±{50 * (figure['most'] - figure['least']) / figure['median']:.0f}%" if figure["median"] else "-"

    print(f"\n{workload.title}\n\n| proxy | a second | CPU µs each | with the client | p99 ms | MiB | limited by |\n|---|--:|--:|--:|--:|--:|---|")
    for name, row in results.items():
        if "error" in row:
            print(f"| {name} | failed: {row['error']} | | | | | |")
            continue
        limit = "the proxy" if row["proxy_busy"]["median"] > 0.9 else "client and origin"
        cells = [cell(row["per_second"], 0), cell(row["cpu_us"], 2), cell(row["with_client_us"], 2), cell(row["p99_ms"], 1)]
        print(f"| {name} | {' | '.join(cells)} | {row['memory_mib']['median']:.0f} | {limit} |")


def print_ratios(figure: str, results: dict[str, Any]) -> None:
    """Taken round by round, because the machine's speed drifts more between rounds than within one."""
    power = 1 if figure == "per_second" else -1
    rounds = {name: row[figure]["rounds"] for name, row in results.items() if "error" not in row}
    for name in [one.name for one in OURS if one.name in rounds]:
        rivals = [other for other in rounds if other in (f"{name}, baseline", f"{name}, other build") or not other.startswith("sdproxy")]
        ratios = {rival: statistics.median((ours / theirs) ** power for ours, theirs in zip(rounds[name], rounds[rival])) for rival in rivals}
        if (before := ratios.pop(f"{name}, other build", None)) is not None:
            print(f"{name} is {before:.2f} times as good as the other build, by {figure}", flush=True)
        if ratios:
            best = min(ratios, key=ratios.__getitem__)
            print(f"{name} is {ratios[best]:.2f} times as good as {best}, by {figure}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--rows", nargs="+", choices=[one.key for one in WORKLOADS])
    parser.add_argument("--peers", nargs="*", choices=[one.name for one in PEERS])
    parser.add_argument("--beside", type=Path, metavar="SDPROXY", help="another build to compare with")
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
                peers += other_build(options.beside) if options.beside else []
                report[workload.title] = compare(workload, OURS + peers, origin, proxy_core, options)
                print_table(workload, report[workload.title])
                print()
                for figure in dict.fromkeys([workload.decided_by, "with_client_us", "per_second"]):
                    print_ratios(figure, report[workload.title])
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "proxies.json").write_text(json.dumps(report, indent=1))
    draw(dict(list(report.items())[:6]), options.out / "proxies.svg")


main()
