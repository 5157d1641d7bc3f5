#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/metrics/family.h"
#include "infiniband_exporter/metrics/family_cache.h"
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
  // held in memory. It must own what it reads. With a fingerprint it may be spared, if the last scrape had the same.
  void stream(const Family& family, Generator generator, std::optional<Fingerprint> fingerprint = {});

  // A generator that throws costs only the rest of its own samples. `handler` is called for those added from now on.
  using OnFailure = std::function<void(const std::exception&)>;
  void on_failure(OnFailure handler) { on_failure_ = std::move(handler); }

  // Writes this family after all others, so that it can tell how they went.
  void write_last(const Family& family) { last_ = family.name; }

  // `add_rest` is called once the streamed families are written, to add more samples. It may add to any other family.
  void continue_with(std::function<void(Batch&)> add_rest) { add_rest_ = std::move(add_rest); }
  // Gives every family whose name starts with `from` the prefix `to`.
  void rename_prefix(std::string_view from, std::string_view to);

  // In the order of their names. False if the sink refused anything. `cache` serves only a sink that compresses.
  bool write(const Sink& sink, FamilyCache* cache = nullptr) const;

 private:
  struct Entry {
    Family family;
    std::string labels{};                                  // Of all samples, back to back.
    std::vector<std::pair<std::size_t, Value>> samples{};  // Each with the length of its labels.
    std::vector<std::pair<Generator, OnFailure>> generators{};
    std::optional<Fingerprint> fingerprint = Fingerprint();  // Of all generators. None if one has none.
  };

  Entry& entry_for(const Family& family);
  static bool run_generators(const Entry& entry, TextWriter& writer);  // False if one has failed.
  static FamilyCache::Pieces compress_generators(const Entry& entry, FamilyCache& cache);
  static bool write(const Entry& entry, TextWriter& writer, const Sink& sink, FamilyCache* cache);

  std::map<std::string, Entry> entries_;
  OnFailure on_failure_;
  std::string last_;
  std::function<void(Batch&)> add_rest_;
};

}  // namespace ibx::metrics
