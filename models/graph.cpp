#include "models/graph.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

namespace steptime::models {

Count Tensor::elements() const { return std::accumulate(shape.begin(), shape.end(), Count{1}, checked_product); }

Count Graph::parameters() const {
  Count total = 0;
  for (const Tensor& tensor : tensors) total = checked_sum(total, tensor.elements());
  return total;
}

Count Graph::trainable_parameters() const {
  Count total = 0;
  for (const Tensor& tensor : tensors) total += tensor.is_frozen ? 0 : tensor.elements();
  return total;
}

std::vector<Tensor> Graph::registered_tensors() const {
  std::vector<Tensor> sorted = tensors;
  std::ranges::stable_sort(sorted, {}, &Tensor::registration);
  return sorted;
}

}  // namespace steptime::models
