#include "infiniband_exporter/metrics/gzip.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <zlib.h>

#include <memory>
#include <stdexcept>

namespace ibx::metrics {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kLongestPiece = std::size_t{256} * 1024;
constexpr std::size_t kBytesInAWrite = 65536;
constexpr std::string_view kGzipHeader = "\x1f\x8b\x08\0\0\0\0\0\0\xff"sv;  // RFC 1952, without a name or a time.
constexpr std::string_view kLastBlock = "\x03\0"sv;                         // RFC 1951: final, and empty.

class Gzip {
 public:
  explicit Gzip(const Sink& sink) : sink_(sink) {}

  bool write(std::string_view text) {
    for (std::size_t at = 0; at < text.size(); at += kLongestPiece) {
      if (!write(Deflated::of(text.substr(at, kLongestPiece)))) return false;
    }
    return true;
  }

  bool write(const Deflated& piece) {
    whole_.crc = ::crc32_combine(whole_.crc, piece.crc, static_cast<z_off_t>(piece.length));
    whole_.length += piece.length;
    if (whole_.bytes.append(piece.bytes).size() < kBytesInAWrite) return true;
    const bool is_taken = sink_(whole_.bytes);
    whole_.bytes.clear();
    return is_taken;
  }

  bool finish() {
    whole_.bytes += kLastBlock;
    for (const std::uint32_t word : {whole_.crc, static_cast<std::uint32_t>(whole_.length)}) {
      for (const unsigned shift : {0, 8, 16, 24}) whole_.bytes += static_cast<char>(word >> shift);
    }
    return sink_(whole_.bytes);
  }

 private:
  const Sink& sink_;
  Deflated whole_{std::string(kGzipHeader)};  // Its bytes are those that the sink has yet to get.
};

}  // namespace

// ISA-L compresses this text several times faster than zlib, at about the same ratio.
Deflated Deflated::of(std::string_view text) {
  if (text.empty()) return {};
  const std::size_t room = text.size() + text.size() / 1000 + ISAL_DEF_MAX_HDR_SIZE;
  const auto stream = std::make_unique_for_overwrite<isal_zstream>();
  const auto memory = std::make_unique_for_overwrite<std::uint8_t[]>(ISAL_DEF_LVL1_SMALL + room);  // NOLINT(*-c-arrays)
  std::uint8_t* const output = memory.get() + ISAL_DEF_LVL1_SMALL;
  auto* const input = reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  isal_deflate_stateless_init(stream.get());
  stream->level = 1;
  stream->level_buf = memory.get();
  stream->level_buf_size = ISAL_DEF_LVL1_SMALL;
  stream->flush = FULL_FLUSH;
  stream->next_in = input;
  stream->avail_in = static_cast<std::uint32_t>(text.size());
  stream->next_out = output;
  stream->avail_out = static_cast<std::uint32_t>(room);
  if (isal_deflate_stateless(stream.get()) != COMP_OK) throw std::runtime_error("cannot compress");
  return {
      {reinterpret_cast<const char*>(output), stream->total_out}, crc32_gzip_refl(0, input, text.size()), text.size()};
}

bool write_gzipped(const std::function<bool(const Sink&)>& body, const Sink& sink) {
  Gzip gzip(sink);
  Sink input([&](std::string_view text) { return gzip.write(text); });
  input.write_deflated = [&](const Deflated& piece) { return gzip.write(piece); };
  return body(input) && gzip.finish();
}

}  // namespace ibx::metrics
