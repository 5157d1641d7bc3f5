#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "infiniband_exporter/metrics/family.h"
#include "infiniband_exporter/metrics/sink.h"

namespace ibx::metrics {

// A sample's value. Integers are written exactly, also past 2^53 and, when scaled, past 2^64.
class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Value(double real) : real_(real) {}
  template <std::unsigned_integral Integer>
  Value(Integer integer, std::uint32_t scale = 1) : integer_(integer), scale_(scale) {}
  Value(int integer) : real_(integer) {}
  // NOLINTEND(google-explicit-constructor)

  static constexpr std::size_t kLongestText = 32;

  // Writes at most kLongestText characters and returns their end.
  char* write(char* out) const;

 private:
  double real_ = 0;
  std::uint64_t integer_ = 0;
  std::uint32_t scale_ = 0;  // 0 marks a real.
};

// In the order of Family::labels. Any bytes are allowed. Trailing labels may be left out.
using LabelValues = std::span<const std::string_view>;

// Appends `a="x",b="y"`, escaped.
void append_labels(std::string& text, const Family& family, LabelValues values);

// Streams Prometheus' text format 0.0.4 through one buffer, with no allocation per sample.
class TextWriter {
 public:
  explicit TextWriter(Sink sink);

  // `family` must live until the next begin(). Its header is written with its first sample, if it has one.
  void begin(const Family& family);

  void sample(std::initializer_list<std::string_view> values, Value value);

  // For labels that are already escaped.
  void rendered_sample(std::string_view labels, Value value);

  // The same for many samples, whose labels begin with `shared`.
  struct Row {
    std::string_view more_labels;
    Value value;
  };
  void rendered_samples(std::string_view shared, std::span<const Row> rows);

  bool reader_is_gone() const { return reader_is_gone_; }

  // Sends what has been written so far. False if the sink refused anything.
  bool finish();

 private:
  char* reserve(std::size_t length);
  void end_line(char* out, Value value);
  void write_header();
  void flush();

  Sink sink_;
  std::string buffer_;
  std::size_t used_ = 0;
  std::string scratch_;  // Keeps its memory from one sample to the next.
  const Family* family_ = nullptr;
  bool header_is_due_ = false;
  bool reader_is_gone_ = false;
};

}  // namespace ibx::metrics
