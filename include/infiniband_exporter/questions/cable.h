#pragma once

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/state/cable_planes.h"
#include "infiniband_exporter/state/links.h"

namespace ibx::app {

// A cable with what its two ends report, for the answers about cables, links and this host.
struct CableAnswer {
  struct Monitor {
    std::vector<double> values{};
    std::optional<double> low{};
    std::optional<double> high{};
    std::vector<std::size_t> idle_lanes{};
    IBX_JSON(values, low, high)
    IBX_JSON_IF_SET(idle_lanes)
  };
  struct Phy {
    std::optional<double> raw_ber{};
    std::optional<double> effective_ber{};
    std::optional<double> symbol_ber{};
    std::optional<unsigned> fec_highest_bin{};
    std::optional<std::string> fec{};
    IBX_JSON(raw_ber, effective_ber, symbol_ber, fec_highest_bin)
    IBX_JSON_IF_SET(fec)
  };
  struct End {
    std::optional<double> weakest_light() const;

    answers::End at{};
    std::string vendor{};
    std::string part_number{};
    std::string serial_number{};
    std::string firmware{};
    std::optional<std::string> device{};  // These two are set at this host.
    std::optional<std::string> netdev{};
    std::optional<Monitor> celsius{};
    std::optional<Monitor> volts{};
    std::optional<Monitor> receive_watts{};
    std::optional<Monitor> transmit_watts{};
    std::optional<Monitor> bias_amperes{};
    std::optional<double> days_to_limit{};
    std::optional<Phy> phy{};
    IBX_JSON(at, vendor, part_number, serial_number, firmware)
    IBX_JSON_IF_SET(device, netdev, celsius, volts, receive_watts, transmit_watts, bias_amperes, days_to_limit, phy)
  };
  // With `with_last_known`, it also has what is no longer current.
  static CableAnswer of(const state::World& world, const state::Link& link, bool with_last_known = false);

  std::string type{};
  std::optional<double> length_meters{};
  std::string rate{};
  std::string state{};
  std::array<End, 2> ends{};
  std::string host{};                // Whose daemon has reported it.
  std::optional<unsigned> planes{};  // These two are set on XDR.
  std::optional<unsigned> planes_up{};
  IBX_JSON(type, length_meters, rate, state, ends)
  IBX_JSON_IF_SET(host, planes, planes_up)
};

// Gives an answer about one plane's link the state of its whole cable. Returns that cable.
template <class Answer>
std::optional<state::CablePlanes> add_planes(const state::XdrCables& cables, const Place& place, Answer& answer) {
  if (!place.port || !cables.id_of(place)) return std::nullopt;
  auto cable = cables.at(place.guid, *place.port);
  answer.planes = kPlanes;
  answer.planes_up = cable ? cable->up.size() : 0;
  if (answer.planes_up > 0U) answer.state = "up";
  return cable;
}

// Null if that end reports none. A cable that is down has its last known values.
const state::ModuleRecord* module_at(const state::Link& link, std::size_t side, bool with_last_known = false);
const state::ModuleRecord* either_module(const state::Link& link, bool with_last_known = false);

}  // namespace ibx::app
