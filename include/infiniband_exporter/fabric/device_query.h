#pragma once

#include <array>
#include <functional>

#include "infiniband_exporter/fabric/attributes.h"
#include "infiniband_exporter/fabric/mad_engine.h"

namespace ibx::fabric {

// What a device has taught us, kept between sweeps so that it is not asked again.
struct DeviceTraits {
  struct Refusal {
    Time until{};
    unsigned unanswered_sweeps = 0;
  };

  std::optional<Capabilities> capabilities;
  std::array<Refusal, kGroups.size()> refusals{};
};

// Reads one device: its capabilities, each group of counters, the state of ports that may have changed, and
// last its GUID. PerfMgt replies carry no GUID, so nothing is published or learnt unless that last answer shows
// that the LID still belongs to the device.
class DeviceQuery final : public Conversation {
 public:
  // All references must outlive the query.
  DeviceQuery(const Topology& topology, const PollJob& job, DeviceTraits& traits, Duration time_limit, SweepSink& sink);

 private:
  enum class Step : std::uint8_t { start, capabilities, fec_layouts, counters, port_states, identity };

  void next_step() override;
  void on_reply(const Request& request, const Reply& reply) override;

  void begin();
  void after_counters();
  void begin_next_group();
  void ask_counters();
  void ask_port_states();
  void ask_identity();
  void finish();

  void on_timeout(const Request& request);
  void on_counters(const Request& request, const Reply& reply);
  void on_identity(const Request& request, const Reply& reply);

  Request smp(std::uint16_t attribute, std::uint8_t port) const;
  bool may_have_changed(const PortReading& port) const;
  bool is_linked(const PortReading& port) const;
  GroupStatus& status() { return reading_.status(group_); }
  DeviceTraits::Refusal& refusal() { return traits_.refusals[static_cast<std::size_t>(group_)]; }

  const Device& device_;
  const PollJob& job_;
  const bool directed_only_;
  DeviceTraits& remembered_traits_;
  DeviceTraits traits_;
  const Duration time_limit_;
  SweepSink& sink_;

  DeviceReading reading_;
  std::vector<std::pair<std::uint8_t, Layout>> fec_layouts_;
  Step step_ = Step::start;
  Group group_ = Group::base;
  std::size_t next_group_ = 0;
  Time deadline_{};
  Time group_started_{};
  bool heard_perf_ = false;
  bool given_up_ = false;  // The contact is settled as something other than `answered`.
  bool second_chance_used_ = false;
  bool repeat_group_ = false;
  unsigned group_answers_ = 0;
  unsigned group_refusals_ = 0;
  unsigned timeouts_in_a_row_ = 0;
};

}  // namespace ibx::fabric
