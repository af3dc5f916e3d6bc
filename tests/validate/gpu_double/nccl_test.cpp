// The nccl transport against a TEST DOUBLE. Nothing here runs on a GPU.
#include "validate/transports/nccl.hpp"

#include <future>

#include "tests/validate/gpu_double/gpu_double.hpp"
#include "tests/validate/runs.hpp"
#include "validate/runner/matrices.hpp"
#include "validate/runner/team.hpp"

namespace steptime::testing {
namespace {

using Messages = std::vector<std::string>;

/// Returns what each rank threw, or nothing. Only the first `present` ranks start.
Messages run_on_double(int ranks, const std::function<void(Transport&)>& work, Duration limit = milliseconds(20'000),
                       int present = 0) {
  std::promise<std::vector<float>> promise;
  const std::shared_future<std::vector<float>> id = promise.get_future();
  Messages failures(present > 0 ? present : ranks);
  std::vector<std::jthread> threads(failures.size());
  for (Rank rank = 0; rank < length(failures); ++rank) {
    threads[rank] = std::jthread([&, rank] {
      const auto broadcast = [&](Floats floats) {
        if (rank == 0) promise.set_value({floats.begin(), floats.end()});
        std::ranges::copy(id.get(), floats.begin());
      };
      Deadline deadline(limit);
      try {
        work(*make_nccl_transport({rank, ranks, rank}, broadcast, deadline));
      } catch (const std::exception& error) {
        failures[rank] = error.what();
      }
    });
  }
  threads.clear();
  return failures;
}

void sweep_all_reduce(Transport& transport, Executor executor, Recorder& recorder) {
  recorder.sweep(transport, json("{}"), {{Operation::all_reduce}, executor, {}, {Bytes(400)}});
}

}  // namespace

TEST_CASE("Against the double, every operation and Schedule gives the right data, and breaks no rule", "[nccl]") {
  const Executor executor = GENERATE(Executor::library, Executor::schedule);
  GpuDouble machine;
  Recorder recorder;
  const Json scenario = json(R"({"cluster": {"preset": "dgx-h100", "nodes": 2, "gpus_per_node": 2}})");
  CHECK(run_on_double(4, [&](Transport& transport) {
          recorder.sweep(transport, scenario, everything(executor, {Bytes(4), Bytes(1000)}));
        }) == Messages(4));
  CAPTURE(machine.offences);
  CHECK(machine.offences.empty());
  CHECK(recorder.subjects.size() == (executor == Executor::library ? 6 : schedules_between_nodes));
  CHECK((machine.collectives > 0) == (executor == Executor::library));
  CHECK(machine.destroyed == 4);
  CHECK(machine.aborted == 0);
  CHECK(recorder.lines.front()["scenario"]["collectives"]["library"] ==
        (executor == Executor::library ? "nccl" : "schedule"));
  CHECK(recorder.lines.front()["unrepresentative"] == "one host played 2 nodes");
}

TEST_CASE("Against the double, an HSDP step runs on a communicator for each group", "[nccl]") {
  const Executor executor = GENERATE(Executor::library, Executor::schedule);
  GpuDouble machine;
  Recorder recorder;
  const Json scenario =
      with(small_step(), R"({"cluster": {"gpu": "h100-sxm"}, "parallel": {"strategy": "fsdp", "shard_group": 2}})");
  CHECK(run_on_double(4, [&](Transport& transport) { recorder.step(transport, scenario, executor); }) == Messages(4));
  CAPTURE(machine.offences);
  CHECK(machine.offences.empty());
  // All ranks, the shard group and the replicas.
  CHECK(machine.destroyed == 4 * 3);
  CHECK_THAT(recorder.lines.at(0)["peak_memory_bytes"].get<double>(),
             WithinAbs(real(predicted(scenario).memory.peak_allocated().count()), 4));
}

TEST_CASE("Against the double, a pipeline's stages use ncclSend and ncclRecv, and no collective", "[nccl]") {
  GpuDouble machine;
  Recorder recorder;
  const Json scenario =
      with(small_step(), R"({"cluster": {"gpu": "h100-sxm"}, "parallel": {"strategy": "ddp", "pipeline": 2},
      "training": {"clip_gradients": false}})");
  CHECK(run_on_double(2, [&](Transport& transport) { recorder.step(transport, scenario, Executor::library); }) ==
        Messages(2));
  CHECK(machine.offences.empty());
  CHECK(machine.collectives == 0);
  // All ranks, and a pair in each direction.
  CHECK(machine.destroyed == 2 * 3);
}

TEST_CASE("Against the double, cuBLAS is asked for the right product in every format", "[nccl]") {
  const NumberFormat format = GENERATE(NumberFormat::fp32, NumberFormat::tf32, NumberFormat::fp16, NumberFormat::bf16);
  const GpuDouble machine;
  const auto multiply = [&](int times) {
    return run_on_double(1,
                         [&](Transport& transport) {
                           const Matrices matrices(transport, {37, 50, 23}, format);
                           for (int time = 0; time < times; ++time) matrices.multiply();
                           matrices.verify();
                         })
        .front();
  };
  CHECK(multiply(1).empty());
  CHECK_THAT(multiply(0), contains("gave wrong data"));
}

TEST_CASE("Against the double, ranks that share a GPU or see only their own are not taken for a measurement",
          "[nccl]") {
  GpuDouble machine;
  machine.gpus = 1;
  machine.hides_other_gpus = GENERATE(false, true);
  Recorder recorder;
  run_on_double(2, [&](Transport& transport) { sweep_all_reduce(transport, Executor::library, recorder); });
  CHECK_THAT(recorder.lines.at(0).value("unrepresentative", ""),
             contains(machine.hides_other_gpus ? "--gpus-per-task" : "several ranks shared one GPU"));
}

TEST_CASE("Against the double, a failure aborts every communicator and says why", "[nccl]") {
  GpuDouble machine;
  Recorder recorder;
  const auto any_says = [](const Messages& messages, const std::string& part) {
    return std::ranges::any_of(messages,
                               [&](const std::string& message) { return message.find(part) != std::string::npos; });
  };

  SECTION("a rank never joins") {
    for (const std::string& message : run_on_double(
             3, [](Transport&) {}, milliseconds(200), 2))
      CHECK_THAT(message, contains("gave up after waiting 200 ms for the joining of all ranks"));
    CHECK(machine.aborted == 2);
  }
  SECTION("a rank skips a collective") {
    const Messages messages = run_on_double(
        2,
        [](Transport& transport) {
          if (transport.rank() == 0) max_over_ranks(transport, 1);
        },
        milliseconds(1000));
    CHECK_THAT(messages.front(), contains("gave up after waiting 1 s for the GPU's queued operations"));
    CHECK(machine.aborted == 1);
  }
  SECTION("a kernel of a later communicator spins") {
    machine.nccl_version = GENERATE(22809, 21803);
    const Messages messages = run_on_double(
        2,
        [](Transport& transport) {
          const Buffer buffer = transport.processor().allocate(1);
          const GroupId group = transport.open_group({0, 1});
          if (transport.rank() == 0)
            transport.run_collective(compute_stream, group, Operation::all_reduce, buffer.floats(), buffer.floats());
          transport.finish();
        },
        milliseconds(1000));
    CHECK_THAT(messages.front(), contains("gave up after waiting 1 s for the GPU's queued operations"));
    CHECK(machine.aborted == 2);
  }
  SECTION("a call fails inside a group") {
    machine.good_sends = 60;
    const Messages messages =
        run_on_double(3, [&](Transport& transport) { sweep_all_reduce(transport, Executor::schedule, recorder); });
    CHECK(any_says(messages, "NCCL failed in a group of sends and receives: other error"));
    CHECK(any_says(messages, "remote error"));
    CHECK(machine.aborted == 3);
  }
  SECTION("one sum is wrong") {
    machine.corrupts_sums = true;
    for (const std::string& message :
         run_on_double(2, [&](Transport& transport) { sweep_all_reduce(transport, Executor::library, recorder); }))
      CHECK((any_says({message}, "all_reduce nccl of 400 B gave wrong data: 1 wrong") ||
             any_says({message}, "remote error")));
  }
  SECTION("there is no GPU") {
    machine.gpus = 0;
    CHECK_THROWS_WITH(count_gpus(), contains("no GPU found") && contains("threads") && contains("mpi"));
  }
  CHECK(recorder.lines.empty());
  CAPTURE(machine.offences);
  CHECK(machine.offences.empty());
  CHECK(machine.opened == machine.aborted + machine.destroyed);
}

}  // namespace steptime::testing
