// Ways in which one rank's code can depart from the others', as edits to its Program.
#pragma once

#include "sim/engine/program.hpp"

namespace steptime::sim {

struct CallFault {
  enum class Kind {
    skip,    ///< The rank leaves the collective out.
    swap,    ///< The rank issues the collective and its group's next one in each other's place.
    resize,  ///< The rank gives the collective `size`.
    leave    ///< The rank has run out of batches, and issues nothing at all.
  };

  Kind kind = Kind::skip;
  /// The collective's index among all that the rank would issue in a step, from zero.
  int index = 0;
  Bytes size;
  /// The place in the scenario that messages name.
  std::string origin;
};

/// Throws InputError if a fault names a collective that the Program lacks.
void apply_call_faults(const std::vector<CallFault>& call_faults, Program& program);

}  // namespace steptime::sim
