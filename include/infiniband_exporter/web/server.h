#pragma once

#include <memory>
#include <string>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/web/http.h"
#include "infiniband_exporter/web/slow_clients.h"

struct mg_context;
struct mg_connection;

namespace ibx::web {

// An HTTP server on CivetWeb. Every request goes to the one handler, from many threads. Destroying the server
// waits for the requests in progress.
class Server {
 public:
  static constexpr unsigned kManyWorkers = 64;
  static constexpr unsigned kFewWorkers = 16;

  // With `tls_context` (an SSL_CTX that outlives the server), every address speaks HTTPS only.
  static Result<std::unique_ptr<Server>> start(const std::vector<std::string>& addresses, Handler handler,
                                               void* tls_context = nullptr, unsigned workers = kManyWorkers);
  ~Server();

  std::vector<int> ports() const;

 private:
  explicit Server(unsigned workers) : slow_clients_(workers) {}
  static int on_request(mg_connection* connection);
  static int on_message(const mg_connection* connection, const char* message);
  static int on_tls_context(void** context, void* server);

  SlowClients slow_clients_;
  Handler handler_;
  void* tls_context_ = nullptr;
  mg_context* context_ = nullptr;
};

}  // namespace ibx::web
