#include "infiniband_exporter/metrics/batch.h"

#include <algorithm>

namespace ibx::metrics {

Batch::Entry& Batch::entry_for(const Family& family) {
  const auto found = entries_.find(family.name);
  return found != entries_.end() ? found->second : entries_.emplace(family.name, Entry{family}).first->second;
}

void Batch::add(const Family& family, LabelValues labels, Value value) {
  Entry& entry = entry_for(family);
  const std::size_t start = entry.labels.size();
  if (start == 0) {  // Enough for a host's adapters.
    entry.labels.reserve(512);
    entry.samples.reserve(16);
  }
  append_labels(entry.labels, family, labels);
  entry.samples.emplace_back(entry.labels.size() - start, value);
}

void Batch::stream(const Family& family, Generator generator, std::optional<Fingerprint> fingerprint) {
  Entry& entry = entry_for(family);
  entry.generators.emplace_back(std::move(generator), on_failure_);
  if (!fingerprint) entry.fingerprint.reset();
  if (entry.fingerprint) entry.fingerprint->add(*fingerprint);
}

void Batch::rename_prefix(std::string_view from, std::string_view to) {
  for (auto& [name, entry] : entries_) {
    if (name.starts_with(from)) entry.family.name.replace(0, from.size(), to);
  }
}

bool Batch::run_generators(const Entry& entry, TextWriter& writer) {
  bool is_whole = true;
  for (const auto& [generator, on_failure] : entry.generators) {
    try {
      generator(writer);
    } catch (const std::exception& exception) {
      if (!on_failure) throw;
      on_failure(exception);
      is_whole = false;
    }
  }
  return is_whole;
}

FamilyCache::Pieces Batch::compress_generators(const Entry& entry, FamilyCache& cache) {
  if (FamilyCache::Pieces kept = cache.find(entry.family.name, *entry.fingerprint)) return kept;
  const auto pieces = std::make_shared<std::vector<Deflated>>();
  TextWriter writer([&](std::string_view text) {
    pieces->push_back(Deflated::of(text));
    return true;
  });
  writer.begin(entry.family);
  const bool is_whole = run_generators(entry, writer);
  writer.finish();
  if (is_whole) cache.keep(entry.family.name, *entry.fingerprint, pieces);
  return pieces;
}

bool Batch::write(const Entry& entry, TextWriter& writer, const Sink& sink, FamilyCache* cache) {
  if (cache != nullptr && sink.write_deflated && entry.fingerprint && entry.samples.empty()) {
    if (!writer.finish()) return false;
    const FamilyCache::Pieces pieces = compress_generators(entry, *cache);
    return std::ranges::all_of(*pieces, std::cref(sink.write_deflated));
  }
  writer.begin(entry.family);
  std::string_view labels = entry.labels;
  for (const auto& [length, value] : entry.samples) {
    writer.rendered_sample(labels.substr(0, length), value);
    labels.remove_prefix(length);
  }
  run_generators(entry, writer);
  return !writer.reader_is_gone();
}

bool Batch::write(const Sink& sink, FamilyCache* cache) const {
  TextWriter writer(sink);
  Batch rest;
  for (const auto& [name, entry] : entries_) {
    if (add_rest_ && (entry.generators.empty() || name == last_)) {
      rest.entries_.emplace(name, entry);
    } else if (name != last_ && !write(entry, writer, sink, cache)) {
      return false;
    }
  }
  if (add_rest_) {
    if (!writer.finish()) return false;
    add_rest_(rest);
    return rest.write(sink, cache);
  }
  const auto last = entries_.find(last_);
  return (last == entries_.end() || write(last->second, writer, sink, cache)) && writer.finish();
}

}  // namespace ibx::metrics
