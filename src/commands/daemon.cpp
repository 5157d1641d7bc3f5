#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "infiniband_exporter/app/routes.h"
#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/site_directory.h"
#include "infiniband_exporter/web/access_control.h"
#include "infiniband_exporter/web/listen_address.h"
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

// The files that the settings name are read again, also under new names. Any other change takes a restart.
void reload(const Config& running, Exporter& exporter) {
  const auto fresh = parse_command_line(running.arguments);
  if (!fresh) return log::error("keeping the running settings", {{"err", fresh.error().message}});
  exporter.reload(*fresh);

  const std::set<std::string> before(running.file_arguments.begin(), running.file_arguments.end());
  const std::set<std::string> after(fresh->file_arguments.begin(), fresh->file_arguments.end());
  std::vector<std::string> changed;
  std::ranges::set_symmetric_difference(before, after, std::back_inserter(changed));
  std::set<std::string> keys;
  for (const std::string& flag : changed) keys.insert(flag.substr(2, flag.find('=') - 2));
  for (const char* file : {"ibnetdiscover.node-name-map", "fabric.expected-topology", "findings.silences"})
    keys.erase(file);
  if (!keys.empty())
    log::warn("some changed settings take a restart", {{"keys", join({keys.begin(), keys.end()}, ",")}});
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
  // Before anything is read, so that a mistake gets its own message and no other.
  for (const std::string& address : config.listen_addresses) {
    if (const auto valid = web::to_civetweb_address(address, /*ipv6_works=*/true); !valid) return fail(valid.error());
  }
  const auto exporter = Exporter::create(config);
  if (!exporter) return fail(exporter.error());
  const auto responder = config.probe.listen_address.empty()
                             ? nullptr
                             : probe::Responder::start(config.probe.listen_address, config.probe.allowed);
  if (!responder) return fail(responder.error());
  Routes routes(config, **exporter, all_queries(), responder->get());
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
  const Descriptor announcement = announce_daemon(config, (*server)->ports().front());
  notify_systemd("READY=1");

  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) reload(config, **exporter);
  log::info("stopping");
  notify_systemd("STOPPING=1");
  exit_soon();
  return {};
}

}  // namespace ibx::app
