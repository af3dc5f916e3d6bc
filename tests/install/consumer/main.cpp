#include <iostream>

#include <steptime/steptime.hpp>

int main() {
  const char* job = R"({"model": "llama-3-8b", "cluster": "dgx-h100", "parallel": {"strategy": "fsdp"},
                        "training": {"sequence_length": 8192, "kernels": "compiled"}})";
  const steptime::Estimate step = steptime::estimate(job, {"cluster.nodes=8"});
  std::cout << step.step_time.count() << " s, " << (step.fits ? "fits" : "does not fit") << '\n';

  const steptime::Execution lesson = steptime::execute({"lesson", "overlap"});
  std::cout << lesson.output;
  return lesson.status;
}
