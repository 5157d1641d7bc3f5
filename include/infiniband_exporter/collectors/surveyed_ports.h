#pragma once

#include "infiniband_exporter/collectors/collector.h"

// What the collectors of access registers have in common.
namespace ibx::collectors {

// The same series for switches and for HCAs.
class PortFamily {
 public:
  PortFamily(metrics::Catalogue& catalogue, metrics::Type type, std::string_view name,
             const std::vector<std::string_view>& more_labels, const std::string& help);

  // Writes the samples of one port, whose GUID and number come as the first labels.
  template <class Record>
  using Write = std::function<void(const Record&, std::string_view guid, std::string_view port, metrics::TextWriter&)>;

  // For each port whose record is current and whose link is up.
  template <class Record>
  void stream(const Scrape& scrape, std::vector<Record> state::PhysicalRecord::* records, const Write<Record>& write,
              metrics::Batch& batch) const {
    for (const bool switches : {true, false}) {
      batch.stream(switches ? of_switches_ : of_hcas_,
                   [=, world = scrape.situation.world](metrics::TextWriter& writer) {
                     for (const auto& [guid, physical] : world->physical) {
                       const auto index = world->topology->find(guid);
                       if (!index || world->topology->devices[*index].is_switch() != switches) continue;
                       const std::string guid_text = format_guid(guid);
                       for (const Record& record : (*physical).*records) {
                         const Port* port = world->topology->devices[*index].find_port(record.number);
                         if (record.is_current && port != nullptr && has_link(world->state_of(*index, *port)))
                           write(record, guid_text, std::to_string(record.number), writer);
                       }
                     }
                   });
    }
  }

  // One sample a port, unless `value_of` gives nothing.
  template <class Record, class ValueOf>
  void stream_values(const Scrape& scrape, std::vector<Record> state::PhysicalRecord::* records, ValueOf value_of,
                     metrics::Batch& batch) const {
    const auto write = [value_of](const Record& record, auto guid, auto port, metrics::TextWriter& writer) {
      if (const auto value = std::optional(value_of(record))) writer.sample({guid, port}, *value);
    };
    stream<Record>(scrape, records, write, batch);
  }

  // One sample for each element, with its index as the last label.
  template <class Record, class ListOf>
  void stream_lists(const Scrape& scrape, std::vector<Record> state::PhysicalRecord::* records, ListOf list_of,
                    metrics::Batch& batch) const {
    const auto write = [list_of](const Record& record, auto guid, auto port, metrics::TextWriter& writer) {
      const auto& list = list_of(record);
      for (std::size_t index = 0; index < list.size(); ++index)
        writer.sample({guid, port, std::to_string(index)}, list[index]);
    };
    stream<Record>(scrape, records, write, batch);
  }

 private:
  const metrics::Family& of_switches_;
  const metrics::Family& of_hcas_;
};

// Counts the devices that failed, and finds the age of the oldest reading.
Health health_of(const state::World& world, Survey survey);

}  // namespace ibx::collectors
