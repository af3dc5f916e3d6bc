#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/plain_text.hpp"
#include "core/unit_text.hpp"
#include "topologies/importers/importers.hpp"

namespace steptime::topologies {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t max_columns = 256;
constexpr const char* digits = "0123456789";

bool is_numbered(const std::string& word, std::string_view prefix) {
  return word.starts_with(prefix) && word.size() > prefix.size() && word.size() <= prefix.size() + 3 &&
         word.find_first_not_of(digits, prefix.size()) == std::string::npos;
}

/// Removes the header's underlining, also where pasting has lost the escape character.
std::string without_styling(std::string line) {
  for (const std::string_view styling : {"\x1b", "[4m", "[0m"}) {
    for (std::size_t at = 0; (at = line.find(styling, at)) != std::string::npos;) line.replace(at, styling.size(), " ");
  }
  return line;
}

class Matrix {
 public:
  explicit Matrix(std::string_view text) {
    int number = 0;
    for (const std::string& line : lines_of(text)) {
      ++number;
      Words words = words_of(without_styling(line));
      // pdsh and `srun --label` put "host:" before each line.
      if (!words.empty() && words.front().ends_with(':')) words.erase(words.begin());
      if (words.size() < 2) continue;
      if (words.front() == "GPU0" && words[1] != "X") {
        read_header(words, number);
      } else if (std::ranges::count(columns_, words.front()) > 0) {
        read_row(words, number);
      }
    }
    if (columns_.empty()) throw InputError("expected the header of `nvidia-smi topo -m`, which begins with GPU0");
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      if (!rows_.contains(columns_[gpu]))
        throw InputError(fmt::format("the row of {} is missing; is the output cut short?", columns_[gpu]));
    }
  }

  int gpus() const { return gpus_; }
  int devices() const { return length(columns_); }

  /// Returns the kind of link between two devices, or an empty string for a NIC whose row was left out.
  std::string cell(int row, int column) const {
    const auto found = rows_.find(columns_[row]);
    return found == rows_.end() ? "" : found->second[column];
  }

  bool share_pcie_switch(int row, int column) const { return cell(row, column) == "PIX" || cell(row, column) == "PXB"; }

 private:
  void read_header(const Words& words, int number) {
    if (!columns_.empty())
      throw InputError(fmt::format("line {}: a second table begins; give one node in each file", number));
    columns_.assign(words.begin(), std::ranges::find_if(
                                       words, [](const std::string& word) { return word == "CPU" || word == "NUMA"; }));
    gpus_ = static_cast<int>(
        std::ranges::count_if(columns_, [](const std::string& word) { return is_numbered(word, "GPU"); }));
    if (columns_.size() > max_columns)
      throw InputError(fmt::format("line {}: more devices than the limit of {}", number, max_columns));
  }

  void read_row(const Words& words, int number) {
    const std::set<std::string> kinds{"X", "SYS", "SOC", "NODE", "PHB", "PXB", "PIX"};
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      const std::string cell = column + 1 < words.size() ? words[column + 1] : "";
      if (kinds.contains(cell) || is_numbered(cell, "NV")) continue;
      throw InputError(fmt::format(R"(line {}: expected a link such as NV12, PIX or SYS between {} and {}; found "{}")",
                                   number, words.front(), columns_[column], cell));
    }
    rows_[words.front()].assign(words.begin() + 1, words.end());
  }

  Words columns_;
  int gpus_ = 0;
  std::map<std::string, Words> rows_;
};

GpuLinks links_of(const Matrix& matrix) {
  GpuLinks links{std::vector(matrix.gpus(), std::vector<int>(matrix.gpus()))};
  for (int row = 0; row < matrix.gpus(); ++row) {
    int on_switch = 1;
    for (int column = 0; column < matrix.gpus(); ++column) {
      const std::string cell = matrix.cell(row, column);
      if (cell.starts_with("NV")) links.between[row][column] = std::stoi(cell.substr(2));
      on_switch += matrix.share_pcie_switch(row, column) ? 1 : 0;
    }
    links.gpus_per_pcie_switch = std::max(links.gpus_per_pcie_switch, on_switch);
  }
  return links;
}

/// The GPUs on a PCIe switch use that switch's NICs, at most one NIC per GPU.
int count_nics_beside_gpus(const Matrix& matrix) {
  std::map<std::vector<int>, int> gpus_beside;
  for (int gpu = 0; gpu < matrix.gpus(); ++gpu) {
    std::vector<int> nics;
    for (int nic = matrix.gpus(); nic < matrix.devices(); ++nic) {
      if (matrix.share_pcie_switch(gpu, nic)) nics.push_back(nic);
    }
    ++gpus_beside[nics];
  }
  int count = 0;
  for (const auto& [nics, gpus] : gpus_beside) count += std::min(length(nics), gpus);
  return count;
}

/// The ports of one card show as PIX to each other.
int count_cards(const Matrix& matrix) {
  int cards = 0;
  for (int nic = matrix.gpus(); nic < matrix.devices(); ++nic) {
    bool is_first_port = true;
    for (int other = matrix.gpus(); other < nic; ++other)
      is_first_port = is_first_port && matrix.cell(nic, other) != "PIX";
    cards += is_first_port ? 1 : 0;
  }
  return cards;
}

}  // namespace

Findings import_nvidia_smi(std::string_view text) {
  const Matrix matrix(text);
  Findings findings;
  findings.cluster["gpus_per_node"] = matrix.gpus();
  find_fabric(links_of(matrix), findings);

  const int ports = matrix.devices() - matrix.gpus();
  if (ports == 0) return findings;
  const int beside_gpus = count_nics_beside_gpus(matrix);
  const int nics = beside_gpus > 0 ? beside_gpus : count_cards(matrix);
  findings.cluster["network"]["nics_per_node"] = nics;
  if (beside_gpus == 0) {
    findings.notes.push_back(
        fmt::format("no NIC shares a PCIe switch with a GPU, so GPUDirect RDMA may be off; {} on {} counted as {}",
                    counted(ports, "port"), counted(nics, "card"), counted(nics, "NIC")));
  } else if (nics < ports) {
    findings.notes.push_back(
        fmt::format("{} are listed, and the GPUs have {} beside them; the other ports are taken to be spare",
                    counted(ports, "port"), counted(nics, "NIC")));
  }
  return findings;
}

}  // namespace steptime::topologies
