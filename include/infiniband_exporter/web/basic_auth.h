#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

namespace ibx::web {

// Checks Authorization headers against bcrypt hashes. Thread-safe.
class BasicAuth {
 public:
  explicit BasicAuth(std::map<std::string, std::string> users) : users_(std::move(users)) {}

  // True for any header if there are no users.
  bool allows(std::string_view authorization);

  // The name in a header, unchecked.
  static std::string user_in(std::string_view authorization);

 private:
  bool verify(std::string_view credentials);

  const std::map<std::string, std::string> users_;
  std::mutex cache_mutex_;
  std::set<std::string> accepted_;  // Digests of good credentials: bcrypt is too slow for every scrape.
  std::mutex bcrypt_mutex_;         // Guessers get one core at most.
};

}  // namespace ibx::web
