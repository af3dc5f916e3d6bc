// Residual networks for images (He et al. 2015, arXiv 1512.03385), as torchvision and Transformers build them.
//
// A convolution is a matmul with a row per output pixel and an inner size of input channels times kernel area.
#pragma once

#include <string>
#include <vector>

#include "models/graph.hpp"
#include "models/workload.hpp"

namespace steptime::models {

/// Name patterns, with {base}, {stage}, {layer} and {index}, the position inside the layer.
struct ResNetNames {
  struct Pair {
    std::string convolution;
    std::string norm;
    bool registered_first = false;
  };

  std::string base;
  Pair stem;
  Pair main_path;
  Pair shortcut;
  /// The classifier's name. It is empty for a model without a head.
  std::string classifier;
  /// What {stage} and {index} count from.
  Count first_number = 0;
};

struct ResNet {
  struct Stage {
    Count layers = 1;
    Count channels = 1;
  };

  std::vector<Stage> stages;
  Count input_channels = 3;
  Count stem_channels = 64;
  Count labels = 1000;
  Count image_size = 224;
  bool bottleneck = true;
  bool downsample_in_first_stage = false;
  /// The stride is on a bottleneck's first convolution, not its second.
  bool downsample_in_bottleneck = false;
  ResNetNames names;
};

Graph build_graph(const ResNet& resnet, const Workload& workload, const Mesh& mesh);
std::string describe(const ResNet& resnet);

}  // namespace steptime::models
