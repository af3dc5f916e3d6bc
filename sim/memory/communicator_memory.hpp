// The GPU memory that NCCL takes outside PyTorch's allocator, which is linear in communicators and in channels.
//
//   collectives    `pair` for two ranks and `group` for more, on the 24 channels of NVLink. A communicator with no
//   NVLink
//                  between its ranks has 4 channels, and takes a sixth of that.
//   all-to-all     `connection` x 32 channels for each peer on NVLink, up to 256 connections in all.
//   send, receive  Half a `connection` on each channel, since it goes one way.
//
// The sizes, and the 32 channels, are users' measurements on A100 and H100 (github.com/NVIDIA/nccl, issues 964, 986 and
// 1685). The 4 channels and the limit of 256 are estimates. NVLS's buffers and DeepEP's own are left out.
#pragma once

#include "sim/collectives/library.hpp"
#include "sim/engine/program.hpp"

namespace steptime::sim {

Bytes communicator_memory(const Program& program, const std::vector<Communicator>& communicators,
                          const topologies::Cluster& cluster, const LibraryBuffers& buffers);

}  // namespace steptime::sim
