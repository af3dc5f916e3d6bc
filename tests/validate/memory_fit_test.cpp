#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json job_of_batch(int samples) {
  Json job = json(R"({"model": "qwen3-0.6b", "cluster": {"gpu": "rtx-4090"}, "training": {"sequence_length": 512}})");
  job["training"]["micro_batch"] = samples;
  return job;
}

/// Returns the memory of `job` under a calibration to one line.
MemoryReport calibrated_to(const Json& line, Json job) {
  const ScratchFolder folder;
  const Outcome fit = command({"calibrate", folder.write("runs.jsonl", line.dump()), "-o", folder.path("fit.json")});
  REQUIRE(fit.status == 0);
  // A calibration holds its measurements, so it can be checked against them.
  CHECK(command({"check", folder.path("fit.json")}).status == 0);
  job["calibration"] = folder.path("fit.json");
  return predicted(job).memory;
}

}  // namespace

TEST_CASE("A measured peak carries over to a larger batch", "[calibration]") {
  // The real job's loop keeps its outputs, which the scenario does not say.
  const auto real_peak = [](int samples) {
    return predicted(with(job_of_batch(samples), R"({"training": {"keeps_outputs": true}})")).memory.peak_allocated();
  };
  const Json line{
      {"scenario", job_of_batch(4)}, {"peak_memory_bytes", real_peak(4).count()}, {"memory_kind", "allocated"}};
  REQUIRE(predicted(job_of_batch(6)).memory.peak_allocated() / real_peak(6) < 0.97);
  CHECK_THAT(calibrated_to(line, job_of_batch(6)).peak_allocated() / real_peak(6), WithinAbs(1, 0.005));
}

TEST_CASE("A job that ran out of memory is no longer said to fit", "[calibration]") {
  const Json line{{"scenario", job_of_batch(6)}, {"out_of_memory", true}};
  REQUIRE(predicted(job_of_batch(6)).memory.fits());
  CHECK(command({"check", "-", "--tolerance", "50%"}, line.dump()).status != 0);
  CHECK_FALSE(calibrated_to(line, job_of_batch(6)).fits());
  CHECK(calibrated_to(line, job_of_batch(4)).fits());
}

TEST_CASE("A failure that was predicted changes nothing", "[calibration]") {
  const Json line{{"scenario", job_of_batch(16)}, {"out_of_memory", true}};
  CHECK(command({"check", "-", "--tolerance", "1%"}, line.dump()).status == 0);
  CHECK(calibrated_to(line, job_of_batch(4)).peak_device() == predicted(job_of_batch(4)).memory.peak_device());
  CHECK_THAT(command({"check", "-"}, with(line, R"({"step_time_s": 1})").dump()).errors,
             contains("has no step_time_s"));
}

TEST_CASE("A job that ran is said to fit after a calibration to its reserved peak", "[calibration]") {
  const Json line{{"scenario", job_of_batch(9)}, {"peak_memory_bytes", 22e9}, {"memory_kind", "reserved"}};
  REQUIRE_FALSE(predicted(job_of_batch(9)).memory.fits());
  const MemoryReport memory = calibrated_to(line, job_of_batch(9));
  CHECK(memory.is_viable());
  CHECK_THAT(real(memory.peak_reserved.count()), WithinRel(22e9, 0.05));
}

TEST_CASE("A failure that the host's memory explains leaves the GPU alone", "[calibration]") {
  const Json job =
      with(job_of_batch(1),
           R"({"cluster": {"host_memory": "1 GiB"}, "parallel": {"strategy": "zero2", "offload": "optimizer"}})");
  CHECK(calibrated_to({{"scenario", job}, {"out_of_memory", true}}, job).peak_device() ==
        predicted(job).memory.peak_device());
}

}  // namespace steptime::testing
