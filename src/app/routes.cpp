#include "infiniband_exporter/app/routes.h"

#include "infiniband_exporter/app/about.h"
#include "infiniband_exporter/app/probe_views.h"
#include "infiniband_exporter/app/queries.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/json_limits.h"
#include "infiniband_exporter/metrics/process.h"
#include "infiniband_exporter/web/page.h"

namespace ibx::app {
namespace {

using web::Response;

constexpr Duration kTimeAfterDiscovery = 40s;  // For a client that names no timeout.
constexpr double kLongestTimeoutSeconds = 3600;
constexpr const char* kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// `unavailable` is the exporter's trouble, and any other error the request's.
Response respond(Result<std::string> json, const char* content_type = "application/json") {
  if (!json)
    return Response::plain(json.error().cause == Error::Cause::unavailable ? 503 : 400,
                           printable(json.error().message));
  return {.content_type = content_type, .stream = [text = std::move(*json)](const metrics::Sink& sink) {
            return sink(text) && (text.ends_with('\n') || sink("\n"));
          }};
}

constexpr std::string_view kApiPrefix = "/api/v1/";

const Query* find_query(std::span<const Query> queries, const web::Request& request) {
  const auto found = std::ranges::find_if(queries, [&](const Query& query) {
    return request.path == fmt::format("{}{}", kApiPrefix, query.name) &&
           query.method == (request.method == "HEAD" ? "GET" : request.method);
  });
  return found != queries.end() ? &*found : nullptr;
}

Response refuse_method(std::span<const Query> queries, const std::string& path) {
  std::vector<std::string> methods;
  for (const Query& query : queries) {
    if (path == fmt::format("{}{}", kApiPrefix, query.name))
      methods.emplace_back(query.method == "GET" ? "GET, HEAD" : query.method);
  }
  const std::string allowed = methods.empty() ? "GET, HEAD" : join(methods, ", ");
  return {.status = 405, .headers = {{"Allow", allowed}}, .text = fmt::format("This takes only {}.\n", allowed)};
}

// The body is a form, or a JSON object of texts and lists of texts. Its fields join the parameters.
Result<web::Request> with_fields_of_body(web::Request request) {
  constexpr std::size_t kLongestForm = 65536;
  const auto body = request.read_body ? request.read_body(kLongestForm) : "";
  if (!body) return fail(body.error());
  if (!trim(*body).starts_with('{')) {
    std::ranges::move(web::parse_query(*body), std::back_inserter(request.query));
    return request;
  }
  if (const auto within = formats::check_json_limits(*body); !within)
    return fail("the body: {}", within.error().message);
  const auto fields = answers::Json::parse(*body, nullptr, /*allow_exceptions=*/false);
  if (!fields.is_object()) return fail("the body is not valid JSON");
  for (const auto& field : fields.items()) {
    if (field.value().empty()) request.query.emplace_back(field.key(), "");
    for (const auto& value : field.value()) {
      if (!value.is_string()) return fail("{}: it takes a text, or a list of texts", field.key());
      request.query.emplace_back(field.key(), value.get<std::string>());
    }
  }
  return request;
}

// Every answer from a dump begins with the member that says so.
Response marked_as_dump(Response response, const DumpInfo& info) {
  const answers::Dump dump = answers::Dump::of(info);
  if (!response.stream || response.content_type != "application/json") return response;
  response.stream = [body = std::move(response.stream),
                     mark = answers::dump({{"dump", dump}})](const metrics::Sink& sink) {
    bool is_first = true;
    return body([&](std::string_view piece) {
      return std::exchange(is_first, false)
                 ? sink(fmt::format("{},{}", mark.substr(0, mark.size() - 1), piece.substr(1)))
                 : sink(piece);
    });
  };
  return response;
}

}  // namespace

Response Routes::handle(const web::Request& request) {
  if (request.method != "GET" && request.method != "HEAD") return submit(request);
  const std::string& path = request.path;
  if (path == "/metrics") return metrics(request);
  if (path == "/-/healthy" || path == "/healthz") return Response::plain(200, "Healthy.");
  if (path == "/-/ready") {
    return exporter_.is_ready() ? Response::plain(200, "Ready.") : Response::plain(503, "Discovering the fabric.");
  }
  if (path == "/probe" || path == "/api/v1/probe") return probe(request);
  if (path.starts_with(kApiPrefix)) {
    const Config& config = exporter_.config();
    Response response = path == "/api/v1/exporter" ? respond(answers::to_text(AboutAnswer::of(config))) : json(request);
    return config.dump ? marked_as_dump(std::move(response), config.dump->info) : response;
  }
  return web::page_asset(path).value_or(Response::plain(404, "Not found."));
}

Result<std::shared_ptr<Observer>> Routes::observer_for(const web::Request& request, Time deadline) {
  return exporter_.observer_at(request.parameter("device"), request.parameter("port"), deadline);
}

Response Routes::submit(const web::Request& request) {
  const Query* query = find_query(queries_, request);
  if (query == nullptr) return refuse_method(queries_, request.path);
  if (query->changes_something() && !config_.admin_api)
    return Response::plain(403, "This exporter takes no changes: it has no --web.enable-admin-api.");
  if (request.is_from_another_site()) return Response::plain(403, "A page of another site may not send this request.");
  if (!query->changes_something()) return json(request);
  const auto whole = with_fields_of_body(request);
  if (!whole) return respond(fail(whole.error()));
  const auto known = split(query->fields, ' ');
  for (const auto& [name, value] : whole->query) {
    if (name != "device" && name != "port" && std::ranges::count(known, name) == 0)
      return respond(fail("there is no field \"{}\"; this takes {}", name, join({known.begin(), known.end()}, ", ")));
  }
  return json(*whole);
}

Response Routes::json(const web::Request& request) {
  const Query* query = find_query(queries_, request);
  const auto is_at_path = [&](const Query& any) { return any.name == request.path.substr(kApiPrefix.size()); };
  if (query == nullptr && std::ranges::any_of(queries_, is_at_path)) return refuse_method(queries_, request.path);
  if (query == nullptr) return Response::plain(404, "Not found.");
  const Time deadline = deadline_for(request);
  const auto observer = observer_for(request, deadline);
  if (!observer) return Response::plain(400, printable(observer.error().message));
  const auto observe = [&](Duration max_age) {
    // A command has just taken its readings.
    if (config_.mode != Mode::daemon) return (*observer)->latest();
    return (*observer)->observe(std::min(max_age, config_.window / 2), deadline);
  };
  const QueryContext context{request, config_, **observer, (*observer)->clock(), observer->get() == &exporter_.main(),
                             observe};
  if (query->stream != nullptr) return {.content_type = "application/json", .stream = query->stream(context)};
  auto answer = query->answer(context);
  if (query->as_csv == nullptr || request.parameter("format") != "csv") return respond(std::move(answer));
  return respond(answer.map([&](const std::string& json) { return query->as_csv(answers::Json::parse(json)); }),
                 "text/csv; charset=utf-8");
}

Response Routes::probe(const web::Request& request) {
  if (config_.probe.allowed.empty())
    return Response::plain(403, "This exporter makes no probes: it has no --probe.allow.");
  const auto outcome = prober_.probe(
      {request.parameter("target"), request.parameter("source"), request.parameter("tos")}, deadline_for(request));
  if (!outcome || request.path != "/probe")
    return respond(outcome.map(ProbeAnswer::of).map(answers::to_text<ProbeAnswer>));
  return {.content_type = kMetricsType,
          .stream = [samples = probe_metrics(*outcome)](const metrics::Sink& sink) { return samples.write(sink); }};
}

Time Routes::deadline_for(const web::Request& request) const {
  const double seconds = parse_double(trim(request.header("x-prometheus-scrape-timeout-seconds"))).value_or(0);
  if (seconds <= 0) return Steady::now() + config_.backend.discovery_timeout + kTimeAfterDiscovery;
  const auto timeout = std::chrono::duration_cast<Duration>(std::min(seconds, kLongestTimeoutSeconds) * 1.0s);
  const Duration time_to_send = std::min<Duration>(timeout / 5, 2s);
  return Steady::now() + timeout - time_to_send;
}

Response Routes::metrics(const web::Request& request) {
  auto scrape = handler_metrics_.begin_scrape();
  const Time deadline = deadline_for(request);
  const auto observer = observer_for(request, deadline);
  auto batch = observer.and_then([&](const std::shared_ptr<Observer>& chosen) {
    return chosen->scrape({deadline, request.parameters("collect[]"), request.parameters("exclude[]")});
  });
  if (batch && config_.exporter_metrics) {
    metrics::collect_process(*batch);
    handler_metrics_.collect(*batch);
  }
  if (batch && responder_ != nullptr) add_responder_metrics(responder_->is_listening(), *batch);
  handler_metrics_.count(batch ? 200 : 400);
  if (!batch) return Response::plain(400, printable(batch.error().message));

  // A pair ends its second member first, so the observer outlives the batch.
  return {.content_type = kMetricsType,
          .stream = [held = std::pair(*observer, std::move(*batch)), scrape = std::move(scrape)](
                        const metrics::Sink& sink) { return held.second.write(sink, &held.first->family_cache()); }};
}

}  // namespace ibx::app
