#include "infiniband_exporter/app/remote.h"

#include <httplib.h>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/formats/json_limits.h"

namespace ibx::app {
namespace {

constexpr Duration kTimeToConnect = 5s;
constexpr Duration kTimeToAnswer = 90s;  // The daemon may have to discover the fabric first.

struct Url {
  std::string origin;
  std::string path;  // Where a proxy serves the daemon.
  std::string query;
};

// Also takes the address of the page, or of /metrics, as it was copied from a browser.
Result<Url> parse_url(std::string_view text) {
  text = trim(text.substr(0, text.find('#')));
  const std::string_view query = text.substr(std::min(text.find('?'), text.size()));
  text.remove_suffix(query.size());
  const auto separator = text.find("://");
  const std::string scheme = separator == std::string_view::npos ? "http" : to_lower(text.substr(0, separator));
  if (separator != std::string_view::npos) text.remove_prefix(separator + 3);
  std::string host(text.substr(0, text.find('/')));
  text.remove_prefix(host.size());
  if (text.ends_with("/metrics")) text.remove_suffix(std::string_view("/metrics").size());
  if (text.ends_with('/')) text.remove_suffix(1);
  if (host.find('@') != std::string::npos)
    return fail("--url must not hold a password, which others could see; use --url.user and --url.password-file");
  const auto colon = host.ends_with(']') ? std::string::npos : host.rfind(':');
  const std::uint64_t port = colon == std::string::npos ? 1 : parse_decimal(host.substr(colon + 1)).value_or(0);
  if ((scheme != "http" && scheme != "https") || host.empty() || colon == 0 || port < 1 || port > 65535 ||
      (!host.starts_with('[') && host.find(':') != colon)) {
    return fail("--url is not an address such as http://head:9315");
  }
  if (separator == std::string_view::npos && colon == std::string::npos) host += ":9315";
  return Url{scheme + "://" + host, std::string(text), std::string(query)};
}

Result<> log_in(httplib::Client& client, const Remote& remote) {
  if (remote.user.empty() != remote.password_path.empty())
    return fail("--url.user and --url.password-file go together");
  if (remote.user.empty()) return {};
  const auto text = read_text_file(remote.password_path, kMebibyte);
  if (!text) return fail(text.error());
  const auto lines = split_lines(*text);
  client.set_basic_auth(remote.user, std::string(lines.empty() ? "" : lines.front()));
  return {};
}

std::string describe(httplib::Error error, const Url& url) {
  const bool tls = url.origin.starts_with("https");
  switch (error) {
    case httplib::Error::Connection:
    case httplib::Error::ConnectionTimeout:
      return "cannot connect; is the daemon running there?";
    case httplib::Error::SSLServerVerification:
      return "its certificate is not for this name, or not from a trusted authority; see --url.ca-file";
    case httplib::Error::SSLLoadingCerts:
      return "--url.ca-file holds no certificate";
    case httplib::Error::SSLConnection:
      return "TLS failed; does it speak plain http, or need --url.cert-file?";
    case httplib::Error::Canceled:
      return "its answer is too slow";
    default:
      return tls ? "it gave no answer; does it need --url.cert-file?" : "it gave no answer; does it need https://?";
  }
}

}  // namespace

std::string authority_of(const std::string& url) {
  const auto parsed = parse_url(url);
  if (!parsed) return "";
  const std::string authority = parsed->origin.substr(parsed->origin.find("//") + 2);
  const bool has_port = !authority.ends_with(']') && authority.find(':') != std::string::npos;
  return has_port ? authority : authority + (parsed->origin.starts_with("https") ? ":443" : ":80");
}

namespace {

Result<std::string> send_request(const Remote& remote, const std::string& route, const Parameters& parameters,
                                 Method method, const std::optional<std::string>& text) {
  const auto url = parse_url(remote.url);
  if (!url) return fail(url.error());
  httplib::Client client(url->origin, remote.certificate_path,
                         remote.key_path.empty() ? remote.certificate_path : remote.key_path);
  if (!client.is_valid()) return fail("--url.cert-file and --url.key-file are not a certificate and its key");
  if (const auto logged_in = log_in(client, remote); !logged_in) return fail(logged_in.error());
  if (!remote.ca_path.empty()) client.set_ca_cert_path(remote.ca_path);
  const Duration timeout = remote.timeout != Duration::zero() ? remote.timeout : kTimeToAnswer;
  client.set_connection_timeout(std::min(kTimeToConnect, timeout));
  client.set_read_timeout(timeout);
  client.set_url_encode(false);
  if (remote.on_socket) client.set_socket_options(remote.on_socket);

  httplib::Params given;
  std::ranges::copy_if(parameters, std::inserter(given, given.end()),
                       [](const auto& entry) { return !entry.second.empty(); });
  if (!remote.device.empty()) given.emplace("device", remote.device);
  if (remote.port != 0) given.emplace("port", std::to_string(remote.port));
  const std::string target = url->path + route + url->query;
  std::string body;
  httplib::Request request;
  request.method = std::array{"GET", "POST", "DELETE"}[static_cast<std::size_t>(method)];
  const bool is_form = method == Method::post && !text && !given.empty();
  request.path = given.empty() || is_form ? target : httplib::append_query_params(target, given);
  // The daemon then answers in time with what it has, and does not wait for a slow reading.
  if (remote.timeout != Duration::zero())
    request.set_header("X-Prometheus-Scrape-Timeout-Seconds", fmt::format("{}", to_seconds(timeout)));
  request.body = text.value_or("");
  if (is_form) {
    request.set_header("Content-Type", "application/x-www-form-urlencoded");
    request.body = httplib::append_query_params("", given).substr(1);
  }
  request.content_receiver = [&body, &remote, deadline = Steady::now() + 2 * timeout](
                                 const char* bytes, std::size_t count, auto... /*progress*/) {
    return body.append(bytes, count).size() <= remote.longest_answer && Steady::now() < deadline;
  };
  const auto response = client.send(request);
  if (body.size() > remote.longest_answer)
    return fail("{}: its answer has more than {} MiB", url->origin, remote.longest_answer / kMebibyte);
  if (!response) return fail("{}: {}", url->origin, describe(response.error(), *url));
  if (const auto within = formats::check_json_limits(body); !within)
    return fail("{}: {}", url->origin, within.error().message);
  if (response->status == 200) return body;
  if (response->status == 401)
    return fail("{}: it wants a password, or another one; see --url.user and --url.password-file", url->origin);
  if (response->status == 404) return fail("{}: it does not serve {}; is it this exporter?", url->origin, route);
  constexpr std::size_t kLongestComplaint = 500;
  return fail("{} answered {}: {}", url->origin, response->status, trim(body.substr(0, kLongestComplaint)));
}

}  // namespace

Result<std::string> fetch(const Remote& remote, const std::string& route, const Parameters& parameters, Method method,
                          const std::optional<std::string>& text) {
  return send_request(remote, route, parameters, method, text).map_error([&](Error error) {
    for (std::size_t at = 0; (at = error.message.find("--url.", at)) != std::string::npos; ++at)
      error.message.replace(at, 5, remote.flag);
    return error;
  });
}

}  // namespace ibx::app
