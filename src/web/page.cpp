#include "infiniband_exporter/web/page.h"

#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::web {
namespace {

// Node names come from remote hosts. The scripts only ever set them as text; this holds even if one day they do not.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

std::string content_type(std::string_view name) {
  if (name.ends_with(".svg")) return "image/svg+xml";
  if (name.ends_with(".md")) return "text/plain; charset=utf-8";
  const std::string type = name.ends_with(".js") ? "javascript" : name.ends_with(".css") ? "css" : "html";
  return "text/" + type + "; charset=utf-8";
}

}  // namespace

std::optional<Response> page_asset(std::string_view path) {
  const bool is_index = path == "/";
  if (!is_index && (!consume(path, "/page/") || path.ends_with(".html"))) return std::nullopt;
  const std::string_view name = is_index ? "index.html" : path;
  const auto contents = embedded_file(name);
  if (!contents) return std::nullopt;
  return Response{.content_type = content_type(name),
                  .headers = {{"Content-Security-Policy", kPolicy}, {"Referrer-Policy", "no-referrer"}},
                  .text = std::string(*contents)};
}

}  // namespace ibx::web
