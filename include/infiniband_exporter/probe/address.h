#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "infiniband_exporter/base/result.h"

namespace ibx::probe {

inline constexpr std::uint16_t kUsualPort = 9315;

// An IP address and a port.
struct Address {
  static Address from(const sockaddr& address);
  static Result<Address> parse(const std::string& numeric);
  sockaddr_storage to_socket() const;
  bool is_ipv4() const;
  std::string host() const;
  std::string text() const;  // With the port.

  std::array<std::uint8_t, 16> bytes{};  // IPv4 is mapped into IPv6, as in a GID.
  std::uint16_t port = 0;
  std::uint32_t scope = 0;
};

// "HOST", "HOST:PORT", "[::1]:PORT" or "::1", taken apart. The host may be empty.
struct HostPort {
  static Result<HostPort> parse(std::string_view text);
  Result<std::vector<Address>> look_up() const;  // It may wait for DNS. IPv4 comes first.

  std::string host;
  std::uint16_t port = kUsualPort;
};

struct Network {
  static Result<Network> parse(std::string_view cidr);
  bool contains(const Address& other) const;

  Address address;
  unsigned prefix = 0;  // Of the 128 bits.
};

bool is_within(std::span<const Network> networks, const Address& address);
// By the length of the prefix that each shares with the source.
void put_nearest_first(std::vector<Address>& addresses, const Address& source);

}  // namespace ibx::probe
