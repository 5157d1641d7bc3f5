#include "infiniband_exporter/web/http.h"

#include <civetweb.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/metrics/relay.h"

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

// ISA-L compresses this text several times faster than zlib, at about the same ratio.
class Gzip {
 public:
  Gzip() {
    isal_deflate_init(&stream_);
    stream_.gzip_flag = IGZIP_GZIP;
    stream_.level = 1;
    stream_.level_buf = workspace_.data();
    stream_.level_buf_size = static_cast<std::uint32_t>(workspace_.size());
    reset_output();
  }

  bool write(std::string_view bytes, bool last, const metrics::Sink& sink) {
    stream_.next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = static_cast<std::uint32_t>(bytes.size());
    stream_.end_of_stream = last ? 1 : 0;
    for (;;) {
      if (isal_deflate(&stream_) != COMP_OK) return false;
      const bool ended = stream_.internal_state.state == ZSTATE_END;
      if (ended || stream_.avail_out == 0) {
        if (!sink({reinterpret_cast<const char*>(output_.data()), output_.size() - stream_.avail_out})) return false;
        reset_output();
      }
      if (last ? ended : stream_.avail_in == 0) return true;
    }
  }

 private:
  void reset_output() {
    stream_.next_out = output_.data();
    stream_.avail_out = static_cast<std::uint32_t>(output_.size());
  }

  isal_zstream stream_{};
  std::array<std::uint8_t, ISAL_DEF_LVL1_SMALL> workspace_{};
  std::array<std::uint8_t, 65536> output_{};
};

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

bool write_gzipped(const Response::Body& body, const metrics::Sink& sink) {
  const auto gzip = std::make_unique<Gzip>();
  return metrics::relay(body, [&](std::string_view bytes) { return gzip->write(bytes, /*last=*/false, sink); }) &&
         gzip->write("", /*last=*/true, sink);
}

}  // namespace ibx::web
