#include "topologies/importers/survey.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "topologies/cluster_reader.hpp"
#include "topologies/importers/importers.hpp"

namespace steptime::topologies {
namespace {

Findings import_file(const NamedText& file) {
  std::string lower = file.text;
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const auto has = [&](std::string_view part) { return lower.find(part) != std::string::npos; };
  return at_place(file.name, [&] {
    if (trimmed(lower).starts_with('<') || has("<system")) return import_nccl_xml(file.text);
    if (has("switchname") || has("blockname")) return import_slurm(file.text);
    if (has("gpu0")) return import_nvidia_smi(file.text);
    throw InputError(fmt::format(
        "{}expected a scenario, the output of `nvidia-smi topo -m`, an NCCL topology XML or Slurm's topology.conf",
        trimmed(lower).empty() ? "is empty; " : ""));
  });
}

/// Expands a bare name, at a path inside the cluster, into the object that it stands for.
Json written_out(std::string_view path, const Json& value) {
  const KeyBase* key = cluster_keys().find(path);
  return key != nullptr && key->group() != nullptr ? key->group()->in_full(value) : value;
}

/// Adds to `kept` the keys of `other` that it lacks. Calls `disagree` for each value on which the two differ.
template <class Disagree>
void merge_below(Json& kept, const Json& other, const std::string& path, const Disagree& disagree) {
  for (const auto& entry : other.items()) {
    const std::string& key = entry.key();
    const std::string inner = path.empty() ? key : fmt::format("{}.{}", path, key);
    if (!kept.contains(key)) {
      kept[key] = entry.value();
    } else if (kept[key] != entry.value()) {
      Json own = written_out(inner, kept[key]);
      const Json theirs = written_out(inner, entry.value());
      const bool are_parts =
          own.is_object() && theirs.is_object() && (kept[key].is_object() || entry.value().is_object());
      if (are_parts && (!own.contains("kind") || own["kind"] == theirs.value("kind", own["kind"]))) {
        merge_below(own, theirs, inner, disagree);
        kept[key] = own;
      } else {
        disagree(inner, kept[key], entry.value());
      }
    }
  }
}

std::string in_brief(const Json& json) { return json.is_array() ? "a list" : compact_text(json); }

std::vector<std::string> open_questions(const Json& cluster) {
  struct Question {
    const char* pointer;
    const char* what;
    const char* example;
  };
  std::vector<std::string> questions;
  const auto ask = [&](const Question& question) {
    if (cluster.contains(Json::json_pointer(question.pointer))) return;
    std::string path = fmt::format("cluster{}", question.pointer);
    std::ranges::replace(path, '/', '.');
    questions.push_back(fmt::format("{}: --set '{}={}'", question.what, path, question.example));
  };
  if (!cluster.contains("preset")) {
    for (const Question& question :
         {Question{"/gpu", "which GPU it is (see `steptime list gpus`)", "NAME"},
          {"/gpus_per_node", "how many GPUs a node has", "COUNT"},
          {"/fabric", "what joins a node's GPUs (by default, the GPU's usual fabric)", "KIND"},
          {"/network/transport", "what kind of network it is (see `steptime list transports`)", "NAME"},
          {"/network/nics_per_node", "how many NICs a node has", "COUNT"},
          {"/network/bandwidth", "how fast each NIC is", "NUMBER Gbit/s"}}) {
      ask(question);
    }
  }
  ask({"/nodes", "how many nodes there are", "COUNT"});
  if (cluster.value("nodes", Json(1)) != 1)
    ask({"/network/oversubscription", "whether the uplinks are oversubscribed (by default, not)", "RATIO"});
  return questions;
}

bool has_fabric_kind(const Json& cluster) {
  return cluster.is_object() && written_out("fabric", cluster.value("fabric", Json::object())).contains("kind");
}

}  // namespace

Survey survey_files(const std::vector<NamedText>& files) {
  Json scenario{{"cluster", Json::object()}};
  Json imported = Json::object();
  std::vector<std::string> notes;
  std::string names;
  const auto merge = [&](Json& kept, const Json& cluster, const std::string& name) {
    merge_below(kept, cluster, "", [&](const std::string& path, const Json& first, const Json& second) {
      notes.push_back(
          fmt::format("{}: {} is {}, but another file's {} is kept", name, path, in_brief(second), in_brief(first)));
    });
  };
  for (const NamedText& file : files) {
    names += (names.empty() ? "" : " + ") + file.name;
    if (file.looks_like_json()) {
      const Value document = Value::from_text(file);
      Value cluster = document.member("cluster").value_or(document);
      if (cluster.is_text() && cluster.text().ends_with(".json")) cluster = Value::from_file(cluster.file_path());
      if (!cluster.is_text()) cluster.members();
      if (const auto seed = document.member("seed"); seed && !scenario.contains("seed"))
        scenario["seed"] = seed->json();
      merge(scenario["cluster"], cluster_keys().in_full(cluster.json()), file.name);
    } else {
      const Findings findings = import_file(file);
      for (const std::string& note : findings.notes) notes.push_back(fmt::format("{}: {}", file.name, note));
      merge(imported, findings.cluster, file.name);
    }
  }
  Json& cluster = scenario["cluster"];
  if (cluster.contains("preset") && imported.contains("gpus_per_node")) {
    notes.push_back(fmt::format(
        "what the files show overrides the preset {}, which supplies the rest; check that they are one machine",
        in_brief(cluster["preset"])));
  }
  const bool is_open = !has_fabric_kind(cluster) && has_fabric_kind(imported) && imported["fabric"]["kind"] == "pcie";
  merge(cluster, imported, "the imported files");
  return {.scenario = Value(scenario, {names}),
          .notes = notes,
          .has_scenario = std::ranges::any_of(files, &NamedText::looks_like_json),
          .peer_access_is_open = is_open};
}

SurveyedCluster complete_survey(const Survey& survey, const Settings& settings) {
  Section(settings).allow_only({"cluster", "seed"});
  Json known = cluster_keys().in_full(settings.json().value("cluster", Json::object()));
  Json stand_ins = Json::object();
  if (!known.contains("preset") && !known.contains("gpu")) stand_ins["gpu"] = "h100-sxm";
  const bool lacks_rate = !known.contains("preset") && !known.contains(Json::json_pointer("/network/bandwidth"));
  if (lacks_rate && (known.contains("network") || known.contains("hosts") || known.value("nodes", Json(1)) != 1)) {
    stand_ins["network"]["bandwidth"] = "100 Gbit/s";
  }
  Section scenario(settings);
  scenario.inherit(Value(Json{{"cluster", stand_ins}}, {"a stand-in", {}, true}));
  SurveyedCluster result{.cluster = read_cluster(scenario, read_seed(scenario)), .has_stand_ins = !stand_ins.empty()};
  if (!result.cluster.hosts.empty()) known["nodes"] = result.cluster.nodes.size();

  const bool is_whole = survey.has_scenario && !result.has_stand_ins;
  if (!result.has_stand_ins) result.warnings = texts_of(scenario.warnings());
  if (!is_whole) result.open_questions = open_questions(known);
  Json description = is_whole ? scenario.resolved()["cluster"] : known;

  const std::optional<Value> kind =
      Section(settings).section("cluster", "preset").section("fabric", "kind").peek("kind");
  if (survey.peer_access_is_open && !(kind && kind->origin().name == assignment_origin)) {
    if (result.cluster.gpu().default_fabric == "pcie-no-p2p") {
      description["fabric"]["kind"] = "pcie-no-p2p";
    } else {
      result.open_questions.emplace_back(
          "whether peer-to-peer access works; if not, as on GeForce cards: --set cluster.fabric.kind=pcie-no-p2p");
    }
  }
  result.description = std::make_shared<Json>(description);
  return result;
}

}  // namespace steptime::topologies
