#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/metrics/family.h"
#include "infiniband_exporter/metrics/text_writer.h"

namespace ibx::metrics {

// The samples of one scrape, gathered from all collectors so that each family is written once.
class Batch {
 public:
  using Generator = std::function<void(TextWriter&)>;

  void add(const Family& family, std::initializer_list<std::string_view> labels, Value value) {
    add(family, LabelValues(labels), value);
  }
  void add(const Family& family, LabelValues labels, Value value);

  // A value that could not be read adds nothing.
  template <class Number>
  void add(const Family& family, std::initializer_list<std::string_view> labels, const std::optional<Number>& value) {
    if (value) add(family, labels, *value);
  }

  // For a family with a sample per port: `generator` runs while the body is sent, so those samples are never
  // held in memory. It must own what it reads.
  void stream(const Family& family, Generator generator);

  // Gives every family whose name starts with `from` the prefix `to`.
  void rename_prefix(std::string_view from, std::string_view to);

  // In the order of their names. False if the sink refused anything.
  bool write(Sink sink) const;

 private:
  struct Entry {
    Family family;
    std::string labels{};                                  // Of all samples, back to back.
    std::vector<std::pair<std::size_t, Value>> samples{};  // Each with the length of its labels.
    std::vector<Generator> generators{};
  };

  Entry& entry_for(const Family& family);

  std::map<std::string, Entry> entries_;
};

}  // namespace ibx::metrics
