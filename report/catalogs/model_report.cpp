#include "report/catalogs/model_report.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "core/unit_text.hpp"
#include "report/layout.hpp"

namespace steptime::report {
namespace {

/// Replaces each numeric part of a dotted name with *.
std::string without_numbers(const std::string& name) {
  std::string pattern;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find('.', start), name.size());
    const std::string part = name.substr(start, end - start);
    pattern += (start > 0 ? "." : "") + (part.find_first_not_of("0123456789") == std::string::npos ? "*" : part);
    start = end + 1;
  }
  return pattern;
}

std::string model_text(const models::Model& model, const models::FineTuning& fine_tuning) {
  const models::Graph graph = model.outline(fine_tuning);
  std::vector<std::pair<models::Tensor, Count>> kinds;
  std::map<std::pair<std::string, std::vector<Count>>, std::size_t> known;
  for (const models::Tensor& tensor : graph.registered_tensors()) {
    const auto [entry, is_new] = known.try_emplace(
        {without_numbers(tensor.name) + (tensor.is_frozen ? " frozen" : ""), tensor.shape}, kinds.size());
    if (is_new) kinds.emplace_back(tensor, 0);
    ++kinds[entry->second].second;
  }

  std::vector<Row> rows{{"tensor", "shape", "count", "parameters", ""}};
  for (const auto& [tensor, count] : kinds) {
    rows.push_back({count > 1 ? without_numbers(tensor.name) : tensor.name,
                    fmt::format("{}", fmt::join(tensor.shape, " x ")), grouped_count(count),
                    grouped_count(tensor.elements() * count), tensor.is_frozen ? "frozen" : ""});
  }
  std::string omissions;
  for (const std::string& omission : model.not_modelled) omissions += "Not modelled: " + on_one_line(omission) + '\n';
  return fmt::format("{}: {} parameters in {}{}\n{}{}\n{}\n{}", model.name, grouped_count(graph.parameters()),
                     counted(length(graph.tensors), "tensor"),
                     graph.trainable_parameters() < graph.parameters()
                         ? fmt::format(", of which {} train", grouped_count(graph.trainable_parameters()))
                         : "",
                     model.shape_is_assumed     ? "Assumed shape: "
                     : model.treated_as.empty() ? ""
                                                : "Approximate, treated as " + model.treated_as + ": ",
                     model.shape(), omissions, table(rows, "<<>><"));
}

Json model_json(const models::Model& model, const models::FineTuning& fine_tuning) {
  const models::Graph graph = model.outline(fine_tuning);
  Json tensors = Json::array();
  for (const models::Tensor& tensor : graph.registered_tensors()) {
    tensors.push_back({{"name", tensor.name}, {"shape", tensor.shape}});
    if (tensor.is_frozen) tensors.back()["frozen"] = true;
  }
  return {{"name", model.name},
          {"shape", model.shape()},
          {"shape_is_assumed", model.shape_is_assumed},
          {"parameters", graph.parameters()},
          {"trainable_parameters", graph.trainable_parameters()},
          {"approximate", !model.treated_as.empty()},
          {"not_modelled", model.not_modelled},
          {"tensors", tensors}};
}

}  // namespace

Report model_report(const models::Model& model, const models::FineTuning& fine_tuning) {
  Report report;
  report.show(model_text(model, fine_tuning));
  report.data = model_json(model, fine_tuning);
  return report;
}

}  // namespace steptime::report
