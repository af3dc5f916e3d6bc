// Megatron's arguments for a model's shape, as the config of the Transformers family that has the same layers.
// Source: Megatron-Core 0.21.0, training/arguments.py and core/models/gpt.
#include <algorithm>

#include "core/plain_text.hpp"
#include "frameworks/importers.hpp"
#include "frameworks/translation.hpp"
#include "frameworks/writers.hpp"

namespace steptime::frameworks {
namespace {

constexpr Count gpt2_vocabulary = 50'257;

/// Reads `moe_layer_freq` in the forms that put the dense layers first: 1, [0, 1, 1] and "([0]*3+[1]*58)".
Count leading_dense_layers(ForeignKeys& keys) {
  const std::optional<Value> pattern = keys.find("moe_layer_freq");
  if (!pattern || pattern->json() == 1) return 0;
  Count dense = 0;
  bool is_modelled = false;
  if (pattern->is_list()) {
    const Json& list = pattern->json();
    dense = std::find(list.begin(), list.end(), 1) - list.begin();
    is_modelled = std::count(list.begin(), list.end(), 0) == dense;
  } else {
    std::string text = pattern->spelling();
    std::erase_if(text, [](char letter) { return letter == '(' || letter == ')' || letter == ' '; });
    const std::size_t plus = text.find('+');
    if (text.starts_with("[0]") && plus != std::string::npos)
      dense = plus == 3 ? 1 : number_in<Count>(text.substr(4, plus - 4)).value_or(-1);
    const std::string rest = dense > 0 ? text.substr(plus + 1) : text;
    is_modelled = dense >= 0 && rest.starts_with("[1]*") && number_in<Count>(rest.substr(4));
  }
  if (!is_modelled)
    keys.mark_not_modelled(*pattern, "is modelled only with the dense layers first; all are taken to have experts");
  return is_modelled ? dense : 0;
}

class ShapeReader {
 public:
  ShapeReader(ForeignKeys& keys, const Value& config) : keys_(keys), config_(config) {}

  Json read(Count layers) {
    const Count hidden = keys_.count("hidden_size", 1, 1);
    const Count heads = keys_.count("num_attention_heads", 1, 1);
    // With SwiGLU the default width keeps the parameters of a plain layer that is four times as wide as the model.
    width_ = keys_.count("ffn_hidden_size", is_gated_ ? hidden * 8 / 3 / 64 * 64 : 4 * hidden, 1);
    const Count groups = keys_.count("num_query_groups", 1, 1);
    model_ = {{"model_type", "llama"},
              {"num_hidden_layers", layers},
              {"hidden_size", hidden},
              {"num_attention_heads", heads},
              {"num_key_value_heads", keys_.is_on("group_query_attention") ? groups : heads},
              {"head_dim", keys_.count("kv_channels", hidden / heads, 1)},
              {"intermediate_size", width_},
              {"vocab_size", vocabulary()},
              {"tie_word_embeddings", !keys_.is_on("untie_embeddings_and_output_weights")},
              {"attention_dropout", rate("attention_dropout")}};
    if (keys_.is_any_on({"num_experts", "multi_latent_attention"})) {
      read_experts(layers);
    } else if (is_gated_) {
      read_gated();
    } else {
      read_plain(hidden, heads);
    }
    const std::string family = model_["model_type"];
    if (rate("hidden_dropout") > 0 && family != "gpt2" && family != "gpt_neox") omit("hidden dropout");
    if (has_learned_positions_ && family != "gpt2") omit("a table of positions, in whose place it rotates");
    keys_.mark_harmless({"normalization", "position_embedding_type", "max_position_embeddings", "squared_relu",
                         "openai_gelu", "moe_router_topk"});
    return model_;
  }

 private:
  void omit(std::string_view what) {
    keys_.mark_not_modelled(
        config_, fmt::format("its model is taken as a {}, without {}", model_["model_type"].get<std::string>(), what));
  }

  double rate(std::string_view key) { return keys_.find(key) ? keys_.find(key)->number(0, 1) : 0.1; }

  Count vocabulary() {
    if (const std::optional<Value> size = keys_.find_any({"padded_vocab_size", "vocab_size"}))
      return size->count(1, 1 << 30);
    if (keys_.word("tokenizer_type") != "GPT2BPETokenizer")
      keys_.mark_not_modelled(config_,
                              "the tokenizer decides the vocabulary, which is taken as GPT-2's; add --vocab-size");
    return gpt2_vocabulary;
  }

  void read_gated() {
    if (norms_queries_) {
      model_.update({{"model_type", "qwen3"}, {"attention_bias", has_bias_}});
    } else if (has_qkv_bias_ && !has_bias_) {
      model_["model_type"] = "qwen2";
    } else if (const std::optional<Value> window = has_bias_ ? std::nullopt : keys_.find("window_size")) {
      // The window is a pair, of the tokens that a token sees before it and after it.
      std::string pair = window->spelling();
      std::erase(pair, '(');
      const Count before = number_in<Count>(pair.substr(0, pair.find(','))).value_or(0);
      if (before < 1 || before > (1 << 30)) window->fail_expecting("two counts, such as 4095,0");
      model_.update({{"model_type", "mistral"}, {"sliding_window", before + 1}});
    } else {
      model_.update({{"attention_bias", has_bias_}, {"mlp_bias", has_bias_}});
    }
  }

  void read_plain(Count hidden, Count heads) {
    if (model_["num_key_value_heads"] != heads || model_["head_dim"] != hidden / heads ||
        (!has_bias_ && !has_learned_positions_)) {
      model_.update({{"model_type", "nemotron"}, {"attention_bias", has_bias_}, {"mlp_bias", has_bias_}});
      if (!keys_.is_on("squared_relu")) model_["hidden_act"] = "gelu";
    } else {
      for (const char* key : {"num_key_value_heads", "head_dim"}) model_.erase(key);
      if (has_learned_positions_) {
        for (const char* key : {"intermediate_size", "attention_dropout"}) model_.erase(key);
        model_.update({{"model_type", "gpt2"},
                       {"n_inner", width_},
                       {"n_positions", keys_.count("max_position_embeddings", keys_.count("seq_length", 1024))},
                       {"attn_pdrop", rate("attention_dropout")},
                       {"embd_pdrop", rate("hidden_dropout")},
                       {"resid_pdrop", rate("hidden_dropout")}});
      } else {
        model_.update(
            {{"model_type", "gpt_neox"}, {"use_parallel_residual", false}, {"hidden_dropout", rate("hidden_dropout")}});
      }
    }
    if (norms_queries_) omit("the norms of queries and keys");
  }

  void read_experts(Count layers) {
    const Count experts = keys_.count("num_experts", 0);
    const Count width = keys_.count("moe_ffn_hidden_size", width_, 1);
    const Count shared = keys_.count("moe_shared_expert_intermediate_size", 0);
    const Count dense = experts > 0 ? leading_dense_layers(keys_) : layers;
    const Count groups = keys_.count("moe_router_num_groups", 1, 1);
    const Count groups_per_token = keys_.count("moe_router_group_topk", groups, 1);
    const bool is_latent = keys_.is_on("multi_latent_attention");
    model_.update({{"num_experts_per_tok", keys_.count("moe_router_topk", 2, 1)}, {"moe_intermediate_size", width}});
    if (keys_.is_on("moe_shared_expert_gate") && shared > 0 && dense == 0 && !is_latent) {
      model_.erase("intermediate_size");
      model_.update({{"model_type", "qwen2_moe"},
                     {"num_experts", experts},
                     {"shared_expert_intermediate_size", shared},
                     {"qkv_bias", has_qkv_bias_}});
    } else if (is_latent || shared + dense > 0 || groups > 1) {
      model_.update({{"model_type", is_latent ? "deepseek_v3" : "glm4_moe"},
                     {"n_routed_experts", std::max<Count>(2, experts)},
                     {"n_shared_experts", divide_up(shared, width)},
                     {"first_k_dense_replace", dense},
                     {"n_group", groups},
                     {"topk_group", groups_per_token}});
      if (is_latent) read_latent_attention();
      if (!is_latent) model_.update({{"use_qk_norm", norms_queries_}, {"attention_bias", has_qkv_bias_}});
      if (shared % width != 0) omit("the shared expert's exact width");
    } else {
      model_.update({{"model_type", norms_queries_ ? "qwen3_moe" : "mixtral"},
                     {"num_local_experts", experts},
                     {"intermediate_size", width}});
      model_.erase(norms_queries_ ? "intermediate_size" : "moe_intermediate_size");
    }
    if (!is_gated_) omit("a way to leave out its experts' gates");
  }

  void read_latent_attention() {
    for (const char* key : {"num_key_value_heads", "head_dim"}) model_.erase(key);
    model_.update({{"q_lora_rank", keys_.find("q_lora_rank") ? Json(keys_.count("q_lora_rank", 0)) : Json()},
                   {"kv_lora_rank", keys_.count("kv_lora_rank", 32)},
                   {"qk_nope_head_dim", keys_.count("qk_head_dim", 128)},
                   {"qk_rope_head_dim", keys_.count("qk_pos_emb_head_dim", 64)},
                   {"v_head_dim", keys_.count("v_head_dim", 128)},
                   {"num_nextn_predict_layers", 0}});
  }

  ForeignKeys& keys_;
  const Value& config_;
  bool is_gated_ = keys_.is_any_on({"swiglu", "quick_geglu"});
  bool has_bias_ = !keys_.is_on("disable_bias_linear") && !keys_.is_off("add_bias_linear");
  bool has_qkv_bias_ = keys_.is_on("add_qkv_bias") || has_bias_;
  bool norms_queries_ = keys_.is_on("qk_layernorm");
  bool has_learned_positions_ = !keys_.is_any_on({"use_rotary_position_embeddings", "no_position_embedding"}) &&
                                keys_.word("position_embedding_type", "learned_absolute") == "learned_absolute";
  Count width_ = 0;
  Json model_;
};

void write_megatron_feed_forward(const models::Transformer& model, Json& keys) {
  const auto* mlp = model.find<models::DenseMlp>();
  const models::Experts* experts = model.experts();
  if (mlp != nullptr || experts != nullptr) keys["ffn_hidden_size"] = mlp != nullptr ? mlp->width : experts->width;
  keys["swiglu"] = model.has("gate") || model.has("gate_up") || experts != nullptr;
  keys["disable_bias_linear"] = mlp == nullptr || !mlp->bias;
  if (experts == nullptr) return;
  keys.update({{"num_experts", experts->routing.experts},
               {"moe_router_topk", experts->routing.per_token},
               {"moe_ffn_hidden_size", experts->width}});
  if (experts->routing.per_token == 1) keys["moe_router_pre_softmax"] = true;
  if (experts->shared_width > 0) keys["moe_shared_expert_intermediate_size"] = experts->shared_width;
  keys["moe_shared_expert_gate"] = model.has("shared_weight");
  if (experts->routing.groups > 1)
    keys.update({{"moe_router_num_groups", experts->routing.groups},
                 {"moe_router_group_topk", experts->routing.groups_per_token}});
  const Count dense = std::ranges::count_if(
      model.layers, [](const models::Layer& layer) { return layer.find<models::DenseMlp>() != nullptr; });
  if (dense > 0) keys["moe_layer_freq"] = fmt::format("([0]*{}+[1]*{})", dense, length(model.layers) - dense);
}

}  // namespace

Count translate_megatron_model(ForeignKeys& keys, const Value& config, Translation& translation) {
  const std::string program = keys.word(program_key);
  for (const char* kind : {"bert", "t5", "vision", "vlm", "retro"}) {
    if (program.find(kind) != std::string::npos)
      config.fail(fmt::format("runs {}, and only GPT models are read", excerpt(program)));
  }
  const Count layers = keys.count("num_layers", keys.count("encoder_num_layers", 0));
  if (layers == 0 || !keys.find("hidden_size") || !keys.find("num_attention_heads")) return layers;
  const Json model = ShapeReader(keys, config).read(layers);
  if (keys.is_any_on({"hybrid_override_pattern", "hybrid_layer_pattern", "is_hybrid_model", "linear_attention_freq"})) {
    translation.notes.push_back(config.message("its hybrid model is not read from the arguments"));
  } else {
    translation.set("model", model);
  }
  return layers;
}

void write_megatron_model(SettingsSheet& sheet) {
  const models::Transformer* model = sheet.scenario.model.transformer();
  if (model == nullptr) throw InputError("model: Megatron's arguments describe only transformers");
  const models::AttentionShape attention = model->attention();
  const bool has_positions = model->has("position_embedding");
  Json& keys = sheet.keys = {{"num_layers", model->layers.size()},
                             {"hidden_size", model->hidden_size},
                             {"num_attention_heads", attention.heads}};
  if (const auto* latent = model->find<models::LatentAttention>()) {
    keys.update({{"multi_latent_attention", true},
                 {"qk_layernorm", true},
                 {"kv_lora_rank", latent->key_value_rank},
                 {"qk_head_dim", attention.head_size - latent->rotary_size},
                 {"qk_pos_emb_head_dim", latent->rotary_size},
                 {"v_head_dim", attention.value_size()}});
    if (latent->query_rank > 0) keys["q_lora_rank"] = latent->query_rank;
  } else {
    keys.update({{"kv_channels", attention.head_size}, {"qk_layernorm", model->has("query_norm")}});
    if (attention.key_value_heads < attention.heads)
      keys.update({{"group_query_attention", true}, {"num_query_groups", attention.key_value_heads}});
  }
  if (attention.window > 0) keys["window_size"] = fmt::format("{},0", attention.window - 1);
  const auto* plain = model->find<models::SelfAttention>();
  keys["add_qkv_bias"] = plain != nullptr && plain->query_key_value_bias;
  write_megatron_feed_forward(*model, keys);
  const bool is_rms = model->norm == models::Norm::rms || model->norm == models::Norm::rms_in_fp32;
  keys.update(
      {{"normalization", is_rms ? "RMSNorm" : "LayerNorm"},
       {"position_embedding_type", has_positions ? "learned_absolute" : "rope"},
       {"max_position_embeddings", std::max(has_positions ? model->positions : 0, sheet.workload.sequence_length)},
       {"untie_embeddings_and_output_weights", !model->tied_embeddings},
       {"attention_dropout", attention.dropout ? 0.1 : 0.0},
       {"hidden_dropout", model->residual_dropout ? 0.1 : 0.0},
       {"vocab_size", model->vocabulary}});
}

}  // namespace steptime::frameworks
