#pragma once

#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/state/links.h"

// What the collectors of access registers have in common.
namespace ibx::collectors {

// Writes samples whose first labels say which port it is.
class PortWriter {
 public:
  PortWriter(metrics::TextWriter& writer, std::array<std::string_view, 3> port, bool is_local)
      : writer_(writer), port_(port), is_local_(is_local) {}

  template <class Value, class... Labels>
  void sample(Value value, const Labels&... more) const {
    if (is_local_) {
      writer_.sample({port_[0], port_[1], port_[2], more...}, value);
    } else {
      writer_.sample({port_[0], port_[1], more...}, value);
    }
  }

 private:
  metrics::TextWriter& writer_;
  std::array<std::string_view, 3> port_;
  bool is_local_;
};

// The same series for switches, for HCAs and for this host's own ports.
class PortFamily {
 public:
  PortFamily(metrics::Catalogue& catalogue, metrics::Type type, std::string_view name,
             const std::vector<std::string_view>& more_labels, const std::string& help);

  template <class Record>
  using Write = std::function<void(const Record&, const PortWriter&)>;

  // For each port whose record is current and whose link is up.
  template <class Record>
  void stream(const Scrape& scrape, std::vector<Record> state::PhysicalRecord::* records, const Write<Record>& write,
              metrics::Batch& batch) const {
    batch.stream(of_host_, [=, world = scrape.snapshot.world](metrics::TextWriter& writer) {
      for (const state::Link& link : state::own_cables(*world)) {
        const Place place = link.place();
        for (const Record& record : link.near().registers->*records) {
          if (record.is_current && link.is_up())
            write(record, {writer, {place.device, std::to_string(record.number), place.netdev}, true});
        }
      }
    });
    const state::Watch& watch = scrape.snapshot.world->watch;
    if (!scrape.snapshot.world->fabric_is_current()) return;
    for (const bool switches : {true, false}) {
      // The adapters are read by default, and exported only with --collector.hca.
      if (!switches && watch.interests[Subject::adapter_counters] != Interest::asked) continue;
      batch.stream(switches ? of_switches_ : of_hcas_, [=, world = scrape.snapshot.world](metrics::TextWriter& writer) {
        for (const auto& [guid, physical] : world->physical) {
          const auto index = world->topology->find(guid);
          if (!index || world->topology->devices[*index].is_switch() != switches) continue;
          const std::string guid_text = format_guid(guid);
          for (const Record& record : (*physical).*records) {
            const Port* port = world->topology->devices[*index].find_port(record.number);
            if (record.is_current && port != nullptr && has_link(world->state_of(*index, *port)))
              write(record, {writer, {guid_text, std::to_string(record.number)}, false});
          }
        }
      });
    }
  }

  // One sample a port, unless `value_of` gives nothing.
  template <class Record, class ValueOf>
  void stream_values(const Scrape& scrape, std::vector<Record> state::PhysicalRecord::* records, ValueOf value_of,
                     metrics::Batch& batch) const {
    const auto write = [value_of](const Record& record, const PortWriter& writer) {
      if (const auto value = std::optional(value_of(record))) writer.sample(*value);
    };
    stream<Record>(scrape, records, write, batch);
  }

  // One sample for each element, with its index as the last label.
  template <class Record, class ListOf>
  void stream_lists(const Scrape& scrape, std::vector<Record> state::PhysicalRecord::* records, ListOf list_of,
                    metrics::Batch& batch) const {
    const auto write = [list_of](const Record& record, const PortWriter& writer) {
      const auto& list = list_of(record);
      for (std::size_t index = 0; index < list.size(); ++index) writer.sample(list[index], std::to_string(index));
    };
    stream<Record>(scrape, records, write, batch);
  }

 private:
  const metrics::Family& of_switches_;
  const metrics::Family& of_hcas_;
  const metrics::Family& of_host_;
};

// A collector of ports covers the fabric if `switch` or `hca` is on, and this host unless its collectors are off.
void declare_registers(const Settings& settings, state::Parts& needs);

// Counts the devices that failed, and finds the age of the oldest reading.
Health health_of(const state::World& world, RegisterSet set);

}  // namespace ibx::collectors
