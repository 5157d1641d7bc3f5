#include "infiniband_exporter/web/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::web {
namespace {

template <auto Free>
struct Deleter {
  void operator()(auto* object) const { Free(object); }
};

template <class Object, void (*Free)(Object*)>
using Owned = std::unique_ptr<Object, Deleter<Free>>;
using Certificate = Owned<X509, X509_free>;

// What a connection needs besides the SSL_CTX, which owns it.
struct Extras {
  std::vector<std::string> allowed_sans;
  std::string curves;
};

int extras_index() {
  static const int index = SSL_CTX_get_ex_new_index(
      0, nullptr, nullptr, nullptr,
      [](void*, void* extras, CRYPTO_EX_DATA*, int, long, void*) { delete static_cast<Extras*>(extras); });
  return index;
}

Extras& extras_of(const SSL_CTX* context) {
  return *static_cast<Extras*>(SSL_CTX_get_ex_data(context, extras_index()));
}

Owned<BIO, BIO_free_all> reader_of(const std::string& pem) {
  return Owned<BIO, BIO_free_all>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

// Without it, OpenSSL would ask the terminal for the password of an encrypted key.
int no_password(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::vector<Certificate> read_certificates(const std::string& pem) {
  std::vector<Certificate> certificates;
  const auto reader = reader_of(pem);
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, no_password, nullptr))
    certificates.emplace_back(certificate);
  ERR_clear_error();
  return certificates;
}

std::string_view last_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return reason != nullptr ? reason : "it is not in PEM format";
}

bool has_name(X509* certificate, const std::string& name) {
  constexpr unsigned kExact = X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS;
  if (X509_check_host(certificate, name.data(), name.size(), kExact, nullptr) == 1 ||
      X509_check_email(certificate, name.data(), name.size(), kExact) == 1 ||
      X509_check_ip_asc(certificate, name.c_str(), 0) == 1) {
    return true;
  }
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    const GENERAL_NAME* entry = sk_GENERAL_NAME_value(names.get(), index);
    if (entry->type != GEN_URI) continue;
    const ASN1_STRING* uri = entry->d.uniformResourceIdentifier;
    if (name == std::string_view(reinterpret_cast<const char*>(ASN1_STRING_get0_data(uri)), ASN1_STRING_length(uri)))
      return true;
  }
  return false;
}

int verify_client(int chain_is_valid, X509_STORE_CTX* store) {
  if (chain_is_valid == 0 || X509_STORE_CTX_get_error_depth(store) != 0) return chain_is_valid;
  const auto* connection = static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
  const std::vector<std::string>& allowed = extras_of(SSL_get_SSL_CTX(connection)).allowed_sans;
  const auto is_theirs = [&](const std::string& name) { return has_name(X509_STORE_CTX_get0_cert(store), name); };
  return allowed.empty() || std::ranges::any_of(allowed, is_theirs) ? 1 : 0;
}

int accept_any_client(int /*chain_is_valid*/, X509_STORE_CTX* /*store*/) { return 1; }

Result<> set_identity(SSL_CTX* context, const TlsSettings& settings) {
  const std::vector<Certificate> chain = read_certificates(settings.certificate);
  if (chain.empty() || SSL_CTX_use_certificate(context, chain.front().get()) != 1)
    return fail("cert_file: {}", last_error());
  for (const Certificate& issuer : std::span(chain).subspan(1)) SSL_CTX_add1_chain_cert(context, issuer.get());
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(reader_of(settings.key).get(), nullptr, no_password, nullptr));
  if (!key) return fail("key_file: it is not an unencrypted key in PEM format");
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
    return fail("key_file: it is not the key of the certificate");
  }
  return {};
}

Result<> set_client_auth(SSL_CTX* context, const TlsSettings& settings) {
  constexpr int kRequired = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
  const std::map<std::string_view, std::pair<int, SSL_verify_cb>> types{
      {"NoClientCert", {SSL_VERIFY_NONE, nullptr}},
      {"RequestClientCert", {SSL_VERIFY_PEER, accept_any_client}},
      {"RequireAnyClientCert", {kRequired, accept_any_client}},
      {"RequireClientCert", {kRequired, accept_any_client}},
      {"VerifyClientCertIfGiven", {SSL_VERIFY_PEER, verify_client}},
      {"RequireAndVerifyClientCert", {kRequired, verify_client}}};
  const auto type = types.find(settings.client_auth_type);
  if (type == types.end()) return fail("client_auth_type: there is no type \"{}\"", settings.client_auth_type);
  const auto [mode, verify] = type->second;
  const std::vector<Certificate> authorities = read_certificates(settings.client_ca);
  if (authorities.empty() && (verify == verify_client || !settings.client_ca.empty())) {
    return fail("client_ca_file: it is missing, or holds no certificate");
  }
  if (!authorities.empty() && mode == SSL_VERIFY_NONE) return fail("client_ca_file: it needs a client_auth_type");
  if (!settings.client_allowed_sans.empty() && (mode != kRequired || verify != verify_client)) {
    return fail("client_allowed_sans: it needs client_auth_type RequireAndVerifyClientCert");
  }
  // Only these are trusted, not the system's. As in Go, one of them may be an intermediate.
  for (const Certificate& authority : authorities)
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(context, mode, verify);
  extras_of(context).allowed_sans = settings.client_allowed_sans;
  return {};
}

Result<> set_versions(SSL_CTX* context, const TlsSettings& settings) {
  const std::map<std::string_view, int> versions{{"TLS12", TLS1_2_VERSION}, {"TLS13", TLS1_3_VERSION}};
  if (!versions.contains(settings.min_version)) return fail("min_version: only TLS12 and TLS13 are supported");
  if (!versions.contains(settings.max_version)) return fail("max_version: only TLS12 and TLS13 are supported");
  if (settings.min_version > settings.max_version) return fail("max_version: it is below min_version");
  SSL_CTX_set_min_proto_version(context, versions.at(settings.min_version));
  SSL_CTX_set_max_proto_version(context, versions.at(settings.max_version));
  return {};
}

Result<> set_algorithms(SSL_CTX* context, const TlsSettings& settings) {
  std::vector<std::string> ciphers;
  for (const std::string& suite : settings.cipher_suites) {
    const std::string name = OPENSSL_cipher_name(suite.c_str());
    if (name == suite) continue;  // One of TLS 1.3, which, as in Go, cannot be chosen.
    if (SSL_CTX_set_cipher_list(context, name.c_str()) != 1) return fail("cipher_suites: {} is not available", suite);
    ciphers.push_back(name);
  }
  if (ciphers.empty() && !settings.cipher_suites.empty()) SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_cipher_list(context, ciphers.empty() ? "ECDHE+AESGCM:ECDHE+CHACHA20" : join(ciphers, ":").c_str());
  if (settings.prefer_server_ciphers) SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);

  const std::map<std::string_view, std::string> known{
      {"CurveP256", "P-256"}, {"CurveP384", "P-384"}, {"CurveP521", "P-521"}, {"X25519", "X25519"}};
  std::vector<std::string> curves;
  for (const std::string& curve : settings.curves) {
    if (!known.contains(curve)) return fail("curve_preferences: {} is not available", curve);
    curves.push_back(known.at(curve));
  }
  extras_of(context).curves = join(curves, ":");
  if (!curves.empty() && SSL_CTX_set1_groups_list(context, extras_of(context).curves.c_str()) != 1) {
    return fail("curve_preferences: {}", last_error());
  }
  return {};
}

// No resumption and no renegotiation: every connection is checked against the settings of its moment.
TlsContext new_context() {
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

// SSL_set_SSL_CTX brings the certificate, the trusted CAs and the ciphers; the rest was copied at SSL_new.
int on_client_hello(SSL* connection, int* /*alert*/, void* current) {
  const TlsContext owner = (*static_cast<const std::function<TlsContext()>*>(current))();
  SSL_CTX* context = owner.get();
  if (SSL_set_SSL_CTX(connection, context) == nullptr) return SSL_CLIENT_HELLO_ERROR;
  SSL_set_verify(connection, SSL_CTX_get_verify_mode(context), SSL_CTX_get_verify_callback(context));
  SSL_set_min_proto_version(connection, SSL_CTX_get_min_proto_version(context));
  SSL_set_max_proto_version(connection, SSL_CTX_get_max_proto_version(context));
  SSL_set_options(connection, SSL_CTX_get_options(context));
  if (const std::string& curves = extras_of(context).curves; !curves.empty())
    SSL_set1_groups_list(connection, curves.c_str());
  return SSL_CLIENT_HELLO_SUCCESS;
}

}  // namespace

Result<TlsContext> make_tls_context(const TlsSettings& settings) {
  TlsContext context = new_context();
  SSL_CTX_set_ex_data(context.get(), extras_index(), new Extras);
  for (const auto step : {set_identity, set_client_auth, set_versions, set_algorithms}) {
    const Result<> done = step(context.get(), settings);
    ERR_clear_error();  // This may run inside a handshake, which would take them for its own.
    if (!done) return fail("tls_server_config: {}", done.error().message);
  }
  return context;
}

TlsContext make_listener_context(const std::function<TlsContext()>& current) {
  TlsContext context = new_context();
  SSL_CTX_set_client_hello_cb(context.get(), on_client_hello, const_cast<std::function<TlsContext()>*>(&current));
  return context;
}

}  // namespace ibx::web
