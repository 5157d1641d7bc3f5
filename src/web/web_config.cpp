#include "infiniband_exporter/web/web_config.h"

#include <algorithm>
#include <set>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/yaml.h"

namespace ibx::web {
namespace {

using Setter = std::function<void(const YAML::Node&)>;

[[noreturn]] void refuse(const std::string& problem) { throw std::invalid_argument(problem); }

// Puts the key in front of whatever goes wrong under it.
void for_each_entry(const YAML::Node& node, const std::function<void(const std::string&, const YAML::Node&)>& take) {
  if (!node.IsMap() && !node.IsNull()) refuse("it must be a mapping of keys to values");
  std::set<std::string> seen;
  for (const auto& entry : node) {
    const std::string key = entry.first.Scalar();
    try {
      if (!seen.insert(key).second) refuse("it is given twice");
      take(key, entry.second);
    } catch (const std::exception& error) {
      refuse(fmt::format("{}: {}", key, error.what()));
    }
  }
}

void read_keys(const YAML::Node& node, const std::map<std::string, Setter>& setters) {
  for_each_entry(node, [&](const std::string& key, const YAML::Node& value) {
    if (!setters.contains(key)) refuse("there is no such setting");
    setters.at(key)(value);
  });
}

template <class Value>
Setter into(Value& target) {
  return [&target](const YAML::Node& node) {
    if (!node.IsNull()) target = node.as<Value>();
  };
}

TlsSettings read_tls(const YAML::Node& node, const FileReader& read) {
  const auto pem = [&](std::string& target, bool from_file) -> Setter {
    return [&, from_file](const YAML::Node& value) {
      if (value.IsNull() || value.as<std::string>().empty()) return;
      if (!target.empty()) refuse("it is given both as a file and inline");
      const auto text = from_file ? read(value.Scalar()) : value.Scalar();
      if (!text) refuse(text.error().message);
      target = *text;
    };
  };
  TlsSettings tls;
  read_keys(node, {{"cert_file", pem(tls.certificate, true)},
                   {"cert", pem(tls.certificate, false)},
                   {"key_file", pem(tls.key, true)},
                   {"key", pem(tls.key, false)},
                   {"client_ca_file", pem(tls.client_ca, true)},
                   {"client_ca", pem(tls.client_ca, false)},
                   {"client_auth_type",
                    [&](const YAML::Node& type) {
                      if (!type.IsScalar() || !type.Scalar().empty()) into(tls.client_auth_type)(type);
                    }},
                   {"client_allowed_sans", into(tls.client_allowed_sans)},
                   {"min_version", into(tls.min_version)},
                   {"max_version", into(tls.max_version)},
                   {"cipher_suites", into(tls.cipher_suites)},
                   {"curve_preferences", into(tls.curves)},
                   {"prefer_server_cipher_suites", into(tls.prefer_server_ciphers)}});
  if (tls.certificate.empty()) refuse("cert_file is missing or empty");
  if (tls.key.empty()) refuse("key_file is missing or empty");
  return tls;
}

void read_http(const YAML::Node& node, Headers& headers) {
  const auto http2 = [](const YAML::Node& value) {
    if (!value.IsNull() && value.as<bool>()) refuse("HTTP/2 is not supported; remove the key, or set it to false");
  };
  const auto header = [&](const std::string& name, const YAML::Node& value) {
    constexpr std::array kAllowed{"Content-Security-Policy", "Strict-Transport-Security", "X-Content-Type-Options",
                                  "X-Frame-Options", "X-XSS-Protection"};
    const auto* allowed = std::ranges::find(kAllowed, to_lower(name), to_lower);
    if (allowed == kAllowed.end()) refuse("this header cannot be set");
    const std::string text(trim(value.as<std::string>()));
    if (printable(text) != text) refuse("it holds a control character");
    headers[*allowed] = text;
  };
  read_keys(node, {{"http2", http2}, {"headers", [&](const YAML::Node& all) { for_each_entry(all, header); }}});
}

// crypt() would take any other string for a DES salt.
bool is_bcrypt(std::string_view hash) {
  constexpr std::string_view kAlphabet = "./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  const auto parts = split(hash, '$');
  if (hash.size() != 60 || parts.size() != 4 || !parts[0].empty()) return false;
  const std::uint64_t cost = parse_decimal(parts[2]).value_or(0);
  return (parts[1] == "2a" || parts[1] == "2b" || parts[1] == "2y") && parts[2].size() == 2 && cost >= 4 &&
         cost <= 31 && parts[3].find_first_not_of(kAlphabet) == std::string_view::npos;
}

RateLimit read_rate_limit(const YAML::Node& node) {
  constexpr std::uint64_t kLargestBurst = 1000000;
  RateLimit limit;
  const auto interval = [&](const YAML::Node& value) {
    const auto parsed = parse_duration(value.as<std::string>());
    if (!parsed || *parsed > 1h) refuse(parsed ? "it is over an hour" : parsed.error().message);
    limit.interval = *parsed;
  };
  read_keys(node, {{"interval", interval}, {"burst", into(limit.burst)}});
  if (limit.interval != Duration::zero() && (limit.burst < 1 || limit.burst > kLargestBurst)) {
    refuse(fmt::format("burst must be from 1 to {}", kLargestBurst));
  }
  return limit;
}

// yaml-cpp knows only LF and CRLF as line ends, stops at some control characters, and reads one document. Each of
// those would hide the rest of the file, and with it a password.
YAML::Node load_whole(std::string_view yaml) {
  std::string text;
  unsigned number = 0;
  for (const std::string_view line : split_lines(yaml)) {
    ++number;
    const auto is_control = [](unsigned char c) { return c < ' ' && c != '\t'; };
    const auto is_in_line = [&](std::string_view line_end) { return line.find(line_end) != std::string_view::npos; };
    if (std::ranges::any_of(line, is_control) || is_in_line("\u0085") || is_in_line("\u2028") || is_in_line("\u2029")) {
      refuse(fmt::format("line {} holds a control character or an unusual line end", number));
    }
    text.append(line) += '\n';
  }
  const std::vector<YAML::Node> documents = formats::load_yaml_documents(text);
  const auto is_filled = [](const YAML::Node& document) { return !document.IsNull(); };
  if (std::ranges::count_if(documents, is_filled) > 1) {
    refuse("it holds more than one YAML document; remove the --- between them, and indent all top-level keys alike");
  }
  const auto filled = std::ranges::find_if(documents, is_filled);
  return filled != documents.end() ? *filled : YAML::Node();
}

}  // namespace

Result<WebConfig> parse_web_config(const std::string& yaml, const FileReader& read) {
  WebConfig config;
  const auto user = [&](const std::string& name, const YAML::Node& hash) {
    if (!is_bcrypt(hash.Scalar())) refuse("the password is not a bcrypt hash");
    config.users[name] = hash.Scalar();
  };
  try {
    read_keys(load_whole(yaml),
              {{"tls_server_config", [&](const YAML::Node& node) { config.tls = read_tls(node, read); }},
               {"http_server_config", [&](const YAML::Node& node) { read_http(node, config.headers); }},
               {"basic_auth_users", [&](const YAML::Node& node) { for_each_entry(node, user); }},
               {"rate_limit", [&](const YAML::Node& node) { config.rate_limit = read_rate_limit(node); }}});
  } catch (const std::exception& error) {
    return fail("{}", error.what());
  }
  return config;
}

}  // namespace ibx::web
