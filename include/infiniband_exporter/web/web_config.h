#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/web/http.h"

namespace ibx::web {

struct TlsSettings {
  std::string certificate;  // PEM, as are the next two.
  std::string key;
  std::string client_ca;
  std::string client_auth_type = "NoClientCert";
  std::vector<std::string> client_allowed_sans;
  std::string min_version = "TLS12";
  std::string max_version = "TLS13";
  std::vector<std::string> cipher_suites;
  std::vector<std::string> curves;
  bool prefer_server_ciphers = true;
};

struct RateLimit {
  Duration interval{};  // Between two requests, in the long run. 0 is no limit.
  std::uint64_t burst = 0;
};

// exporter-toolkit's web configuration.
struct WebConfig {
  std::optional<TlsSettings> tls;
  Headers headers;
  std::map<std::string, std::string> users;  // Their bcrypt hashes.
  RateLimit rate_limit;
};

// Given a path as the configuration spells it.
using FileReader = std::function<Result<std::string>(const std::string& path)>;

// Errors name the key at fault.
Result<WebConfig> parse_web_config(const std::string& yaml, const FileReader& read);

}  // namespace ibx::web
