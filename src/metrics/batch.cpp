#include "infiniband_exporter/metrics/batch.h"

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

void Batch::stream(const Family& family, Generator generator) {
  entry_for(family).generators.emplace_back(std::move(generator), on_failure_);
}

void Batch::rename_prefix(std::string_view from, std::string_view to) {
  for (auto& [name, entry] : entries_) {
    if (name.starts_with(from)) entry.family.name.replace(0, from.size(), to);
  }
}

void Batch::write(const Entry& entry, TextWriter& writer) {
  if (writer.reader_is_gone()) return;
  writer.begin(entry.family);
  std::string_view labels = entry.labels;
  for (const auto& [length, value] : entry.samples) {
    writer.rendered_sample(labels.substr(0, length), value);
    labels.remove_prefix(length);
  }
  for (const auto& [generator, on_failure] : entry.generators) {
    try {
      generator(writer);
    } catch (const std::exception& exception) {
      if (!on_failure) throw;
      on_failure(exception);
    }
  }
}

bool Batch::write(Sink sink) const {
  TextWriter writer(sink);
  if (add_rest_) {
    Batch rest;
    for (const auto& [name, entry] : entries_) {
      if (entry.generators.empty() || name == last_) {
        rest.entries_.emplace(name, entry);
      } else {
        write(entry, writer);
      }
    }
    if (!writer.finish()) return false;
    add_rest_(rest);
    return rest.write(std::move(sink));
  }
  for (const auto& [name, entry] : entries_) {
    if (name != last_) write(entry, writer);
  }
  if (const auto last = entries_.find(last_); last != entries_.end()) write(last->second, writer);
  return writer.finish();
}

}  // namespace ibx::metrics
