// YAML for Transformers' Trainer, and for Axolotl and LLaMA-Factory, which rename some of its arguments.
// Sources: Transformers 5.27.1, training_args.py; Axolotl 0.21.0, utils/schemas; LLaMA-Factory 0.9.5, hparams.
#include <nlohmann/json.hpp>

#include "frameworks/writers.hpp"

namespace steptime::frameworks {
namespace {

class TrainerWriter {
 public:
  explicit TrainerWriter(SettingsSheet& sheet)
      : sheet_(sheet),
        is_axolotl_(sheet.scenario.software.name() == "axolotl"),
        is_llama_factory_(sheet.scenario.software.name() == "llama-factory") {}

  void write() {
    write_batch();
    write_arithmetic();
    write_optimizer();
    write_adapter();
    if (sheet_.parallel.framework.name == "deepspeed") {
      sheet_.add("deepspeed: {}", compact_text(deepspeed_config(sheet_, false)));
    } else if (sheet_.parallel.framework.sharding == sim::Sharding::parameters) {
      write_fsdp();
    }
    if (sheet_.parallel.framework.name != "deepspeed" &&
        sheet_.parallel.options.gradient_sync == sim::GradientSync::every) {
      sheet_.add("accelerator_config: {{gradient_accumulation_kwargs: {{sync_each_batch: true}}}}");
      sheet_.express({"parallel.gradient_sync"});
    }
  }

 private:
  void write_batch() {
    const models::Workload& workload = sheet_.workload;
    const sim::Recomputation& recomputation = sheet_.training.recomputation;
    if (sheet_.scenario.software.name() == "transformers") {
      sheet_.add("# Each sample has {} tokens.", workload.sequence_length);
    } else {
      sheet_.add("{}: {}",
                 is_axolotl_         ? "sequence_len"
                 : is_llama_factory_ ? "cutoff_len"
                                     : "max_length",
                 workload.sequence_length);
      sheet_.add("{}: true", is_axolotl_ ? "sample_packing" : "packing");
    }
    sheet_.add("{}: {}", is_axolotl_ ? "micro_batch_size" : "per_device_train_batch_size", workload.samples);
    sheet_.add("gradient_accumulation_steps: {}", sheet_.training.accumulation);
    const bool checkpoints = recomputation.kind != sim::Recompute::none;
    if (checkpoints && (recomputation.kind != sim::Recompute::full || recomputation.fraction < 1)) return;
    sheet_.add("{}gradient_checkpointing: {}", is_llama_factory_ ? "disable_" : "", checkpoints != is_llama_factory_);
    sheet_.express({"training.recompute"});
  }

  void write_arithmetic() {
    const models::Workload& workload = sheet_.workload;
    sheet_.add("bf16: {}", workload.compute == NumberFormat::bf16);
    if (workload.compute == NumberFormat::fp16) sheet_.add("fp16: true");
    if (workload.compute == NumberFormat::fp32)
      sheet_.add("tf32: {}", workload.block_matmul_format == NumberFormat::tf32);
    if (!is_scaled(workload.block_matmul_format)) sheet_.express({"training.precision.compute"});
    if (!is_axolotl_ && !is_llama_factory_ && !workload.fine_tuning.lora &&
        sheet_.parallel.framework.casting == sim::Casting::autocast) {
      sheet_.add("# Load the model with dtype=torch.{}.", torch_dtype(sheet_.training.master));
      sheet_.express({"training.precision.master"});
    }
    if (workload.fusion == models::Fusion::compiled) {
      sheet_.add("torch_compile: true");
      sheet_.express({"training.kernels"});
    }
    if (is_axolotl_ && workload.loss == models::Loss::chunked) {
      sheet_.add("plugins: [axolotl.integrations.cut_cross_entropy.CutCrossEntropyPlugin]");
      sheet_.express({"training.loss"});
    }
    if (is_axolotl_ &&
        (workload.attention == models::Attention::flash_2 || workload.attention == models::Attention::flash_3)) {
      sheet_.add("attn_implementation: flash_attention_{}", workload.attention == models::Attention::flash_2 ? 2 : 3);
      sheet_.express({"training.attention"});
    }
  }

  void write_optimizer() {
    const sim::Optimizer& optimizer = sheet_.training.optimizer;
    // Axolotl refuses bitsandbytes' optimizer under FSDP2 and tensor parallelism, and torchao's is 8 bits throughout.
    const bool is_narrow = optimizer.embedding_state_size == Bytes(1);
    const bool is_torchao =
        is_narrow ||
        (is_axolotl_ && (sheet_.parallel.has_units() || sheet_.parallel.mesh.size(models::Axis::tensor) > 1));
    const std::map<std::string, std::string> names{{"adamw", "adamw_torch_fused"},
                                                   {"adamw-foreach", "adamw_torch"},
                                                   {"adamw-8bit", is_torchao ? "adamw_torch_8bit" : "adamw_bnb_8bit"}};
    if (const auto name = names.find(optimizer.name); name != names.end()) {
      sheet_.add("{}: {}", is_axolotl_ ? "optimizer" : "optim", name->second);
      sheet_.express({"training.optimizer", "training.optimizer.preset"});
    }
    if (optimizer.name == "adamw-8bit" && is_narrow) sheet_.express({"training.optimizer.embedding_state_size"});
    if (optimizer.name == "adamw-8bit" && is_torchao && !is_narrow)
      sheet_.left_out.emplace_back("training.optimizer.embedding_state_size=4 B");
    sheet_.add("max_grad_norm: {}", sheet_.training.clip_gradients ? 1 : 0);
    sheet_.express({"training.clip_gradients"});
  }

  void write_adapter() {
    const std::optional<models::Lora>& lora = sheet_.workload.fine_tuning.lora;
    if (is_llama_factory_) sheet_.add("finetuning_type: {}", lora ? "lora" : "full");
    if (!lora || !is_axolotl_) return;
    sheet_.add("adapter: {}", lora->base == models::BaseFormat::nf4 ? "qlora" : "lora");
    sheet_.add("lora_r: {}", lora->rank);
    if (lora->base != models::BaseFormat::plain)
      sheet_.add("load_in_{}bit: true", lora->base == models::BaseFormat::nf4 ? 4 : 8);
    if (lora->dropout > 0) sheet_.add("lora_dropout: {}", lora->dropout);
    sheet_.express({"training.lora.rank", "training.lora.base", "training.lora.dropout"});
    if (lora->targets.empty()) sheet_.add("lora_target_modules: all-linear");
    if (lora->targets.size() == 1 && lora->targets.front() == models::every_linear) {
      sheet_.add("lora_target_linear: true");
      sheet_.express({"training.lora.targets"});
    }
  }

  void write_fsdp() {
    const sim::Parallelism& parallel = sheet_.parallel;
    const bool is_first = parallel.framework.name == "fsdp1";
    const bool reshards = parallel.reshard_ranks().has_value();
    Json config{{is_axolotl_ ? "fsdp_version" : "version", is_first ? 1 : 2},
                {"auto_wrap_policy", "TRANSFORMER_BASED_WRAP"},
                {"reshard_after_forward", is_first ? Json(reshards ? "full_shard" : "shard_grad_op") : Json(reshards)}};
    if (is_first) config["backward_prefetch"] = "BACKWARD_PRE";
    if (parallel.reshard_ranks().value_or(parallel.shard_ranks()) == parallel.shard_ranks())
      sheet_.express({"parallel.reshard_after_forward"});
    if (parallel.options.offload == sim::Offload::all) {
      config[is_axolotl_ ? "offload_params" : "cpu_offload"] = true;
      sheet_.express({"parallel.offload"});
    }
    if (!is_axolotl_) sheet_.add("fsdp: true");
    sheet_.add("fsdp_config: {}", compact_text(config));
    if (is_axolotl_ && sheet_.replicas() > 1) {
      sheet_.add("dp_replicate_size: {}", sheet_.replicas());
      sheet_.express({"parallel.shard_group"});
    }
  }

  SettingsSheet& sheet_;
  bool is_axolotl_;
  bool is_llama_factory_;
};

}  // namespace

void write_trainer(SettingsSheet& sheet) { TrainerWriter(sheet).write(); }

}  // namespace steptime::frameworks
