#pragma once

#include "core/spelling.hpp"

namespace steptime::inline core {

/// What a group of ranks does with a buffer.
enum class Operation {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  all_to_all,
  ring_shift,  ///< Every member sends to the next and receives from the one before, as in nccl-tests' sendrecv.
  send         ///< The first of a pair sends, and the second receives.
};

/// The operations that a user can ask to have timed, as nccl-tests spells them.
inline constexpr auto operations = vocabulary<Operation>("operation", "all_reduce", "all_gather", "reduce_scatter",
                                                         "broadcast", "all_to_all", "send_recv");

/// Reports call both kinds of point-to-point transfer "send_recv", as profilers do.
constexpr std::string_view operation_name(Operation operation) {
  return operations.name(operation == Operation::send ? Operation::ring_shift : operation);
}

}  // namespace steptime::inline core
