#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "infiniband_exporter/web/tls.h"

namespace ibx::web {

// Enforces a web configuration file on every connection and request. The file, and those that it names, are read
// again when they change; a bad edit keeps the last good settings. Thread-safe.
class AccessControl {
 public:
  static Result<std::unique_ptr<AccessControl>> create(const std::string& path);
  ~AccessControl();

  // For Server::start; null without TLS.
  void* tls_context() const { return listener_context_.get(); }

  // Every request has a password, or a certificate that was verified. No later edit of the file can undo that.
  bool knows_every_user();
  Response handle(const Request& request, const Handler& handler);

 private:
  struct Settings;

  explicit AccessControl(std::string path);
  Result<std::shared_ptr<Settings>> load();
  std::shared_ptr<Settings> current();
  bool is_within_rate(const RateLimit& limit);

  const std::string path_;
  std::mutex mutex_;
  std::map<std::string, std::optional<std::string>> files_;  // What the latest load saw, good or bad.
  std::shared_ptr<Settings> settings_;
  Time bucket_full_at_{};
  std::function<TlsContext()> current_tls_;
  TlsContext listener_context_;
};

}  // namespace ibx::web
