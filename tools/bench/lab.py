"""Real runs on hosts with shaped links, beside their predictions. Needs root, and uses only the programs' commands.

`lab` and `health` run steptime-validate over MPI. `gloo` and `traces` run PyTorch's DDP, and `measure` runs
`steptime measure`, under the Python that STEPTIME_TORCH_PYTHON names.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]

BENCH = Path(__file__).resolve().parent
PROGRAMS = BENCH.parents[1] / "build" / "bin"
# Below this the shaper's burst allowance and the sharing of cores set the time, and not the link.
SMALLEST_LINK_BOUND = 16 << 10


def output_of(*words: object) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, words))}\n{done.stderr}")
    return done.stdout


@contextmanager
def hosts(count: int, megabits: int) -> Iterator[Path]:
    """Brings a lab up, and gives a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            output_of(BENCH / "netlab", "up", count, megabits)
            yield Path(folder)
        finally:
            output_of(BENCH / "netlab", "down")


def write(path: Path, document: Json) -> Path:
    path.write_text(json.dumps(document) + "\n")
    return path


def cluster(nodes: int, megabits: int) -> Json:
    network = {"transport": "tcp", "bandwidth": f"{megabits} Mbit/s", "layout": "switch"}
    return {"gpu": "cpu", "nodes": nodes, "network": network}


def print_row(*cells: object) -> None:
    print("{:<52}{:>7}{:>14}{:>8}{:>14}".format(*cells), flush=True)


def print_errors(name: str, measured: Path, calibration: Path, sizes: range = range(1 << 60)) -> None:
    def errors(*options: object) -> list[float]:
        report = json.loads(output_of(PROGRAMS / "steptime", "check", measured, "--json", *options))
        points = [point for each in report["measurements"] for point in each["points"] if "measured_s" in point]
        return [point["error"] for point in points if point.get("bytes", 0) in sizes]

    after, before = errors("--calibration", calibration), errors()
    mean = sum(map(abs, after)) / len(after)
    print_row(name, len(after), f"{max(after, key=abs):+.1%}", f"{mean:.1%}", f"{max(before, key=abs):+.1%}")


def lab() -> None:
    megabits = 50
    layer = {"repeat": 8, "parameters": 1 << 17, "forward": "20 ms", "backward": "60 ms", "activations": "1 MiB"}
    ddp = {"strategy": "ddp", "bucket_size": "1 MiB"}
    zero3 = {"strategy": "zero3", "framework": "ideal"}
    with hosts(8, megabits) as folder:

        def measure(verb: str, nodes: int, *options: str, **changes: object) -> Path:
            scenario = {"model": {"layers": [layer]}, "cluster": cluster(nodes, megabits), "parallel": ddp}
            scenario_file = write(folder / "scenario.json", {**scenario, "training": {"precision": "fp32"}, **changes})
            lines = folder / f"{len(list(folder.iterdir()))}.jsonl"
            words = [verb, scenario_file, "--transport", "mpi", *options, "-o", lines]
            output_of(BENCH / "netlab", "mpirun", nodes, PROGRAMS / "steptime-validate", *words)
            return lines

        fit = folder / "calibration.json"
        output_of(PROGRAMS / "steptime", "calibrate", measure("collectives", 2), measure("collectives", 3), "-o", fit)
        print_row(
            f"MPI at {megabits} Mbit/s, calibrated on 2 and 3 hosts", "points", "worst error", "mean", "uncalibrated"
        )
        for nodes in range(4, 9):
            sweeps = measure("collectives", nodes, "--sizes", "1K,4K,16K,64K,256K,1M,4M")
            print_errors(f"{nodes} hosts, rings, 16 KiB to 4 MiB", sweeps, fit, range(SMALLEST_LINK_BOUND, 1 << 60))
            print_errors(f"{nodes} hosts, rings, 1 and 4 KiB", sweeps, fit, range(SMALLEST_LINK_BOUND))
            for parallel in (ddp, zero3):
                step = measure("step", nodes, parallel=parallel)
                print_errors(f"{nodes} hosts, {parallel['strategy']} step", step, fit)
        for algorithm in ("tree", "halving-doubling", "parameter-server"):
            sweeps = measure("collectives", 4, "--op", "all_reduce", "--algorithm", algorithm, "--sizes", "1M,4M")
            print_errors(f"4 hosts, {algorithm}, 1 and 4 MiB", sweeps, fit)

        output_of(BENCH / "netlab", "rate", "lab2", megabits // 2)
        faults = [{"kind": "slow_link", "node": 2, "slowdown": 2}]
        for nodes in (4, 8):
            sweeps = measure("collectives", nodes, "--sizes", "16K,64K,256K,1M,4M", faults=faults)
            print_errors(f"{nodes} hosts, one link halved, rings, 16 KiB to 4 MiB", sweeps, fit)
            for parallel in (ddp, zero3):
                step = measure("step", nodes, parallel=parallel, faults=faults)
                print_errors(f"{nodes} hosts, one link halved, {parallel['strategy']} step", step, fit)


def health() -> None:
    megabits = 50
    with hosts(8, megabits) as folder:
        scenario = write(folder / "scenario.json", {"cluster": cluster(8, megabits)})
        for halved in (None, None, "lab0", "lab3", "lab7"):
            for host in range(8):
                output_of(BENCH / "netlab", "rate", f"lab{host}", megabits // (2 if f"lab{host}" == halved else 1))
            lines = folder / f"{len(list(folder.iterdir()))}.jsonl"
            words = ["health", scenario, "--transport", "mpi", "-o", lines]
            output_of(BENCH / "netlab", "mpirun", 8, PROGRAMS / "steptime-validate", *words)
            check = [str(PROGRAMS / "steptime"), "check", str(lines), "--tolerance", "10%", "--json"]
            done = subprocess.run(check, capture_output=True, check=False)
            report = json.loads(done.stdout)
            shares = [host["network"]["of_peers"] for host in report["hosts"]]
            print(
                f"8 hosts, {halved or 'none'} halved: names {report['slow_hosts']}, exits {done.returncode}; "
                f"the slowest two are at {shares[0]:.0%} and {shares[1]:.0%} of their peers"
            )


def find_torch() -> str | None:
    python = os.environ.get("STEPTIME_TORCH_PYTHON", sys.executable)
    if subprocess.run([python, "-c", "import torch, transformers"], capture_output=True, check=False).returncode == 0:
        return python
    print("skipped; set STEPTIME_TORCH_PYTHON to a Python that has torch and transformers")
    return None


def run_ddp(python: str, scenario: Path, traces: list[Path | None]) -> float:
    """Runs a rank on a host for each of the traces, and returns the step time."""
    ranks = []
    for rank, trace in enumerate(traces):
        words = [BENCH / "netlab", "exec", f"lab{rank}", python, "-P", BENCH / "torch_ddp.py", scenario, rank]
        ranks.append(subprocess.Popen([*map(str, words), *([str(trace)] if trace else [])], stdout=subprocess.PIPE))
    return max(float(rank.communicate()[0]) for rank in ranks)


def traces() -> None:
    if not (python := find_torch()):
        return
    model = {"model_type": "gpt2", "n_layer": 4, "n_embd": 128, "n_head": 4, "vocab_size": 1024, "n_positions": 256}
    with hosts(4, 200) as folder:
        for number, (nodes, slowed) in enumerate([(2, None), (2, 1), (4, None), (4, 0), (4, 2)]):
            scenario: Json = {"model": model, "cluster": cluster(nodes, 200), "training": {"sequence_length": 256}}
            scenario["faults"] = [] if slowed is None else [{"kind": "slow_rank", "rank": slowed, "slowdown": 3}]
            files = [folder / f"{number}-{rank}.json" for rank in range(nodes)]
            run_ddp(python, write(folder / f"{number}.json", scenario), list(files))
            report = json.loads(output_of(PROGRAMS / "steptime", "check", *files, "--json"))
            waits = ", ".join(f"{1e3 * rank['waiting_s']:.0f}" for rank in report["ranks"])
            print(
                f"PyTorch DDP on {nodes} ranks, with rank {slowed} slowed: names {report['stragglers']}; of a step of "
                f"{1e3 * report['ranks'][0]['step_time_s']:.0f} ms, they wait {waits}"
            )


def gloo() -> None:
    if not (python := find_torch()):
        return
    megabits = 100
    model = {"model_type": "gpt2", "n_layer": 4, "n_embd": 256, "n_head": 4, "vocab_size": 2048, "n_positions": 64}
    training = {"sequence_length": 32, "precision": "fp32", "optimizer": "sgd", "attention": "eager"}
    with hosts(4, megabits) as folder:

        def train(nodes: int, trace: Path | None = None) -> tuple[Path, Path]:
            """Returns the scenario and a measurement line."""
            scenario: Json = {"model": model, "cluster": cluster(nodes, megabits), "training": training}
            scenario["collectives"] = {"library": "gloo"}
            scenario_file = write(folder / f"{nodes}.json", scenario)
            step_time = run_ddp(python, scenario_file, [trace] + [None] * (nodes - 1))
            return scenario_file, write(folder / f"{nodes}.jsonl", {"scenario": scenario, "step_time_s": step_time})

        trace, fit = folder / "trace.json", folder / "calibration.json"
        scenario, _ = train(2, trace)
        output_of(PROGRAMS / "steptime", "calibrate", trace, "--scenario", scenario, "-o", fit)
        print_row(
            f"PyTorch DDP at {megabits} Mbit/s, from a trace on 2 hosts",
            "points",
            "worst error",
            "mean",
            "uncalibrated",
        )
        for nodes in (3, 4):
            print_errors(f"{nodes} hosts, step", train(nodes)[1], fit)


def measure() -> None:
    if not (python := find_torch()):
        return
    megabits = 50
    model = {"model_type": "llama", "hidden_size": 128, "intermediate_size": 352, "num_attention_heads": 4}
    model |= {"num_hidden_layers": 12, "vocab_size": 2048}
    training = {"sequence_length": 128, "precision": "fp32"}
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "eth0", "PYTHONPATH": str(PROGRAMS.parent / "python")}
    with hosts(4, megabits) as folder:

        def train(strategy: str, nodes: int, *options: str) -> Path:
            job = {
                "model": model,
                "cluster": cluster(4, megabits),
                "parallel": {"strategy": strategy},
                "training": training,
            }
            lines = folder / f"{strategy}-{nodes}.jsonl"
            words = ["-m", "steptime", "measure", write(folder / "job.json", job), *options, "-o", lines]
            ranks = []
            for rank in range(nodes):
                torchrun = [
                    "-m",
                    "torch.distributed.run",
                    "--nnodes",
                    nodes,
                    "--node-rank",
                    rank,
                    "--master-addr",
                    "10.77.0.1",
                ]
                command = map(str, [BENCH / "netlab", "exec", f"lab{rank}", python, *torchrun, *words])
                ranks.append(
                    subprocess.Popen(list(command), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                )
            for process in ranks:
                output = process.communicate()[0]
                if process.returncode != 0:
                    sys.exit(output.decode())
            return lines

        print_row(
            f"measure at {megabits} Mbit/s, 2 and 4 layers on 1 and 2 hosts",
            "points",
            "worst error",
            "mean",
            "uncalibrated",
        )
        for strategy in ("ddp", "fsdp"):
            fit = folder / f"{strategy}.json"
            output_of(PROGRAMS / "steptime", "calibrate", train(strategy, 1), train(strategy, 2), "-o", fit)
            step = json.loads(train(strategy, 4, "--layers", "12").read_text().splitlines()[0])
            print_errors(
                f"4 hosts, 12 layers, {strategy} step of {step['step_time_s']:.2f} s",
                write(folder / "step.jsonl", step),
                fit,
            )


def main() -> None:
    if os.geteuid() != 0:
        print(f"{' and '.join(sys.argv[1:])}: skipped, since making network namespaces needs root")
        return
    for name in sys.argv[1:]:
        {"lab": lab, "health": health, "gloo": gloo, "traces": traces, "measure": measure}[name]()
        print()


if __name__ == "__main__":
    main()
