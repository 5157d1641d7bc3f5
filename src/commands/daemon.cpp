#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "infiniband_exporter/app/routes.h"
#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/version.h"
#include "infiniband_exporter/web/access_control.h"
#include "infiniband_exporter/web/server.h"

namespace ibx::app {
namespace {

constexpr Duration kShutdownLimit = 3s;

// sd_notify(3): one datagram, in a protocol that systemd keeps stable so that services need not link to it.
void notify_systemd(std::string_view state) {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = variable != nullptr ? variable : "";
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket) return;
  ::sendto(socket.get(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

// Threads inherit the mask, so this comes before any is started.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// A slow scrape or a read that is stuck in a driver must not keep the service from stopping.
void exit_soon() {
  std::thread([] {
    std::this_thread::sleep_for(kShutdownLimit);
    std::_Exit(EXIT_SUCCESS);
  }).detach();
}

}  // namespace

Result<> run_daemon(const Config& config) {
  const sigset_t signals = block_signals();
  const auto access = config.web_config_path.empty() ? nullptr : web::AccessControl::create(config.web_config_path);
  if (!access) return fail(access.error());
  if (config.admin_api && (!*access || !(*access)->knows_every_user())) {
    return fail(
        "--web.enable-admin-api needs a --web.config.file with basic_auth_users, or with client_auth_type: "
        "RequireAndVerifyClientCert");
  }
  const auto exporter = Exporter::create(config);
  if (!exporter) return fail(exporter.error());
  const auto responder = config.probe.listen_address.empty()
                             ? nullptr
                             : probe::Responder::start(config.probe.listen_address, config.probe.allowed);
  if (!responder) return fail(responder.error());
  Routes routes(config, **exporter, responder->get());
  const web::Handler open = [&](const web::Request& request) { return routes.handle(request); };
  const web::Handler guarded = [&](const web::Request& request) { return (*access)->handle(request, open); };
  void* const tls_context = *access ? (*access)->tls_context() : nullptr;
  // A compute node's scrapes are short, and its cores belong to jobs.
  const unsigned workers = (*exporter)->main().has_fabric() ? web::Server::kManyWorkers : web::Server::kFewWorkers;
  const auto server = web::Server::start(config.listen_addresses, *access ? guarded : open, tls_context, workers);
  if (!server) return fail(server.error());

  std::vector<std::string> ports;
  for (const int port : (*server)->ports()) ports.push_back(std::to_string(port));
  (*exporter)->main().log_start();
  log::info("listening", {{"event", std::string(event_type::kExporterStarted)},
                          {"address", join(config.listen_addresses, ",")},
                          {"port", join(ports, ",")},
                          {"tls", tls_context != nullptr ? "true" : "false"},
                          {"version", std::string(kVersion)}});
  (*exporter)->main().keep_reading();
  notify_systemd("READY=1");

  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) (*exporter)->reload();
  log::info("stopping");
  notify_systemd("STOPPING=1");
  exit_soon();
  return {};
}

}  // namespace ibx::app
