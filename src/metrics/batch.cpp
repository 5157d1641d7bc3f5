#include "infiniband_exporter/metrics/batch.h"

namespace ibx::metrics {

Batch::Entry& Batch::entry_for(const Family& family) {
  const auto found = entries_.find(family.name);
  return found != entries_.end() ? found->second : entries_.emplace(family.name, Entry{family}).first->second;
}

void Batch::add(const Family& family, LabelValues labels, Value value) {
  std::string rendered;
  append_labels(rendered, family, labels);
  entry_for(family).samples.emplace_back(std::move(rendered), value);
}

void Batch::stream(const Family& family, Generator generator) {
  entry_for(family).generators.push_back(std::move(generator));
}

void Batch::rename_prefix(std::string_view from, std::string_view to) {
  for (auto& [name, entry] : entries_) {
    if (name.starts_with(from)) entry.family.name.replace(0, from.size(), to);
  }
}

bool Batch::write(Sink sink) const {
  TextWriter writer(std::move(sink));
  for (const auto& [name, entry] : entries_) {
    if (writer.reader_is_gone()) break;
    writer.begin(entry.family);
    for (const auto& [labels, value] : entry.samples) writer.rendered_sample(labels, {}, value);
    for (const Generator& generator : entry.generators) generator(writer);
  }
  return writer.finish();
}

}  // namespace ibx::metrics
