# DPO with QLoRA, for: trl dpo --config trl.yaml
model_name_or_path: Qwen/Qwen3-8B
dataset_name: trl-lib/ultrafeedback_binarized
dtype: bfloat16
use_peft: true
load_in_4bit: true
use_bnb_nested_quant: true
lora_r: 16
lora_target_modules: all-linear
beta: 0.1
max_length: 2048
per_device_train_batch_size: 1
gradient_accumulation_steps: 16
num_train_epochs: 2
