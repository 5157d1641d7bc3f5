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

struct RegisterOptions {
  RegisterAgenda agenda{};
  formats::Keys keys{};
  bool keeps_lane_errors = false;
  bool keeps_histograms = false;
};

// A wrong key can raise a trap for each request. So until a device of some model has answered, only a few of that model
// are asked.
//
// Reads access registers, behind the requests of any scrape. After a first round, each device has its own moment
// within the interval.
class RegisterReader {
 public:
  using Publish = std::function<void(std::vector<RegisterReading>)>;

  RegisterReader(RegisterOptions options, Shard shard, std::shared_ptr<mad::Service> service, const Clock& clock)
      : options_(std::move(options)), shard_(shard), service_(std::move(service)), clock_(clock) {}

  // Reads what has not been read yet, or is due again. One call at a time.
  void read_what_is_due(const Topology& topology, const Departures& departures, const Cancelled& cancelled,
                        const Publish& publish);

  // Reads the only device of a topology now. None if its local port has failed.
  std::optional<RegisterReading> read_alone(const Topology& topology, RegisterSet set, const Cancelled& cancelled);

  // Has the next call read this port again. Thread-safe, as are the next two.
  void read_again_soon(PortId port);

  // Why these ports' links went down, as far as that can be learnt in a moment. Nothing, unless `phy` is on.
  std::vector<RegisterReading> read_down_reasons(const Topology& topology, const std::set<PortId>& ports);

  // Each register of the fixed list, from one device of each model.
  Result<> add_samples(const Topology& topology, std::vector<RawReply>& replies);

 private:
  struct Turns {
    std::array<Time, kRegisterSets.size()> due{Time::min(), Time::min(), Time::min()};
    std::array<unsigned, kRegisterSets.size()> silences{};
    std::array<bool, kRegisterSets.size()> is_passed_over{};
  };

  struct Model {
    bool has_answered = false;
    std::set<Guid> first_asked{};  // The only ones that are asked until then.
  };

  bool may_ask(const Device& device);
  bool is_ignoring(std::uint16_t model);  // Some have been asked, and none has answered.
  void learn_of_model(const Device& device, const RegisterReading& reading);
  std::vector<RegisterReading> pass_over(const Topology& topology, const std::vector<RegisterJob>& jobs);
  void run_in_batches(const Topology& topology, std::span<const RegisterJob> jobs, const Cancelled& cancelled,
                      const Publish& publish);
  bool covers(RegisterSet set, const Device& device) const;
  std::vector<RegisterJob> plan_jobs(const Topology& topology, const Departures& departures);
  void reschedule(const RegisterReading& reading);
  std::vector<RegisterReading> run(const Topology& topology, std::span<const RegisterJob> jobs, mad::Priority priority,
                                   const Cancelled& cancelled);

  const RegisterOptions options_;
  const Shard shard_;
  const std::shared_ptr<mad::Service> service_;
  const Clock& clock_;
  std::unordered_map<Guid, Turns> turns_;
  Time planned_at_ = Time::min();
  std::unordered_map<Guid, RegisterTraits> traits_;  // Only the service's thread uses them.
  std::mutex mutex_;
  std::set<PortId> changed_ports_;
  std::map<std::uint16_t, Model> models_;
};

}  // namespace ibx::sources
