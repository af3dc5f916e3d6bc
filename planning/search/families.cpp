#include "planning/search/families.hpp"

#include <algorithm>
#include <numeric>

#include "sim/scenario/keys.hpp"

namespace steptime::planning {
namespace {

std::vector<Count> tensor_degrees(const SearchTerms& terms) {
  const topologies::Cluster& cluster = terms.plain.platform.cluster;
  const auto* transformer = terms.plain.model.transformer();
  if (transformer == nullptr || terms.plain.training.workload.fine_tuning.freezes_any()) return {1};
  const Count domain = Count{cluster.nodes.front().gpus} * cluster.fabric.nodes_per_domain;
  return divisors_of(
      std::gcd(std::gcd(domain, transformer->attention().heads), transformer->attention().key_value_heads));
}

std::vector<Count> context_degrees(const SearchTerms& terms) {
  const models::Workload& workload = terms.plain.training.workload;
  const models::Model& model = terms.plain.model;
  if (!model.reads_sequences() || workload.attention == models::Attention::eager ||
      model.transformer()->find<models::LinearAttention>() != nullptr)
    return {1};
  const int ranks = terms.plain.platform.cluster.ranks();
  const Count min_tokens = ranks > terms.global_batch ? 512 : 2048;
  std::vector<Count> degrees = divisors_of(ranks);
  // Ring attention gives each rank two pieces of a sequence.
  std::erase_if(degrees, [&](Count degree) {
    return degree > 1 &&
           (workload.sequence_length % (2 * degree) != 0 || workload.sequence_length < degree * min_tokens);
  });
  return degrees;
}

void add_expert_families(const SearchTerms& terms, Family family, std::vector<Family>& families) {
  const models::Experts* experts = terms.plain.model.experts();
  if (experts == nullptr) return families.push_back(family);
  const int ranks = terms.plain.platform.cluster.ranks();
  const Count most = terms.plain.training.workload.fine_tuning.lora ? 1 : std::gcd(experts->routing.experts, ranks);
  for (const Count expert : terms.choices(sim::parallel_keys().expert, divisors_of(most))) {
    // Splitting an expert pays only where there are too few to deal out.
    std::vector<Count> splits{expert == 1 ? family.tensor : 1};
    if (expert > 1 && family.tensor > 1 && expert * family.tensor > experts->routing.experts)
      splits.push_back(family.tensor);
    for (const Count split : terms.choices(sim::parallel_keys().expert_tensor, splits)) {
      family.expert = expert;
      family.expert_tensor = split;
      if (ranks % (expert * split) == 0) families.push_back(family);
    }
  }
}

}  // namespace

std::vector<Count> divisors_of(Count whole) {
  std::vector<Count> divisors;
  for (Count low = 1; low * low <= whole; ++low) {
    if (whole % low != 0) continue;
    divisors.push_back(low);
    if (low * low != whole) divisors.push_back(whole / low);
  }
  std::ranges::sort(divisors);
  return divisors;
}

std::vector<Family> list_families(const SearchTerms& terms) {
  std::vector<Family> families;
  for (int framework = 0; framework < length(terms.frameworks); ++framework) {
    for (const Count tensor : terms.choices(sim::parallel_keys().tensor, tensor_degrees(terms))) {
      for (const Count context : terms.choices(sim::parallel_keys().context, context_degrees(terms))) {
        if (terms.plain.platform.cluster.ranks() % (tensor * context) == 0)
          add_expert_families(
              terms, {.framework = framework, .tensor = tensor, .context = context, .expert_tensor = tensor}, families);
      }
    }
  }
  return families;
}

}  // namespace steptime::planning
