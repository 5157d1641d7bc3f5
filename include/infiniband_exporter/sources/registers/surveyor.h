#pragma once

#include <mutex>
#include <set>
#include <unordered_map>

#include "infiniband_exporter/formats/keys.h"
#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/model/departures.h"
#include "infiniband_exporter/sources/counters/samples.h"
#include "infiniband_exporter/sources/registers/register_query.h"

namespace ibx::sources {

struct SurveyOptions {
  SurveyAgenda agenda{};
  formats::Keys keys{};
  bool keeps_lane_errors = false;
  bool keeps_histograms = false;
  bool spares_managers = false;  // Their adapters. On ibsim, OpenSM dies of a vendor MAD to its own port.
};

// Reads access registers, behind the requests of any scrape. After a first round, each device has its own moment
// within the interval.
class Surveyor {
 public:
  using Publish = std::function<void(std::vector<RegisterReading>)>;

  Surveyor(SurveyOptions options, Shard shard, std::shared_ptr<mad::Service> service, const Clock& clock)
      : options_(std::move(options)), shard_(shard), service_(std::move(service)), clock_(clock) {}

  // Reads what has not been read yet, or is due again. One call at a time.
  void read_what_is_due(const Topology& topology, const Departures& departures, const Cancelled& cancelled,
                        const Publish& publish);

  // Reads the only device of a topology now. None if its local port has failed.
  std::optional<RegisterReading> read_alone(const Topology& topology, Survey survey, const Cancelled& cancelled);

  // Has the next call read this port again. Thread-safe, as are the next two.
  void hurry(PortId port);

  // Why these ports' links went down, as far as that can be learnt in a moment. Nothing, unless `phy` is on.
  std::vector<RegisterReading> read_down_reasons(const Topology& topology, const std::set<PortId>& ports);

  // Each register of the fixed list, from one device of each model.
  Result<> add_samples(const Topology& topology, std::vector<RawReply>& replies);

 private:
  struct Turns {
    std::array<Time, kSurveys.size()> due{Time::min(), Time::min(), Time::min()};
    std::array<unsigned, kSurveys.size()> silences{};
  };

  bool covers(Survey survey, const Device& device) const;
  std::vector<RegisterJob> plan_jobs(const Topology& topology, const Departures& departures);
  void reschedule(const RegisterReading& reading);
  std::vector<RegisterReading> run(const Topology& topology, std::span<const RegisterJob> jobs, mad::Priority priority,
                                   const Cancelled& cancelled);

  const SurveyOptions options_;
  const Shard shard_;
  const std::shared_ptr<mad::Service> service_;
  const Clock& clock_;
  std::unordered_map<Guid, Turns> turns_;
  std::unordered_map<Guid, RegisterTraits> traits_;  // Only the service's thread uses them.
  std::mutex mutex_;
  std::set<PortId> hurried_;
};

}  // namespace ibx::sources
