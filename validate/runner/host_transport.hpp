// A Transport for host buffers, over anything that can carry messages.
#pragma once

#include <numeric>

#include "validate/runner/host_processor.hpp"
#include "validate/runner/transport.hpp"

namespace steptime::validate {

class Wire {
 public:
  virtual ~Wire() = default;

  virtual std::string name() const = 0;
  virtual Rank rank() const = 0;
  virtual int ranks() const = 0;
  /// Returns when all transfers are done, and throws RunError at the deadline. Peers are global ranks, and only
  /// messages with the same tag match. Several threads may call this at once, with different tags.
  virtual void carry(int tag, const Exchange& exchange) = 0;
};

class HostTransport : public Transport {
 public:
  HostTransport(std::unique_ptr<Wire> wire, int ranks_on_host) : wire_(std::move(wire)), processor_(ranks_on_host) {
    std::vector<Rank>& everyone = groups_.emplace_back(wire_->ranks());
    std::iota(everyone.begin(), everyone.end(), 0);
  }

  std::string name() const override { return wire_->name(); }
  Rank rank() const override { return wire_->rank(); }
  int ranks() const override { return wire_->ranks(); }
  Processor& processor() override { return processor_; }
  void finish() override { processor_.finish(); }

  GroupId open_group(const std::vector<Rank>& members) override {
    groups_.push_back(members);
    return length(groups_) - 1;
  }

  void exchange(Stream stream, GroupId group, Exchange exchange) override {
    for (std::vector<Transfer>* transfers : {&exchange.sends, &exchange.receives}) {
      for (Transfer& transfer : *transfers) transfer.peer = groups_[group][transfer.peer];
    }
    processor_.enqueue(stream, [this, group, queued = std::move(exchange)] { wire_->carry(group, queued); });
  }

 private:
  std::unique_ptr<Wire> wire_;
  std::vector<std::vector<Rank>> groups_;
  /// The processor is declared last, so that its threads end before the wire is destroyed.
  HostProcessor processor_;
};

}  // namespace steptime::validate
