// What Transformers' Trainer does with its arguments, for every tool that is built on it.
// Source: Transformers 5.27.1, training_args.py and trainer.py; PEFT 0.22.0.
#pragma once

#include "frameworks/importers.hpp"
#include "frameworks/key_table.hpp"
#include "frameworks/writers.hpp"

namespace steptime::frameworks {

/// Reads the tool's tables, and the keys for compilation, DDP and DeepSpeed. Returns whether DeepSpeed runs.
bool translate_trainer(std::string_view tool, ForeignKeys& keys, Translation& translation);
/// Reads `fsdp` and `fsdp_config`. `version` is FSDP's, unless its config states one.
void translate_trainer_fsdp(ForeignKeys& keys, Count version, bool runs_deepspeed, Translation& translation);
/// For a tool that takes TrainingArguments as they are, this does both of the above, and reads the model's name and the
/// number formats, whose default is fp32.
void translate_training_arguments(std::string_view tool, ForeignKeys& keys, const Value& config,
                                  Translation& translation);
/// Reads `use_liger_kernel`, which also replaces the loss unless the tool computes its own.
void translate_liger(ForeignKeys& keys, bool replaces_loss, Translation& translation);
/// Reads PEFT's `target_modules`. Without them, PEFT adapts the queries and values of most families.
void translate_peft_targets(const std::optional<Value>& modules, Translation& translation);
/// Sets the modules that get adapters. As PEFT does, it passes over names that the model lacks, if it has some other.
void set_peft_targets(std::vector<std::string> names, Translation& translation);
/// Notes what a config leaves unsaid of its samples' lengths. Call it once `training.packing` is set.
void note_lengths(const Value& config, Translation& translation);

/// Writes the tool's `main` table, the number formats, compilation, and DDP's, FSDP's or DeepSpeed's settings.
void write_trainer(std::string_view tool, SettingsSheet& sheet);
void write_liger(SettingsSheet& sheet, bool replaces_loss);
/// Writes bitsandbytes' flag for a base in 4 or 8 bits.
void write_quantized_base(const models::Lora& lora, Json& keys);
/// Returns PEFT's `target_modules` for the scenario's adapters.
Json peft_targets(const SettingsSheet& sheet);

}  // namespace steptime::frameworks
