#include "infiniband_exporter/web/listen_address.h"

#include <netdb.h>

#include <array>
#include <memory>

#include "infiniband_exporter/base/text.h"

namespace ibx::web {
namespace {

Result<std::string> resolve(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0 || found == nullptr) {
    return fail("{}", ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);
  const addrinfo* chosen = found;  // As in Go, a name that has an IPv4 address means that one.
  for (const addrinfo* entry = found; entry != nullptr && chosen->ai_family != AF_INET; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET) chosen = entry;
  }
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(chosen->ai_addr, chosen->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return chosen->ai_family == AF_INET ? std::string(text.data()) : fmt::format("[{}]", text.data());
}

}  // namespace

Result<std::string> to_civetweb_address(std::string_view address, bool ipv6_works) {
  const auto colon = address.rfind(':');
  const auto port = colon == std::string_view::npos ? std::nullopt : parse_decimal(address.substr(colon + 1));
  std::string_view host = address.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || *port > 65535 || (!bracketed && host.find(':') != std::string_view::npos)) {
    return fail("the listen address \"{}\" is not of the form :9315, HOST:9315 or [::1]:9315", address);
  }
  if (host.empty() || host == "::") return fmt::format("{}{}", ipv6_works ? "+" : "", *port);
  const auto numeric = resolve(std::string(host));
  if (!numeric) return fail("cannot resolve the listen address \"{}\": {}", address, numeric.error().message);
  if (numeric->starts_with('[') && !ipv6_works) {
    return fail("cannot listen on {}: this host or this build of CivetWeb has no IPv6", address);
  }
  return fmt::format("{}:{}", *numeric, *port);
}

}  // namespace ibx::web
