// Ways in which one rank's code can depart from the others', as edits to its Program.
#pragma once

#include "sim/engine/program.hpp"

namespace steptime::sim {

struct CallFault {
  enum class Kind {
    skip,    ///< It leaves the collective out.
    swap,    ///< It issues the collective and its group's next one in each other's place.
    resize,  ///< It gives the collective `size`.
    leave    ///< It has run out of batches, and issues nothing at all.
  };

  Kind kind = Kind::skip;
  /// Among all the collectives that the rank would issue in a step, from zero.
  int index = 0;
  Bytes size;
  /// The place in the scenario that messages name.
  std::string origin;
};

/// Throws InputError if one names a collective that the Program lacks.
void apply_call_faults(const std::vector<CallFault>& call_faults, Program& program);

}  // namespace steptime::sim
