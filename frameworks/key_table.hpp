// The keys of a tool that each stand for one key of a scenario. One table serves both import and export.
//
// A tool's preset has its tables under `tables`. Each row is named by the scenario's path, and holds the tool's key or
// an object with these members:
//
//   key       The tool's key, or a list of its spellings, of which export writes the first.
//   min       Smaller counts mean that the feature is off, and are neither read nor written. The default is 1.
//   values    Pairs of the tool's value and the scenario's. Export takes the first pair that matches.
//   also      More such pairs, after those that the row inherits.
//   switch    Two such pairs: one for any value that turns the key on, and one for the rest. `true` is a plain flag.
//   number    True if the value may have a fraction.
//   default   The scenario's value where the key is absent.
//
// A switch with null for its off value is written only when it is on.
// A preset that is `like` another inherits its rows. It may replace a row's members, or drop the row with null.
#pragma once

#include "frameworks/translation.hpp"

namespace steptime::frameworks {

class KeyTable {
 public:
  explicit KeyTable(std::string_view tool, const char* table = "main");

  /// Reports a value that is not among a row's `values` as not modelled.
  void read(ForeignKeys& keys, Translation& translation) const;
  /// Adds to `keys` the tool's settings for `leaves`, which are a scenario's values by their dotted paths.
  void write(const Json& leaves, Json& keys) const;

 private:
  Json rows_ = Json::object();
};

}  // namespace steptime::frameworks
