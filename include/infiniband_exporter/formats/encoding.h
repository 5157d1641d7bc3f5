#pragma once

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <tuple>

#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/model/departures.h"
#include "infiniband_exporter/model/finding.h"
#include "infiniband_exporter/model/topology.h"

// The one encoding of values, for the discovery child's pipe and for the state directory: CBOR, in which a struct is
// an array of its fields.
//
// A type takes part by a function `fields(Type&)`. Written with a structured binding, it stops compiling when the
// struct gains a field, so none is dropped unnoticed. Stored values must stay readable: add new fields and new
// enumerators at the end, where old data lacks them and leaves their defaults. Any other change needs a new kVersion.
namespace ibx {

// Keeps the position of a field that is no longer stored.
struct UnusedField {};
inline constexpr UnusedField kUnusedField;

inline auto fields(LinkRate& rate) {
  auto& [lanes, speed] = rate;
  return std::tie(lanes, speed);
}

inline auto fields(LinkModes& modes) {
  auto& [lanes, speeds] = modes;
  return std::tie(lanes, speeds);
}

inline auto fields(Port& port) {
  auto& [number, state, rate, enabled, supported, data_lanes, peer_is_silent, peer_port, peer] = port;
  return std::tie(number, state, rate, enabled, supported, data_lanes, peer_is_silent, peer_port, peer);
}

inline auto fields(Identity& identity) {
  auto& [type, guid, node_guid, description, name, panel, has_namesake, is_built_in, labels] = identity;
  return std::tie(type, guid, node_guid, description, name, panel, has_namesake, is_built_in);
}

// A binding cannot take a struct with a base, so a test compares a whole Device with its copy instead.
inline auto fields(Device& device) {
  return std::tie(static_cast<Identity&>(device), device.lid, device.lmc, device.model, device.runs_subnet_manager,
                  device.has_extended_port_info, device.repeats_guid, device.route, device.ports);
}

inline auto fields(Partition& partition) {
  auto& [p_key, index, service_level] = partition;
  return std::tie(p_key, index, service_level);
}

inline auto fields(LocalPort& port) {
  auto& [device, smp_device, number, smp_number, partition] = port;
  return std::tie(device, smp_device, number, smp_number, partition);
}

inline auto fields(SilentPeer& silent) {
  auto& [guid, port, peer, peer_port] = silent;
  return std::tie(guid, port, peer, peer_port);
}

inline auto fields(GuidClash& clash) {
  auto& [guid, port, claimed] = clash;
  return std::tie(guid, port, claimed);
}

// Without its times, so that an unchanged fabric gives unchanged bytes.
inline auto fields(Topology& topology) {
  auto& [devices, local_port, local_device, sm_lid, silent_peers, guid_clashes, started_at, discovered_at, updated_at,
         looked_at, awaits_discovery] = topology;
  return std::tie(devices, local_port, local_device, sm_lid, silent_peers, guid_clashes);
}

inline auto fields(LostLink& link) {
  auto& [guid, port, peer, peer_port, since, rate] = link;
  return std::tie(guid, port, peer, peer_port, since, rate);
}

inline auto fields(SlowedLink& link) {
  auto& [guid, port, peer, former_rate, since] = link;
  return std::tie(guid, port, peer, former_rate, since);
}

inline auto fields(VanishedDevice& device) {
  auto& [identity, since] = device;
  return std::tie(identity, since);
}

inline auto fields(Departures& departures) {
  auto& [links, devices, slowed_links] = departures;
  return std::tie(links, devices, slowed_links);
}

inline auto fields(Place::Key& key) {
  auto& [guid, port, device, netdev] = key;
  return std::tie(guid, port, device, netdev);
}

inline auto fields(Place& place) {
  auto& [guid, port, name, peer_guid, peer_port, peer, peer_is_switch, device, netdev, is_member, is_whole_host,
         port_label, peer_port_label, has_namesake, peer_has_namesake] = place;
  return std::tie(guid, port, name, peer_guid, peer_port, peer, peer_is_switch, device, netdev, is_member,
                  is_whole_host, port_label, peer_port_label, has_namesake, peer_has_namesake);
}

inline auto fields(Finding& finding) {
  auto& [check, severity, place, evidence, since, serial_number, lost_host, witness, also_at, jobs, exposure, cut_off,
         command] = finding;
  return std::tie(check, severity, place, evidence, since, kUnusedField, serial_number, lost_host, witness, also_at,
                  cut_off, command);
}

inline auto fields(Error& error) {
  auto& [message, cause] = error;
  return std::tie(message, cause);
}

template <class First, class Second>
auto fields(std::pair<First, Second>& pair) {
  return std::tie(pair.first, pair.second);
}

namespace formats {

class Codec {
 public:
  using Json = nlohmann::json;
  static constexpr int kVersion = 1;

  // A Time is stored with the clock's offset added, as a count of `unit`. One that lies ahead is read as now.
  explicit Codec(const Clock& clock, Duration unit = 1ns)
      : offset_(clock.unix_offset()), now_(clock.now()), unit_(unit) {}

  static std::vector<std::uint8_t> pack(const Json& json);
  static Json unpack(std::span<const std::uint8_t> bytes);  // Throws if they are not CBOR.

  template <class Value>
  Json write(const Value& value) const {
    if constexpr (std::is_same_v<Value, UnusedField>) {
      return nullptr;
    } else if constexpr (std::is_same_v<Value, Time>) {
      return (value.time_since_epoch() + offset_) / unit_;
    } else if constexpr (std::is_same_v<Value, WallTime>) {
      return value.time_since_epoch().count();
    } else if constexpr (std::is_scalar_v<Value> || std::is_same_v<Value, std::string>) {
      return value;
    } else if constexpr (requires { value.has_value(); }) {
      return value ? write(*value) : Json();
    } else if constexpr (requires { value.begin(); }) {
      Json::array_t array;
      array.reserve(value.size());
      for (const auto& element : value) {
        array.push_back(write(element));
        if constexpr (kIsPacked<Value>) array.back() = Json::binary(pack(array.back()));
      }
      return array;
    } else {
      return std::apply([&](const auto&... members) { return write_all(members...); },
                        fields(const_cast<Value&>(value)));
    }
  }

  template <class First, class Second>
  Json write(const std::pair<const First, Second>& entry) const {
    return write_all(entry.first, entry.second);
  }

  // Throws if `json` has another shape.
  template <class Value>
  void read(const Json& json, Value& value) const {
    if constexpr (std::is_same_v<Value, Time>) {
      value = std::min(now_, Time(json.get<Duration::rep>() * unit_ - offset_));
    } else if constexpr (std::is_same_v<Value, WallTime>) {
      value = WallTime(WallTime::duration(json.get<WallTime::rep>()));
    } else if constexpr (std::is_scalar_v<Value> || std::is_same_v<Value, std::string>) {
      json.get_to(value);
    } else if constexpr (requires { value.has_value(); }) {
      if (!json.is_null()) read(json, value.emplace());
    } else if constexpr (requires { typename Value::mapped_type; }) {
      for (const Json& entry : json) {
        typename Value::key_type key{};
        read(entry.at(0), key);
        read(entry.at(1), value[key]);
      }
    } else if constexpr (requires { value.begin(); }) {
      value.reserve(json.size());
      for (const Json& element : json) {
        if constexpr (kIsPacked<Value>) {
          read(unpack(element.get_binary()), value.emplace_back());
        } else {
          read(element, value.emplace_back());
        }
      }
    } else {
      std::size_t next = 0;
      const auto read_next = [&](auto& member) {
        if (next < json.size()) read(json.at(next++), member);
      };
      std::apply([&](auto&... members) { (read_next(members), ...); }, fields(value));
    }
  }

  static void read(const Json& /*json*/, const UnusedField& /*unused*/) {}

 private:
  // Each device is a byte string of its own. As one tree, a large fabric would take tens of megabytes.
  template <class List>
  static constexpr bool kIsPacked = std::is_same_v<List, std::vector<Device>>;

  // A braced list would copy each member's whole tree.
  template <class... Members>
  Json write_all(const Members&... members) const {
    Json::array_t array;
    array.reserve(sizeof...(members));
    (array.push_back(write(members)), ...);
    return array;
  }

  Duration offset_;
  Time now_;
  Duration unit_;
};

template <class Value>
std::string encode(const Value& value, const Clock& clock = system_clock()) {
  Codec::Json envelope = Codec::Json::array({Codec::kVersion});
  envelope.push_back(Codec(clock).write(value));
  const std::vector<std::uint8_t> bytes = Codec::pack(envelope);
  return {bytes.begin(), bytes.end()};
}

template <class Value>
Result<Value> decode(std::string_view bytes, const Clock& clock = system_clock(), Duration unit = 1ns) {
  try {
    const Codec::Json envelope = Codec::unpack({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
    if (envelope.at(0) != Codec::kVersion) return fail("it is in another version of the encoding");
    Value value{};
    Codec(clock, unit).read(envelope.at(1), value);
    return value;
  } catch (const Codec::Json::exception& exception) {
    return fail("{}", exception.what());
  }
}

}  // namespace formats
}  // namespace ibx
