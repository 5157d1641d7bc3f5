// Bit errors, optics and switch health, from access registers.
#include "infiniband_exporter/app/source.h"

namespace ibx::app {
namespace {

class RegisterSource final : public Source {
 public:
  explicit RegisterSource(const Wiring& wiring)
      : wiring_(wiring),
        reader_(wiring.config.register_sets, wiring.config.shard, wiring.service, wiring.seams.clock) {}

  // The reader knows which devices are due, so it is asked often.
  Duration read(const Cancelled& cancelled) override {
    auto world = wiring_.world();
    if (!world->fabric_is_current() || world->sweep_error) return kShortestRest;
    const std::shared_ptr<const Topology> topology = world->topology;
    const std::shared_ptr<const Departures> departures = world->departures;
    world.reset();  // A round takes long, and the world is large.
    reader_.read_what_is_due(*topology, *departures, cancelled, [this](std::vector<RegisterReading> readings) {
      wiring_.tracker.update([&](state::Store& store) { store.take(std::move(readings)); });
    });
    return kShortestRest;
  }

  // A link that has had an event may have another cable, so both its ends are read again at once.
  void notice(const std::vector<Event>& events) override {
    for (const Event& event : wiring_.config.mode == Mode::daemon ? events : std::span<const Event>()) {
      const Place& place = event.place;
      if (!event_type::is_of_link(event.type) || place.is_in_a_host()) continue;
      reader_.read_again_soon({place.guid, place.port.value_or(0)});
      reader_.read_again_soon({place.peer_guid, place.peer_port.value_or(0)});
    }
  }

  analysis::Tracker::Change read_alongside(const Topology& topology,
                                           const std::function<state::PortIds()>& ports) override {
    return [reasons = reader_.read_down_reasons(topology, ports())](state::Store& store) {
      store.take_down_reasons(reasons);
    };
  }

  Result<> add_samples(const Topology& topology, std::vector<sources::RawReply>& replies) override {
    return reader_.add_samples(topology, replies);
  }

 private:
  const Wiring& wiring_;
  sources::RegisterReader reader_;
};

std::unique_ptr<Source> make_register_source(const Wiring& wiring) {
  return wiring.service && !wiring.config.register_sets.agenda.empty() ? std::make_unique<RegisterSource>(wiring)
                                                                       : nullptr;
}

}  // namespace

SourceSpec registers_source() { return {"registers", make_register_source}; }

}  // namespace ibx::app
