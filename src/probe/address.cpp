#include "infiniband_exporter/probe/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "infiniband_exporter/base/text.h"

namespace ibx::probe {
namespace {

constexpr std::array<std::uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

Address Address::from(const sockaddr& address) {
  Address result;
  if (address.sa_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(address);
    std::memcpy(std::ranges::copy(kIpv4Prefix, result.bytes.data()).out, &ipv4.sin_addr, sizeof ipv4.sin_addr);
    result.port = ntohs(ipv4.sin_port);
  } else if (address.sa_family == AF_INET6) {
    const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address);
    std::memcpy(result.bytes.data(), &ipv6.sin6_addr, sizeof ipv6.sin6_addr);
    result.port = ntohs(ipv6.sin6_port);
    result.scope = ipv6.sin6_scope_id;
  }
  return result;
}

Result<Address> Address::parse(const std::string& numeric) {
  // Not getaddrinfo, which would take "10.1" for 10.0.0.1.
  const std::string ipv6 = numeric.find(':') == std::string::npos ? "::ffff:" + numeric : numeric;
  Address address;
  if (numeric.find_first_of(".:") == std::string::npos ||
      ::inet_pton(AF_INET6, ipv6.c_str(), address.bytes.data()) != 1)
    return fail("\"{}\" is not an IP address", numeric);
  return address;
}

bool Address::is_ipv4() const { return std::equal(kIpv4Prefix.begin(), kIpv4Prefix.end(), bytes.begin()); }

sockaddr_storage Address::to_socket() const {
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {}, .sin_zero = {}};
  sockaddr_in6 ipv6{
      .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_flowinfo = 0, .sin6_addr = {}, .sin6_scope_id = scope};
  std::memcpy(&ipv4.sin_addr, &bytes[kIpv4Prefix.size()], sizeof ipv4.sin_addr);
  std::memcpy(&ipv6.sin6_addr, bytes.data(), sizeof ipv6.sin6_addr);
  sockaddr_storage storage{};
  is_ipv4() ? std::memcpy(&storage, &ipv4, sizeof ipv4) : std::memcpy(&storage, &ipv6, sizeof ipv6);
  return storage;
}

std::string Address::host() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  ::inet_ntop(is_ipv4() ? AF_INET : AF_INET6, &bytes[is_ipv4() ? kIpv4Prefix.size() : 0], buffer.data(), buffer.size());
  return buffer.data();
}

std::string Address::text() const {
  return is_ipv4() ? fmt::format("{}:{}", host(), port) : fmt::format("[{}]:{}", host(), port);
}

Result<HostPort> HostPort::parse(std::string_view text) {
  std::string_view host = trim(text);
  std::optional<std::uint64_t> port = kUsualPort;
  const auto colon = host.rfind(':');
  if (colon != std::string_view::npos && (colon == host.find(':') || host[colon - 1] == ']')) {
    port = parse_decimal(host.substr(colon + 1));
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const bool is_plain =
      std::ranges::all_of(host, [](unsigned char letter) { return letter > ' ' && letter != '/' && letter != '['; });
  if (!port || *port == 0 || *port > 65535 || !is_plain || host.size() > 255)
    return fail("\"{}\" is not of the form HOST, HOST:9315 or [::1]:9315", text.substr(0, 80));
  return HostPort{std::string(host), static_cast<std::uint16_t>(*port)};
}

Result<std::vector<Address>> HostPort::look_up() const {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0)
    return fail("cannot look up {}: {}", host, ::gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);
  std::vector<Address> addresses;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      if (entry->ai_family == family) addresses.push_back(Address::from(*entry->ai_addr));
    }
  }
  return addresses;
}

Result<Network> Network::parse(std::string_view cidr) {
  const auto parts = split(trim(cidr), '/');
  const auto address = Address::parse(std::string(parts.front()));
  const unsigned bits = parts.front().find(':') == std::string_view::npos ? 32 : 128;
  const auto length = parts.size() == 1 ? bits : parse_decimal(parts.back());
  if (!address || !length || *length > bits || parts.size() > 2)
    return fail("\"{}\" is not a network such as 192.0.2.0/24", cidr);
  return Network{*address, static_cast<unsigned>(128 - bits + *length)};
}

bool Network::contains(const Address& other) const {
  for (unsigned bit = 0; bit < prefix; ++bit) {
    if (((address.bytes.at(bit / 8) ^ other.bytes.at(bit / 8)) & (0x80U >> bit % 8)) != 0) return false;
  }
  return address.is_ipv4() == other.is_ipv4();
}

bool is_within(std::span<const Network> networks, const Address& address) {
  return std::ranges::any_of(networks, [&](const Network& network) { return network.contains(address); });
}

void put_nearest_first(std::vector<Address>& addresses, const Address& source) {
  std::ranges::sort(addresses, {}, [&](const Address& address) {
    auto differences = address.bytes;
    std::ranges::transform(differences, source.bytes, differences.begin(), std::bit_xor());
    return differences;
  });
}

}  // namespace ibx::probe
