#include "infiniband_exporter/web/access_control.h"

#include <algorithm>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/web/basic_auth.h"

namespace ibx::web {
namespace {

constexpr std::size_t kFileLimit = 4 * kMebibyte;

std::optional<std::string> contents(const Result<std::string>& file) {
  return file ? std::optional(*file) : std::nullopt;
}

bool verifies_clients(const WebConfig& config) {
  return config.tls && config.tls->client_auth_type == "RequireAndVerifyClientCert";
}

// A file that is half written, or a template with an empty loop, is often valid. It must not open the door.
Result<> may_change(const WebConfig& from, const WebConfig& to) {
  const auto names_clients = [](const WebConfig& config) {
    return config.tls && !config.tls->client_allowed_sans.empty();
  };
  if (from.tls.has_value() != to.tls.has_value())
    return fail("tls_server_config: switching TLS on or off takes a restart");
  if (!from.users.empty() && to.users.empty()) return fail("basic_auth_users: removing the last user takes a restart");
  if ((verifies_clients(from) && !verifies_clients(to)) || (names_clients(from) && !names_clients(to))) {
    return fail("tls_server_config: dropping a check of client certificates takes a restart");
  }
  return {};
}

}  // namespace

struct AccessControl::Settings {
  Settings(WebConfig parsed, TlsContext context)
      : config(std::move(parsed)), tls(std::move(context)), auth(config.users) {}

  const WebConfig config;
  const TlsContext tls;
  BasicAuth auth;
};

AccessControl::AccessControl(std::string path)
    : path_(std::move(path)), current_tls_([this] { return current()->tls; }) {}

AccessControl::~AccessControl() = default;

Result<std::unique_ptr<AccessControl>> AccessControl::create(const std::string& path) {
  std::unique_ptr<AccessControl> access(new AccessControl(path));
  auto settings = access->load();
  if (!settings) return fail("{}: {}", path, settings.error().message);
  access->settings_ = std::move(*settings);
  if (access->settings_->tls) access->listener_context_ = make_listener_context(access->current_tls_);
  return access;
}

Result<std::shared_ptr<AccessControl::Settings>> AccessControl::load() {
  files_.clear();
  const auto read = [&](const std::string& path) {
    auto text = read_text_file(path, kFileLimit);
    files_[path] = contents(text);
    return text;
  };
  const auto yaml = read(path_);
  if (!yaml) return fail(yaml.error());
  const std::string directory = path_.substr(0, path_.rfind('/') + 1);
  auto config = parse_web_config(
      *yaml, [&](const std::string& path) { return read(path.starts_with('/') ? path : directory + path); });
  if (!config) return fail(config.error());
  if (const auto allowed = settings_ ? may_change(settings_->config, *config) : Result<>(); !allowed)
    return fail(allowed.error());
  auto tls = config->tls ? make_tls_context(*config->tls) : TlsContext();
  if (!tls) return fail(tls.error());
  return std::make_shared<Settings>(std::move(*config), std::move(*tls));
}

// Contents are compared, not times: the files are small, and a time can miss a quick second edit.
std::shared_ptr<AccessControl::Settings> AccessControl::current() {
  const std::scoped_lock lock(mutex_);
  const auto is_unchanged = [](const auto& file) {
    return contents(read_text_file(file.first, kFileLimit)) == file.second;
  };
  if (std::ranges::all_of(files_, is_unchanged)) return settings_;
  if (auto settings = load()) {
    settings_ = std::move(*settings);
    log::info("reloaded the web configuration", {{"file", path_}});
  } else {
    log::error("keeping the last good web configuration", {{"file", path_}, {"err", settings.error().message}});
  }
  return settings_;
}

bool AccessControl::is_within_rate(const RateLimit& limit) {
  if (limit.interval == Duration::zero()) return true;
  const Time now = Steady::now();
  const std::scoped_lock lock(mutex_);
  const Time full_at = std::max(bucket_full_at_, now) + limit.interval;
  if (full_at - now > limit.interval * static_cast<Duration::rep>(limit.burst)) return false;
  bucket_full_at_ = full_at;
  return true;
}

bool AccessControl::knows_every_user() {
  const std::shared_ptr<Settings> settings = current();
  return !settings->config.users.empty() || verifies_clients(settings->config);
}

Response AccessControl::handle(const Request& request, const Handler& handler) {
  const std::shared_ptr<Settings> settings = current();
  Response response;
  if (!is_within_rate(settings->config.rate_limit)) {
    response = Response::plain(429, "Too many requests.");
  } else if (!settings->auth.allows(request.header("authorization"))) {
    response = Response::plain(401, "Unauthorized.");
    response.headers["WWW-Authenticate"] = "Basic realm=\"infiniband_exporter\"";
  } else {
    Request known = request;
    if (!settings->config.users.empty()) known.user = BasicAuth::user_in(request.header("authorization"));
    response = handler(known);
  }
  for (const auto& [name, value] : settings->config.headers) {
    std::string& header = response.headers[name];
    header += header.empty() ? value : ", " + value;  // Two policies both apply, so the page keeps its own.
  }
  return response;
}

}  // namespace ibx::web
