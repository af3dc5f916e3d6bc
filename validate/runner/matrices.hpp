// The operands and result of one matmul, on a processor.
#pragma once

#include "validate/runner/transport.hpp"

namespace steptime::validate {

class Matrices {
 public:
  /// Queues the filling of the operands on the compute stream.
  Matrices(Transport& transport, const models::MatmulShape& shape, NumberFormat format);

  void multiply() const;
  /// Finishes all work, and compares a sample of the result with sums worked out on the host. Throws RunError.
  void verify() const;

 private:
  double result_at(Count index) const;

  Transport& transport_;
  Buffer left_, right_, result_;
  MatmulCall matmul_;
};

}  // namespace steptime::validate
