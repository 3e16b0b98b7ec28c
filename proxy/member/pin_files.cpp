#include "proxy/member/pin_files.hpp"

#include "proxy/member/stripes.hpp"
#include "proxy/pins/blob_streams.hpp"
#include "proxy/upkeep/pin_sync.hpp"

namespace proxy::member {
namespace {

Task<bool> send_whole(const Context& context, BodySource& file, cluster::MemberChannel& channel) {
  channel.send_note(
      cluster::encode(cluster::Reply{.kind = cluster::Reply::Follows, .length = file.limit(SIZE_MAX)}));
  BodyWriter writer(context.job.loop(), channel, {.patience = context.config->http.idle_timeout});
  co_return co_await move_body(context.job, file, writer);
}

}  // namespace

Task<bool> send_pin_file(const Context& context, const cluster::Question& question,
                         cluster::MemberChannel& channel) {
  pins::Shelf& shelf = context.services.pins;
  const pins::PinPtr pin = shelf.find(question.key);
  const std::string& name = question.text;
  const bool is_shared = pin && pin->manifest.is_for_cluster;
  if (is_shared && pin->blobs.contains(name) && !pin->lacks(name)) {
    const pins::Record named{.sha256 = name};
    pins::BlobSource blob(context.job, shelf, pin, {{&named, 0, pin->blobs.at(name)}});
    co_return co_await send_whole(context, blob, channel);
  }
  if (!question.key.empty() && !(is_shared && (name == pins::kManifestFile || name == pins::kVerdictsFile))) {
    decline(channel, "it lacks a file of the pin");
    co_return true;
  }
  const auto text = std::make_shared<std::string>();
  std::function<void()> work = [text, &shelf, pin, is_manifest = name == pins::kManifestFile] {
    *text = !pin ? upkeep::list_of_pins(shelf) : is_manifest ? pins::to_text(pin->manifest) : pin->verdicts();
  };
  Task<std::string> writing = pins::on_disk(context.job, shelf, std::move(work));
  co_await writing;
  TextBody body(*text);
  co_return co_await send_whole(context, body, channel);
}

}  // namespace proxy::member
