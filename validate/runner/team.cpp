#include "validate/runner/team.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "sim/engine/program.hpp"

namespace steptime::validate {
namespace {

/// Runs Bruck's all-gather, in log2 N exchanges. It is not a Schedule, since it must work before there is a scenario.
std::vector<std::string> gather_bytes(Transport& transport, const std::string& own) {
  const int ranks = transport.ranks();
  const Rank rank = transport.rank();
  const std::size_t block = own.size() / sizeof(float) + 1;
  std::vector<float> on_host(block * ranks);
  std::memcpy(on_host.data(), own.data(), own.size());

  Processor& processor = transport.processor();
  transport.finish();
  const Buffer buffer = processor.allocate(std::ssize(on_host));
  const Floats blocks = buffer.floats();
  processor.copy(sim::compute_stream, on_host, blocks);
  for (int held = 1; held < ranks; held *= 2) {
    const std::size_t size = block * std::min(held, ranks - held);
    transport.exchange(sim::compute_stream, all_ranks,
                       {{{(rank - held + ranks) % ranks, blocks.first(size)}},
                        {{(rank + held) % ranks, blocks.subspan(block * held, size)}}});
  }
  // Finish first, since a copy to the host blocks with no deadline.
  transport.finish();
  processor.copy(sim::compute_stream, blocks, on_host);
  transport.finish();

  std::vector<std::string> all(ranks, own);
  for (int place = 0; place < ranks; ++place)
    std::memcpy(all[(rank + place) % ranks].data(), &on_host[block * place], own.size());
  return all;
}

}  // namespace

std::vector<std::vector<double>> gather_numbers(Transport& transport, const std::vector<double>& own) {
  std::string bytes(own.size() * sizeof(double), '\0');
  std::memcpy(bytes.data(), own.data(), bytes.size());
  std::vector<std::vector<double>> all;
  for (const std::string& other : gather_bytes(transport, bytes))
    std::memcpy(all.emplace_back(own.size()).data(), other.data(), other.size());
  return all;
}

std::vector<std::string> gather_texts(Transport& transport, const std::string& own) {
  const std::vector<std::vector<double>> sizes = gather_numbers(transport, {real(std::ssize(own))});
  std::string padded = own;
  padded.resize(round_to_count(std::ranges::max(sizes).front()));
  std::vector<std::string> all = gather_bytes(transport, padded);
  for (std::size_t rank = 0; rank < all.size(); ++rank) all[rank].resize(round_to_count(sizes[rank].front()));
  return all;
}

double max_over_ranks(Transport& transport, double own) {
  return std::ranges::max(gather_numbers(transport, {own})).front();
}

void demand_right_data(Transport& transport, const std::string& subject) {
  transport.finish();
  const auto counts = gather_numbers(transport, {real(transport.processor().wrong_elements())});
  const auto worst = std::ranges::max_element(counts);
  if (worst->front() == 0) return;
  throw RunError(fmt::format("{} gave wrong data: {:.0f} wrong on rank {}. Its time is not recorded", subject,
                             worst->front(), worst - counts.begin()));
}

}  // namespace steptime::validate
