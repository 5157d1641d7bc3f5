#include "infiniband_exporter/commands/pseudonyms.h"

#include <arpa/inet.h>
#include <endian.h>
#include <unistd.h>

#include <cstring>

#include "infiniband_exporter/base/pattern.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

constexpr Guid kFirstPseudoGuid = 0x0200000000000000;  // Locally administered, so no vendor's.

bool is_among(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

bool is_word_letter(std::string_view text, std::size_t at) {
  return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
}

// Calls `visit` with the key and the value of each string, and stores what it returns.
template <class Visit>
void for_each_string(api::Json& json, std::string_view key, Visit visit) {
  if (json.is_string()) json = visit(key, json.get<std::string>());
  if (!json.is_structured()) return;
  for (auto member = json.begin(); member != json.end(); ++member)
    for_each_string(*member, json.is_object() ? std::string_view(member.key()) : key, visit);
}

// IPv4 addresses, and IPv6 ones in their short spelling, as in the URL of a daemon that did not answer.
std::string without_ip_addresses(const std::string& text) {
  static const std::regex candidate =
      compile_pattern(R"(\d{1,3}(\.\d{1,3}){3}|[0-9a-fA-F:]{0,39}::[0-9a-fA-F:.]{1,45})");
  if (std::ranges::count(text, '.') < 3 && text.find("::") == std::string::npos) return text;
  std::string result;
  auto rest = text.begin();
  for (std::smatch found; std::regex_search(rest, text.end(), found, candidate); rest = found[0].second) {
    in6_addr parsed{};
    const std::string address = found.str();
    result += found.prefix().str() +
              (::inet_pton(found[1].matched ? AF_INET : AF_INET6, address.c_str(), &parsed) == 1 ? "ADDRESS" : address);
  }
  return result.append(rest, text.end());
}

// The same as for_each_string() for the labels of an exposition. A pseudonym needs no escaping, and what stays keeps
// its own.
template <class Visit>
std::string with_each_label(std::string_view text, Visit visit) {
  std::string result;
  for (std::size_t equals = 0; (equals = text.find("=\"")) != std::string_view::npos;) {
    const std::size_t key_at = text.find_last_of("{,", equals) + 1;
    std::string value;
    std::size_t end = equals + 2;
    for (; end < text.size() && text[end] != '"'; ++end) {
      const bool is_escaped = text[end] == '\\' && end + 1 < text.size();
      if (is_escaped) ++end;
      value += is_escaped && text[end] == 'n' ? '\n' : text[end];
    }
    const std::string replaced = visit(text.substr(key_at, equals - key_at), value);
    result += text.substr(0, equals + 2);
    for (const char letter : replaced)
      result += letter == '\n' ? "\\n" : letter == '"' ? "\\\"" : letter == '\\' ? "\\\\" : std::string(1, letter);
    result += '"';
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result += text;
}

}  // namespace

Pseudonyms::Pseudonyms() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  learn_name(host.data(), /*is_switch=*/false);
}

void Pseudonyms::learn_word(const std::string& word, std::string_view kind) {
  if (word.empty() || words_.contains(word)) return;
  words_[word] = fmt::format("{}{}", kind, ++counts_[kind]);
  lengths_.insert(word.size());
}

// The adapters of one host stay together, and keep their kernel names.
void Pseudonyms::learn_name(const std::string& name, bool is_switch) {
  static const std::regex host_and_adapter = compile_pattern(R"((\S+) ([a-z0-9]{3,6}_\d+|HCA-\d+|ibp\d\w*))");
  std::smatch parts;
  const bool names_host = !is_switch && std::regex_match(name, parts, host_and_adapter);
  learn_word(names_host ? parts[1].str() : name, is_switch ? "switch" : "host");
}

void Pseudonyms::learn(std::string_view key, const std::string& value) {
  if (key.ends_with("guid") && value.starts_with("0x")) guids_.emplace(parse_hex(value).value_or(0), 0);
  if (key == "serial_number") learn_word(value, "SERIAL");
  if (is_among(key, {"user", "label", "comment", "match"})) learn_word(value, "text");
  if (is_among(key, {"name", "peer", "switch", "hca", "uplink", "lost_host"})) learn_name(value, key == "switch");
}

void Pseudonyms::learn_json(const api::Json& json) {
  api::Json copy = json;
  for_each_string(copy, "", [&](std::string_view key, const std::string& value) { return learn(key, value), value; });
}

void Pseudonyms::learn_metrics(std::string_view text) {
  with_each_label(text, [&](std::string_view key, const std::string& value) { return learn(key, value), value; });
}

Guid Pseudonyms::hide_guid(Guid guid) {
  if (guid == 0) return 0;
  if (last_guid_ == 0) {
    last_guid_ = kFirstPseudoGuid;
    for (auto& [original, pseudonym] : guids_) pseudonym = ++last_guid_;
  }
  Guid& pseudonym = guids_[guid];
  return pseudonym != 0 ? pseudonym : pseudonym = ++last_guid_;
}

// GUIDs, and GIDs, which hold a GUID, a MAC or an IP address.
std::string Pseudonyms::hide_addresses(const std::string& text) {
  static const std::regex address = compile_pattern(R"(0x[0-9a-f]{16}|[0-9a-f]{4}(:[0-9a-f]{4}){3,7})");
  if (text.size() == format_guid(0).size() && text.starts_with("0x") && parse_hex(text))
    return format_guid(hide_guid(*parse_hex(text)));
  if (text.find("0x") == std::string::npos && std::ranges::count(text, ':') < 3) return text;
  std::string result;
  auto rest = text.begin();
  for (std::smatch found; std::regex_search(rest, text.end(), found, address); rest = found[0].second) {
    std::string digits = found.str();
    std::erase(digits, ':');
    const bool is_gid = digits.size() > format_guid(0).size();
    std::string hidden = format_guid(hide_guid(parse_hex(digits.substr(digits.size() - 16)).value_or(0)));
    if (!digits.starts_with("0x"))
      hidden =
          fmt::format("{}:{}:{}:{}", hidden.substr(2, 4), hidden.substr(6, 4), hidden.substr(10, 4), hidden.substr(14));
    if (is_gid) hidden.insert(0, digits.starts_with("fe80") ? "fe80:0000:0000:0000:" : "fd00:0000:0000:0000:");
    result += found.prefix().str() + hidden;
  }
  return result.append(rest, text.end());
}

std::string Pseudonyms::hide(std::string_view key, const std::string& value) {
  if (is_among(key, {"check", "severity", "type", "state", "status", "advice", "collector", "port", "role", "rate",
                     "lid", "uplink_lid", "uplink_port", "time", "since", "attribute", "bytes", "code", "flag"}))
    return value;
  const bool is_version = key.starts_with("firmware") || key.ends_with("version");
  const std::string text = hide_addresses(is_version ? value : without_ip_addresses(value));
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    auto word = words_.end();
    const bool is_inside_word = at > 0 && is_word_letter(text, at - 1) && is_word_letter(text, at);
    for (auto length = lengths_.begin(); !is_inside_word && word == words_.end() && length != lengths_.end();
         ++length) {
      if (at + *length <= text.size() &&
          !(is_word_letter(text, at + *length - 1) && is_word_letter(text, at + *length)))
        word = words_.find(std::string_view(text).substr(at, *length));
    }
    result += word != words_.end() ? word->second : text.substr(at, 1);
    at += word != words_.end() ? word->first.size() : 1;
  }
  return result;
}

void Pseudonyms::hide_json(api::Json& json) {
  for_each_string(json, "", [&](std::string_view key, const std::string& value) { return hide(key, value); });
}

std::string Pseudonyms::hide_metrics(std::string_view text) {
  return with_each_label(text, [&](std::string_view key, const std::string& value) { return hide(key, value); });
}

void Pseudonyms::hide_reply(sources::RawReply& reply) {
  for (const auto& [kind, at, length] : reply.private_parts) {
    char* const field = reinterpret_cast<char*>(reply.bytes.data() + at);
    if (kind == sources::RawReply::Private::Kind::guid) {
      Guid guid = 0;
      std::memcpy(&guid, field, sizeof guid);
      guid = htobe64(hide_guid(be64toh(guid)));
      std::memcpy(field, &guid, sizeof guid);
      continue;
    }
    const std::string text = valid_utf8(trim({field, ::strnlen(field, length)}));
    if (hide("", text) == text) learn_word(text, "text");
    std::fill_n(field, length, 0);
    hide("", text).copy(field, length);
  }
}

}  // namespace ibx::app
