#include "infiniband_exporter/web/http.h"

#include <civetweb.h>

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::web {
namespace {

std::string url_decode(std::string_view text) {
  if (text.empty()) return {};
  std::string decoded(text.size() + 1, '\0');
  const int length = mg_url_decode(text.data(), static_cast<int>(text.size()), decoded.data(),
                                   static_cast<int>(decoded.size()), /*is_form_url_encoded=*/1);
  decoded.resize(static_cast<std::size_t>(std::max(length, 0)));
  return decoded;
}

}  // namespace

std::vector<std::string> Request::parameters(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : query) {
    if (key == name) values.push_back(value);
  }
  return values;
}

std::string Request::parameter(std::string_view name) const { return join(parameters(name), ","); }

std::string_view Request::header(std::string_view lower_case_name) const {
  const auto found = headers.find(lower_case_name);
  return found != headers.end() ? std::string_view(found->second) : std::string_view();
}

bool Request::accepts_gzip() const {
  return std::ranges::any_of(split(header("accept-encoding"), ','), [](std::string_view coding) {
    const auto parts = split(coding, ';');
    std::string_view quality = trim(parts.back());
    const bool refused = consume(quality, "q=") && parse_double(quality) == 0.0;
    return to_lower(trim(parts.front())) == "gzip" && !refused;
  });
}

// Browsers set both headers themselves, and a page cannot. Other programs send neither.
bool Request::is_from_another_site() const {
  if (const std::string_view site = header("sec-fetch-site"); !site.empty())
    return site != "same-origin" && site != "none";
  std::string_view origin = header("origin");
  if (origin.empty()) return false;
  return (!consume(origin, "http://") && !consume(origin, "https://")) || to_lower(origin) != to_lower(header("host"));
}

std::vector<std::pair<std::string, std::string>> parse_query(std::string_view text) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string_view part : split(text, '&')) {
    if (part.empty()) continue;
    const std::string_view name = part.substr(0, part.find('='));
    pairs.emplace_back(url_decode(name), url_decode(part.substr(std::min(name.size() + 1, part.size()))));
  }
  return pairs;
}

}  // namespace ibx::web
