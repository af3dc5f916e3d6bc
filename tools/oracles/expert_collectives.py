"""The collectives that rank 0 issues in a step of expert parallelism, with real processes over gloo.

The model is Transformers' Mixtral. Its tokens go through torchtitan's dispatcher, and it is sharded as torchtitan's
apply_fsdp does: one fully_shard for each layer, with the experts on a mesh of their own, and explicit prefetching.
Routing is forced to balance.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp._fully_shard._fsdp_common import FSDPMeshInfo, ShardPlacementResult
from torch.distributed.tensor import Shard
from torchtitan.distributed.spmd_types import set_spmd_meshes
from torchtitan.models.common.moe.token_dispatcher import AllToAllTokenDispatcher

from oracle_file import Case, Json, allow_only, run
from pytorch_collectives import CollectiveRecorder
from real_models import build_model, release


class ExpertBlock(torch.nn.Module):  # type: ignore[misc]
    """A layer's router and this rank's share of its experts."""

    def __init__(self, block: torch.nn.Module, expert_ranks: int) -> None:
        super().__init__()
        self.total, self.per_token = block.experts.num_experts, block.top_k
        own = self.total // expert_ranks
        self.router = block.gate.weight
        self.gate_up = torch.nn.Parameter(block.experts.gate_up_proj[:own].clone())
        self.down = torch.nn.Parameter(block.experts.down_proj[:own].clone())
        self.dispatcher = AllToAllTokenDispatcher.Config(num_experts=self.total, top_k=self.per_token).build()

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        tokens = hidden.flatten(0, 1)
        chosen = (torch.arange(len(tokens) * self.per_token) % self.total).view(-1, self.per_token)
        scores = (tokens @ self.router.T).softmax(-1).gather(1, chosen)
        rows, counts, route = self.dispatcher.dispatch(tokens, scores, chosen, chosen.flatten().bincount())
        results = []
        for own_rows, gate_up, down in zip(rows.split(counts.tolist()), self.gate_up, self.down, strict=True):
            gate, up = (own_rows @ gate_up.T).chunk(2, -1)
            results.append((torch.nn.functional.silu(gate) * up) @ down.T)
        return self.dispatcher.combine(torch.cat(results), route, tokens).view_as(hidden)


def record_step(rank: int, scenario: Json, folder: Path) -> None:
    ranks, expert_ranks = scenario["cluster"]["gpus_per_node"], scenario["parallel"]["expert"]
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=ranks)
    dense = init_device_mesh("cpu", (ranks,), mesh_dim_names=("dp",))
    sparse = init_device_mesh("cpu", (ranks // expert_ranks, expert_ranks), mesh_dim_names=("efsdp", "ep"))
    set_spmd_meshes(dense_mesh=dense, sparse_mesh=sparse, dense_sp_enabled=False)
    model = build_model(scenario["model"])
    options = {"mesh": dense, "mp_policy": MixedPrecisionPolicy(torch.bfloat16, torch.bfloat16)}

    of_experts, of_others = (FSDPMeshInfo(mesh, shard_mesh_dim=0) for mesh in (sparse["efsdp"], dense))

    def placement(parameter: torch.Tensor) -> ShardPlacementResult:
        return ShardPlacementResult(placement=Shard(0), mesh_info=of_experts if parameter.ndim == 3 else of_others)

    for layer in model.model.layers:
        layer.mlp = ExpertBlock(layer.mlp, expert_ranks)
        fully_shard(layer, shard_placement_fn=placement, **options)
    fully_shard(model, **options)
    layers = list(model.model.layers)
    for earlier, later in pairwise([model, *layers]):
        earlier.set_modules_to_forward_prefetch([later])
    for earlier, later in pairwise([*layers, model]):
        later.set_modules_to_backward_prefetch([earlier])
    tokens = torch.zeros(1, scenario["training"]["sequence_length"], dtype=torch.long)
    model(tokens, labels=tokens).loss.backward()
    with CollectiveRecorder() as recorder:
        model(tokens, labels=tokens).loss.backward()
    if rank == 0:
        (folder / "collectives").write_text(" ".join(recorder.collectives), encoding="utf-8")
    dist.destroy_process_group()


def measure(scenario: Json) -> Json:
    allow_only(scenario["parallel"], "strategy", "expert")
    allow_only(scenario["training"], "sequence_length", "routing")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(record_step, (scenario, Path(folder)), scenario["cluster"]["gpus_per_node"])
        return {"collectives": (Path(folder) / "collectives").read_text(encoding="utf-8")}


def cases_of(document: Json) -> Iterator[Case]:
    for name, case in document["cases"].items():
        yield Case(name, case, partial(measure, case["scenario"]))


if __name__ == "__main__":
    source = (
        "Rank 0's collectives in issue order, as operation:bytes/ranks; "
        f"PyTorch {release('torch')} over gloo, with the dispatcher of torchtitan {release('torchtitan')}"
    )
    sys.exit(run("expert_collectives.json", source, cases_of))
