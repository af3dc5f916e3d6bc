#include "core/section.hpp"
#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("Quantities are read in the units that people write", "[core]") {
  CHECK(parse_quantity<Bytes>("25 MiB") == Bytes(Count{25} * 1024 * 1024));
  CHECK(parse_quantity<Bytes>("1.5GB") == Bytes(1'500'000'000));
  CHECK(parse_quantity<Duration>("500 ns") == Duration(500'000));
  for (const char* text : {"400 Gbit/s", "400Gbps", "400 Gb/s", "50 GB/s"}) {
    CHECK(parse_quantity<Bandwidth>(text) == Bandwidth(50'000'000'000));
  }
  CHECK(parse_count("7.5B") == 7'500'000'000);
}

TEST_CASE("An ambiguous quantity is refused with a right spelling", "[core]") {
  CHECK_THROWS_WITH(parse_quantity<Bandwidth>("400"), contains("\"400 Gbit/s\""));
  CHECK_THROWS_AS(parse_quantity<Bandwidth>("400G"), InputError);
  for (const char* text : {"25 mb", "-1 MiB", "1,5 MiB", "MiB", "1e400 B", "1e30 B"}) {
    CHECK_THROWS_AS(parse_quantity<Bytes>(text), InputError);
  }
}

TEST_CASE("Quantities print with three digits", "[core]") {
  CHECK(to_text(microseconds(999'600)) == "1 s");
  CHECK(to_text(mebibytes(1536)) == "1.5 GiB");
  CHECK(grouped_count(1'234'567) == "1,234,567");
}

TEST_CASE("Arithmetic that would overflow is refused", "[core]") {
  CHECK_THROWS_AS(gibibytes(1 << 30) * 8, InputError);
  CHECK_THROWS_AS(from_seconds(1e8), InputError);
}

TEST_CASE("The nearest spelling is offered only when it is near", "[core]") {
  const Names keys{"micro_batch", "sequence_length", "nodes"};
  CHECK(nearest("microbatch", keys) == "micro_batch");
  CHECK(nearest("ndoes", keys) == "nodes");
  CHECK_FALSE(nearest("zebra", keys));
}

TEST_CASE("JSON may have comments and trailing commas, but no repeated key", "[core]") {
  CHECK(json(R"({"a": [1, 2,], /* , */ "b": ",]", } // end)") == Json{{"a", {1, 2}}, {"b", ",]"}});
  CHECK_THROWS_WITH(json(R"({"a": {"b": 1, "b": 2}})"), contains("a.b: this key is repeated"));
  CHECK_THROWS_WITH(json(std::string(100'000, '[')), contains("nested deeper"));
  CHECK_THROWS_WITH(json("{\n\"a\": 1\n\"b\": 2}"), contains("line 3"));
}

TEST_CASE("Files from Windows read as the clean file does", "[core]") {
  const ScratchFolder folder;
  CHECK(read_text_file(folder.write("mark", "\xef\xbb\xbf{}")) == "{}");
  CHECK(read_text_file(folder.write("wide", std::string("\xff\xfe{\0\xb5\0}\0", 8))) == "{\u00b5}");
  CHECK_THROWS_AS(read_text_file(folder.path("absent")), InputError);
  CHECK(decoded(std::string("\xfe\xff\xd8\x3d\xde\x00", 6)) == "\U0001F600");
  CHECK_THROWS_WITH(decoded(std::string("\xff\xfe{\0}", 5)), contains("cut off"));
  // Without a mark, nothing is guessed.
  CHECK_THROWS_WITH(json(decoded(std::string("{\0}\0", 4))), contains("save it as UTF-8"));
}

TEST_CASE("Layers merge objects, and the topmost supplies a key", "[core]") {
  Section root(
      {Value(json(R"({"part": {"a": 1}})"), {"top"}), Value(json(R"({"part": {"a": 2, "b": 3, "c": 4}})"), {"file"})});
  Section part = root.section("part");
  CHECK(part.require("a").integer(0, 9) == 1);
  CHECK(part.require("b").integer(0, 9) == 3);
  CHECK(part.get("d", Count{5}).integer(0, 9) == 5);
  CHECK_THROWS_WITH(part.require("b").boolean(), contains("file: part.b: expected true or false"));
  part.warn_of_unread("here");
  CHECK(texts_of(root.warnings()) == std::vector<std::string>{"file: part.c: has no effect here"});
  CHECK(root.resolved() == json(R"({"part": {"a": 1, "b": 3, "d": 5}})"));
}

TEST_CASE("A config with Python's Infinity is read, and a comma must follow a value", "[core]") {
  const std::string config = R"({"model_type": "gpt2", "limits": [0.0, Infinity, -Infinity, NaN], "a": "NaN")";
  CHECK(json(command({"model", "-", "--json"}, config + "}").output)["parameters"] == 124'439'808);
  CHECK_THAT(command({"model", "-"}, config + R"(, "n_layer": Infinity})").errors, contains(R"(found "Infinity")"));
  for (const char* text : {"{,}", "[,]", "[1,,]"}) CHECK_THROWS_AS(json(text), InputError);
}

TEST_CASE("Units are read as tools print them and as people spell them out", "[core]") {
  for (const char* text : {"200 Gb/sec", "200 Gb/sec (4X HDR)", "200 Gbits/sec", "200000Mb/s", "25 GB/sec"})
    CHECK(parse_quantity<Bandwidth>(text) == Bandwidth(25'000'000'000));
  for (const char* text :
       {"14 days", "2 weeks", "336 hours", "336hr", "20160 minutes", "1209600 sec", "336:00:00", "14-00:00:00"})
    CHECK(seconds(parse_quantity<Period>(text)) == 14 * 86400);
  CHECK(parse_quantity<Duration>("5 usec") == microseconds(5));
  CHECK(parse_quantity<Bytes>("503Gi") == gibibytes(503));
  CHECK(parse_quantity<Bytes>("512 bytes") == Bytes(512));
  CHECK(parse_quantity<FlopRate>("312 TFLOPs") == parse_quantity<FlopRate>("312 TFLOP/s"));
  CHECK_THROWS_AS(parse_quantity<Period>("1 month"), InputError);
}

}  // namespace steptime::testing
