// Reads a `vision_config` through the file of its vision-language model's family.
//
// Such a family has the builder "vision-language". Its `settings` and `modules` are the tower's, and its
// `language_model` names the family of the `text_config`.
#pragma once

#include "models/families/family_config.hpp"
#include "models/vision_tower.hpp"

namespace steptime::models {

VisionTower read_vision_tower(FamilyConfig& source, Count language_width);

}  // namespace steptime::models
