#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/metrics/sink.h"

namespace ibx::web {

using Headers = std::map<std::string, std::string, std::less<>>;

struct Request {
  std::string method;
  std::string path;
  std::vector<std::pair<std::string, std::string>> query{};  // Decoded.
  Headers headers{};                                         // Names in lower case.
  std::string user{};  // From its password, or else from its certificate. Empty if it has shown neither.
  // Call it once at most. It fails for a body of more than `limit` bytes.
  std::function<Result<std::string>(std::size_t limit)> read_body{};

  std::vector<std::string> parameters(std::string_view name) const;
  std::string parameter(std::string_view name) const;  // Several are joined by commas.
  std::string_view header(std::string_view lower_case_name) const;
  bool accepts_gzip() const;
  // A page of another site has made a browser send it, perhaps with the user's password.
  bool is_from_another_site() const;
};

std::vector<std::pair<std::string, std::string>> parse_query(std::string_view text);

struct Response {
  using Body = std::function<bool(const metrics::Sink&)>;  // False if it was cut short.

  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  Headers headers{};
  std::string text{};
  Body stream{};  // In place of `text`: sent as it is made, and compressed for clients that take gzip.

  static Response plain(int status, std::string_view line) {
    return {.status = status, .text = std::string(line) + '\n'};
  }
};

using Handler = std::function<Response(const Request&)>;

}  // namespace ibx::web
