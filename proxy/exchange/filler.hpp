#pragma once

#include "proxy/cache/store.hpp"
#include "proxy/relay/body_reader.hpp"
#include "proxy/upstream/pool.hpp"

namespace proxy {

class Worker;

// Reads a reply's body into the cache at the origin's pace. It belongs to no client, so a slow or vanished
// one holds up nobody. Only a body that outgrows the cache falls back to the pace of its slowest reader.
class Filler final : public Job {
 public:
  static void launch(Worker& worker, upstream::ConnectionPtr upstream, const http::Response& response,
                     Bytes key, std::shared_ptr<cache::Body> body);
  ~Filler() override;

 private:
  Filler(Worker& worker, upstream::ConnectionPtr upstream, const http::Response& response, Bytes key,
         std::shared_ptr<cache::Body> body);
  Task fill();
  bool add_block();
  void on_done() override { delete this; }

  Worker& worker_;
  upstream::ConnectionPtr upstream_;
  BodyReader reader_;
  std::string key_;
  std::shared_ptr<cache::Body> body_;
  bool keep_alive_;
  bool outgrown_ = false;
};

}  // namespace proxy
