#include "infiniband_exporter/web/basic_auth.h"

#include <crypt.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <memory>

#include "infiniband_exporter/base/text.h"

namespace ibx::web {
namespace {

constexpr std::size_t kMostCached = 256;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::string decode_base64(std::string_view text) {
  std::string decoded(text.size(), '\0');
  const int length =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(decoded.data()), bytes_of(text), static_cast<int>(text.size()));
  const auto padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  decoded.resize(static_cast<std::size_t>(std::max(length - padding, 0)));
  return decoded;
}

std::string digest_of(std::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(bytes_of(text), text.size(), reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace

std::string BasicAuth::user_in(std::string_view authorization) {
  next_word(authorization);
  const std::string credentials = decode_base64(trim(authorization));
  return valid_utf8(credentials.substr(0, credentials.find(':')));
}

bool BasicAuth::allows(std::string_view authorization) {
  if (users_.empty()) return true;
  if (to_lower(next_word(authorization)) != "basic") return false;
  const std::string credentials = decode_base64(trim(authorization));
  const std::string digest = digest_of(credentials);
  std::unique_lock lock(cache_mutex_);
  if (accepted_.contains(digest)) return true;
  lock.unlock();
  if (!verify(credentials)) return false;
  lock.lock();
  if (accepted_.size() >= kMostCached) accepted_.clear();
  accepted_.insert(digest);
  return true;
}

bool BasicAuth::verify(std::string_view credentials) {
  const auto colon = credentials.find(':');
  if (colon == std::string_view::npos || credentials.find('\0') != std::string_view::npos) return false;
  const auto user = users_.find(std::string(credentials.substr(0, colon)));
  // An unknown user takes as long as a known one.
  const std::string& hash = (user != users_.end() ? user : users_.begin())->second;
  const auto workspace = std::make_unique<crypt_data>();
  const std::scoped_lock lock(bcrypt_mutex_);
  const char* result = crypt_r(std::string(credentials.substr(colon + 1)).c_str(), hash.c_str(), workspace.get());
  return user != users_.end() && result != nullptr && std::string_view(result).size() == hash.size() &&
         CRYPTO_memcmp(result, hash.data(), hash.size()) == 0;
}

}  // namespace ibx::web
