#include "infiniband_exporter/web/server.h"

#include <civetweb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/metrics/gzip.h"
#include "infiniband_exporter/web/listen_address.h"

namespace ibx::web {
namespace {

// Debian's binary has no IPv6, and crashes on its first HTTPS request.
#ifdef INFINIBAND_EXPORTER_OWN_CIVETWEB
constexpr bool kOwnCivetWeb = true;
#else
constexpr bool kOwnCivetWeb = false;
#endif

// A slow client holds a worker, so each is given up on in time.
constexpr const char* kIdleMilliseconds = "10000";
constexpr const char* kRequestBytes = "16384";
constexpr Duration kLongestBody = 1min;

// CivetWeb tells why it could not start only through its log, on the starting thread.
thread_local std::string* start_error = nullptr;

bool ipv6_works() { return kOwnCivetWeb && Descriptor(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

// The kernel then keeps a connection to itself until it has sent something, so an idle one holds no worker. CivetWeb
// does not hand out its sockets, and this process has no others that listen.
void defer_idle_connections() {
  constexpr int kSeconds = 3600;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const auto descriptor = static_cast<int>(parse_decimal(entry.path().filename().string()).value_or(0));
    int is_listening = 0;
    socklen_t size = sizeof is_listening;
    if (::getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &size) == 0 && is_listening != 0)
      ::setsockopt(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSeconds, sizeof kSeconds);
  }
}

Result<std::string> read_body(mg_connection* connection, std::size_t limit) {
  const Time deadline = Steady::now() + kLongestBody;
  bool is_too_long = std::cmp_greater(mg_get_request_info(connection)->content_length, limit);
  std::string body;
  std::array<char, 16384> buffer{};
  for (int count = 0; !is_too_long && (count = mg_read(connection, buffer.data(), buffer.size())) != 0;) {
    if (count < 0 || Steady::now() > deadline) return fail("the request's body did not arrive");
    is_too_long = body.append(buffer.data(), count).size() > limit;
  }
  if (is_too_long) return fail("the request's body has more than {} bytes", limit);
  return body;
}

Request read_request(mg_connection* connection) {
  const mg_request_info& info = *mg_get_request_info(connection);
  Request request{info.request_method, info.local_uri != nullptr ? info.local_uri : ""};
  if (info.query_string != nullptr) request.query = parse_query(info.query_string);
  for (int index = 0; index < info.num_headers; ++index) {
    request.headers.emplace(to_lower(info.http_headers[index].name), info.http_headers[index].value);
  }
  if (info.client_cert != nullptr && info.client_cert->subject != nullptr)
    request.user = valid_utf8(info.client_cert->subject);
  request.read_body = [connection](std::size_t limit) { return read_body(connection, limit); };
  return request;
}

bool write(mg_connection* connection, std::string_view bytes) {
  return bytes.empty() || mg_write(connection, bytes.data(), bytes.size()) == static_cast<int>(bytes.size());
}

// The head is held back until the body has its first bytes, so that a failure before then can still be a 500.
class Reply {
 public:
  Reply(mg_connection* connection, const Request& request)
      : connection_(connection),
        request_(request),
        chunked_(std::string_view(mg_get_request_info(connection)->http_version) != "1.0"),
        gzip_(request.accepts_gzip()) {}

  bool has_begun() const { return has_begun_; }

  void send(Response response) {
    head_ = head_of(response);
    if (request_.method == "HEAD") {
      put("");
    } else if (response.stream) {
      stream(response.stream);
    } else {
      put(response.text);
    }
  }

 private:
  std::string head_of(Response& response) const {
    Headers& headers = response.headers;
    headers.insert({{"Content-Type", response.content_type},
                    {"Connection", "close"},
                    {"Cache-Control", "no-store"},
                    {"X-Content-Type-Options", "nosniff"}});
    if (!response.stream) headers["Content-Length"] = std::to_string(response.text.size());
    if (response.stream && chunked_) headers["Transfer-Encoding"] = "chunked";
    if (response.stream && gzip_) headers["Content-Encoding"] = "gzip";
    std::string head =
        fmt::format("HTTP/1.1 {} {}\r\n", response.status, mg_get_response_code_text(connection_, response.status));
    for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
    return head + "\r\n";
  }

  bool put(std::string_view bytes) {
    return (std::exchange(has_begun_, true) || write(connection_, head_)) && write(connection_, bytes);
  }

  void stream(const Response::Body& body) {
    const Time deadline = Steady::now() + kLongestBody;
    const metrics::Sink sink = [&](std::string_view bytes) {
      if (Steady::now() > deadline) return false;
      if (!chunked_ || bytes.empty()) return put(bytes);
      return put(fmt::format("{:x}\r\n", bytes.size())) && put(bytes) && put("\r\n");
    };
    const bool is_whole = gzip_ ? metrics::write_gzipped(body, sink) : body(sink);
    // Without its last chunk, a client knows that the body was cut short.
    if (is_whole) put(chunked_ ? "0\r\n\r\n" : "");
  }

  mg_connection* connection_;
  const Request& request_;
  const bool chunked_;
  const bool gzip_;
  std::string head_;
  bool has_begun_ = false;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::start(const std::vector<std::string>& addresses, Handler handler,
                                              void* tls_context, unsigned workers) {
  if (tls_context != nullptr && !kOwnCivetWeb) {
    return fail("this build uses the system's CivetWeb, whose TLS is broken; run scripts/setup and build again");
  }
  std::vector<std::string> listeners;
  for (const std::string& address : addresses) {
    const auto listener = to_civetweb_address(address, ipv6_works());
    if (!listener) return fail(listener.error());
    listeners.push_back(*listener + (tls_context != nullptr ? "s" : ""));
  }
  const std::string listening_ports = join(listeners, ",");
  const std::string threads = std::to_string(workers);
  auto options =
      std::to_array<const char*>({"listening_ports", listening_ports.c_str(), "num_threads", threads.c_str(),
                                  "request_timeout_ms", kIdleMilliseconds, "max_request_size", kRequestBytes,
                                  "tcp_nodelay", "1", "listen_backlog", "4096", "decode_query_string", "no", nullptr});
  mg_callbacks callbacks{};
  callbacks.begin_request = on_request;
  callbacks.init_thread = [](const mg_context* context, int kind) -> void* {
    constexpr int kWorker = 1;
    if (kind == kWorker) static_cast<Server*>(mg_get_user_data(context))->slow_clients_.add_worker();
    return nullptr;
  };
  callbacks.connection_close = [](const mg_connection* /*connection*/) { SlowClients::start_next_connection(); };
  callbacks.log_message = on_message;
  callbacks.external_ssl_ctx = on_tls_context;

  std::unique_ptr<Server> server(new Server(workers));
  server->handler_ = std::move(handler);
  server->tls_context_ = tls_context;
  mg_init_library(tls_context != nullptr ? MG_FEATURES_TLS : MG_FEATURES_DEFAULT);
  std::string error;
  start_error = &error;
  server->context_ = mg_start(&callbacks, server.get(), options.data());
  start_error = nullptr;
  if (server->context_ == nullptr) return fail("cannot listen on {}: {}", join(addresses, ", "), error);
  defer_idle_connections();
  return server;
}

Server::~Server() {
  if (context_ != nullptr) mg_stop(context_);
}

std::vector<int> Server::ports() const {
  std::array<mg_server_port, 64> listeners{};
  const int count = mg_get_server_ports(context_, listeners.size(), listeners.data());
  std::vector<int> numbers;
  for (const mg_server_port& listener : std::span(listeners).first(std::max(count, 0)))
    numbers.push_back(listener.port);
  return numbers;
}

int Server::on_request(mg_connection* connection) {
  const mg_request_info& info = *mg_get_request_info(connection);
  const Request request = read_request(connection);
  Reply reply(connection, request);
  try {
    Response response = static_cast<Server*>(info.user_data)->handler_(request);
    const int status = response.status;
    reply.send(std::move(response));
    SlowClients::note_answered();
    return status;
  } catch (const std::exception& exception) {
    log::error("a request failed", {{"path", request.path}, {"err", exception.what()}});
    if (!reply.has_begun()) reply.send(Response::plain(500, "The request failed; the exporter's log says why."));
    return 500;
  }
}

int Server::on_message(const mg_connection* /*connection*/, const char* message) {
  if (start_error == nullptr) {
    log::debug("web server", {{"text", message}});
  } else if (start_error->empty()) {
    *start_error = message;
  }
  return 1;
}

int Server::on_tls_context(void** context, void* server) {
  *context = static_cast<Server*>(server)->tls_context_;
  return *context != nullptr ? 1 : 0;
}

}  // namespace ibx::web
