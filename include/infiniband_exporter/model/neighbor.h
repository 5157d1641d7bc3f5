#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace ibx::host {

// The switch port that an Ethernet interface is plugged into, as it announces itself by LLDP. All texts are untrusted.
struct Neighbor {
  std::string name{};  // The switch's own, or else its chassis id.
  std::string port{};
  std::optional<std::uint64_t> largest_frame{};
  std::optional<std::uint8_t> pfc{};  // One bit per priority. A switch that does not announce it may well have it on.
  // Set if the port's id is of the type "local". It is then an index or an alias, and this may be the port's name.
  std::optional<std::string> local_description{};

  bool operator==(const Neighbor&) const = default;
};

using Neighbors = std::map<std::string, Neighbor>;  // By our interface.

}  // namespace ibx::host
