#include "sim/training/update.hpp"

#include <algorithm>

namespace steptime::sim {
namespace {

void stream(const StageContext& stage, std::string_view subject, Bytes traffic) {
  stage.writer.compute(Activity::optimizer, subject, stage.times.streaming_time(traffic));
}

void clip(const StageContext& stage, Bytes gradients, int tensors) {
  stream(stage, norm_subject, gradients);
  const NormSharing sharing = stage.parallel.framework.norm_sharing;
  const Bytes size = size_of(NumberFormat::fp32) * (sharing == NormSharing::per_tensor ? tensors : 1);
  for (const Group group :
       {sharing == NormSharing::none ? Group() : stage.group(models::Axis::shard), stage.group(models::Axis::tensor)})
    stage.block_on(Activity::other, norm_subject, group, Operation::all_reduce, size);
  stream(stage, clipping_subject, gradients * 2);
}

void update_on_host(const StageContext& stage, const ModelState& formats, Count owned) {
  const Optimizer& optimizer = stage.training.optimizer;
  const auto carry = [&](CopyDirection direction, std::string_view subject, NumberFormat format) {
    stage.writer.wait(stage.transfer(direction, subject, size_of(format) * owned, stage.writer.here()));
  };
  if (!stage.parallel.offloads_gradients()) carry(CopyDirection::to_host, "gradients", formats.gradient_format);
  stage.writer.compute(
      Activity::host_update, optimizer.name,
      stage.times.host_streaming_time((size_of(stage.training.master) * owned).scaled(optimizer.passes)));
  if (stage.parallel.options.offload == Offload::optimizer)
    carry(CopyDirection::to_gpu, "updated parameters", formats.format);
}

}  // namespace

void write_orthogonalization(const StageContext& stage, const models::Graph& graph) {
  const Optimizer& optimizer = stage.training.optimizer;
  if (optimizer.newton_schulz_steps == 0) return;
  const NumberFormat format = stage.training.workload.compute;
  Duration time;
  for (const models::Tensor& tensor : graph.tensors) {
    if (!tensor.is_in_layer || tensor.shape.size() < 2 || tensor.is_frozen || !stage.parallel.covers(tensor)) continue;
    const auto [narrow, wide] = std::minmax(tensor.shape.back(), tensor.shape[tensor.shape.size() - 2]);
    for (const models::MatmulShape shape :
         {models::MatmulShape{narrow, wide, narrow}, {narrow, narrow, narrow}, {narrow, narrow, wide}}) {
      time += stage.times.time(models::Matmul{.shape = shape,
                                              .format = format,
                                              .traffic = size_of(format) * tensor.elements() * 2,
                                              .batches = tensor.elements() / (narrow * wide)});
    }
  }
  stage.writer.compute(Activity::optimizer, optimizer.name,
                       time.scaled(real(optimizer.newton_schulz_steps) / stage.parallel.shard_ranks()));
}

void write_update(const StageContext& stage, const ModelState& formats, Count owned, int tensors) {
  const Training& training = stage.training;
  const Optimizer& optimizer = training.optimizer;
  const Bytes gradients = size_of(formats.gradient_format) * owned;
  if (training.clip_gradients) clip(stage, gradients, std::max(1, tensors));
  if (!optimizer.updates()) return;

  if (stage.parallel.options.offload != Offload::none) return update_on_host(stage, formats, owned);

  const Bytes master = size_of(training.master) * owned;
  const bool widens = stage.parallel.framework.makes_copies() && formats.gradient_format != training.master;
  if (widens) stage.copy(Activity::optimizer, optimizer.name, gradients + master);
  if (training.workload.compute == NumberFormat::fp16) stage.copy(Activity::optimizer, optimizer.name, master * 2);
  stream(stage, optimizer.name, master.scaled(optimizer.passes));
  if (formats.format != training.master)
    stage.copy(Activity::optimizer, optimizer.name, master + size_of(formats.format) * owned);
}

}  // namespace steptime::sim
