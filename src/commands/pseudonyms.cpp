#include "infiniband_exporter/commands/pseudonyms.h"

#include <arpa/inet.h>
#include <endian.h>
#include <unistd.h>

#include <cstring>

#include "infiniband_exporter/base/pattern.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/harmless.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::app {
namespace {

constexpr Guid kFirstPseudoGuid = 0x0200000000000000;  // Locally administered, so no vendor's.

bool is_among(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

bool is_in_word(std::string_view text, std::size_t at) { return at < text.size() && is_word_letter(text[at]); }

const std::regex& address_pattern() {
  static const std::regex address = compile_pattern(R"(0x[0-9a-f]{16}|[0-9a-f]{4}(:[0-9a-f]{4}){3,7})");
  return address;
}

// Such as "gpu-[01-08]". Empty if the text begins with none.
std::string_view hostlist_at(std::string_view text) {
  const auto is_of_name = [](unsigned char letter) { return is_word_letter(letter) || letter == '-' || letter == '.'; };
  const std::size_t open = std::ranges::find_if_not(text, is_of_name) - text.begin();
  const std::size_t close = text.find_first_not_of("0123456789,-", open + 1);
  const bool is_list = open > 0 && close != std::string_view::npos && text[open] == '[' && text[close] == ']';
  return is_list ? text.substr(0, close + 1) : "";
}

// Calls `visit` with the key and the value of each string, and stores what it returns.
template <class Visit>
void for_each_string(answers::Json& json, std::string_view key, Visit visit) {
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
    for (const char letter : replaced) {
      if (letter == '\n' || letter == '"' || letter == '\\') result += '\\';
      result += letter == '\n' ? 'n' : letter;
    }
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

std::string Pseudonyms::learn_word(const std::string& word, std::string_view kind) {
  if (word.empty()) return "";
  const auto [entry, is_new] = words_.try_emplace(word);
  if (is_new) entry->second = fmt::format("{}{}", kind, ++counts_[kind]);
  lengths_.insert(word.size());
  return entry->second;
}

// The adapters of one host stay together, and keep their kernel names.
void Pseudonyms::learn_name(const std::string& name, bool is_switch) {
  const std::size_t space = name.find(' ');
  const bool names_host = !is_switch && space != std::string::npos && is_kernel_name(name.substr(space + 1));
  const std::string word = names_host ? name.substr(0, space) : name;
  if (is_kernel_name(word)) return;
  learn_word(word, is_switch ? "switch" : "host");
  // Messages call a managed switch by a part of its name.
  if (const std::string shown = display_name(name, 0, false);
      is_switch && !shown.empty() && words_.emplace(shown, words_[word]).second)
    lengths_.insert(shown.size());
}

void Pseudonyms::learn(std::string_view key, const std::string& value) {
  if (key.ends_with("guid") && value.starts_with("0x")) guids_.emplace(parse_hex(value).value_or(0), 0);
  if (key == "serial_number") learn_word(value, "SERIAL");
  if (is_among(key, {"user", "by", "label", "comment", "match", "file"})) learn_word(value, "text");
  if (is_among(key, {"name", "peer", "switch", "hca", "uplink", "host", "lost_host"}))
    learn_name(value, key == "switch");
}

void Pseudonyms::learn_json(const answers::Json& json) {
  answers::Json copy = json;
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

// A GUID, or a GID, which holds a GUID, a MAC or an IP address.
std::string Pseudonyms::hide_address(std::string digits) {
  std::erase(digits, ':');
  std::string hidden = format_guid(hide_guid(parse_hex(digits.substr(digits.size() - 16)).value_or(0)));
  if (digits.starts_with("0x")) return hidden;
  hidden =
      fmt::format("{}:{}:{}:{}", hidden.substr(2, 4), hidden.substr(6, 4), hidden.substr(10, 4), hidden.substr(14));
  if (digits.size() == 16) return hidden;
  return (digits.starts_with("fe80") ? "fe80:0000:0000:0000:" : "fd00:0000:0000:0000:") + hidden;
}

// Each name in it gets its pseudonym, or the numbers between the brackets would stay.
std::string Pseudonyms::hide_hostlist(std::string_view list) {
  std::vector<std::string> names = formats::expand_hostlist(list).value_or(std::vector{std::string(list)});
  for (std::string& name : names) name = learn_word(name, "host");
  return formats::fold_hostlist(names);
}

// The longest of the words that were learnt, where one begins here.
const std::pair<const std::string, std::string>* Pseudonyms::word_at(std::string_view text) const {
  for (const std::size_t length : lengths_) {
    if (length > text.size() || (is_in_word(text, length - 1) && is_in_word(text, length))) continue;
    if (const auto word = words_.find(text.substr(0, length)); word != words_.end()) return &*word;
  }
  return nullptr;
}

std::string Pseudonyms::hide(std::string_view key, const std::string& value) {
  if (is_harmless_key(key)) return value;
  if (const auto known = hidden_.find(value); known != hidden_.end()) return known->second;
  const std::string text = without_ip_addresses(value);
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    std::size_t length = std::max<std::size_t>(std::ranges::find_if_not(rest, is_word_letter) - rest.begin(), 1);
    std::match_results<std::string_view::iterator> found;
    if (const auto* word = word_at(rest); word != nullptr && !rest.substr(word->first.size()).starts_with('[')) {
      result += word->second;
      length = word->first.size();
    } else if (std::regex_search(rest.begin(), rest.end(), found, address_pattern(),
                                 std::regex_constants::match_continuous)) {
      result += hide_address(found.str());
      length = found.length();
    } else if (const std::string_view list = hostlist_at(rest); !list.empty()) {
      result += hide_hostlist(list);
      length = list.size();
    } else {
      const std::string word(rest.substr(0, length));
      result += !is_in_word(rest, 0) || is_harmless_word(word) ? word : learn_word(word, "word");
    }
    rest.remove_prefix(length);
  }
  return hidden_[value] = result;
}

void Pseudonyms::hide_json(answers::Json& json) {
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
    std::fill_n(field, length, 0);
    (word_at(text) != nullptr ? hide("", text) : learn_word(text, "text")).copy(field, length);
  }
}

}  // namespace ibx::app
