// Writes a stripe to the member that asked, which reads it in place if the link allows.
#pragma once

#include "proxy/cluster/member_channel.hpp"
#include "proxy/relay/body_writer.hpp"
#include "proxy/store/block_pool.hpp"

namespace proxy::member {

class StripeWriter final : public BodySink {
 public:
  StripeWriter(Loop& loop, cluster::MemberChannel& to, store::BlockPool& blocks, Duration patience)
      : to_(to), blocks_(blocks), copier_(loop, to, {.patience = patience}) {}

  void take_from(BodySource& source) override {
    if (!lend(source)) copier_.take_from(source);
  }
  void finish(Bytes trailers) override { copier_.finish(trailers); }
  bool flush() override { return copier_.flush(); }
  [[nodiscard]] bool failed() const override { return copier_.failed(); }
  void rest() override { copier_.rest(); }
  [[nodiscard]] std::uint64_t activity() const override { return copier_.activity(); }
  [[nodiscard]] Duration patience() const override { return copier_.patience(); }

 private:
  // False if the next bytes must be copied.
  bool lend(BodySource& source);

  cluster::MemberChannel& to_;
  store::BlockPool& blocks_;
  BodyWriter copier_;
  std::shared_ptr<store::Piece> block_;  // For what is in a file.
};

}  // namespace proxy::member
